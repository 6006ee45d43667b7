"""The study in its database, and the workers that run its trials. Nothing here imports torch or a task."""
