"""One update: cutting it into micro-batches, running those, and applying their gradient."""
