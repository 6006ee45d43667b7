"""Callbacks that connect another library's training loop to an objective's trial."""
