"""A task's examples become batches here, in this process or in loaders."""
