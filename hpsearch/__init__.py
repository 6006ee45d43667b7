"""Hyperparameter search that survives running out of memory."""
