"""This package runs trials in processes of their own. Nothing here imports torch or a task."""
