"""Keeping tensors one level down until an operation needs them, beneath code that knows nothing of it.

A command's own Python imports this too, so it needs nothing but PyTorch and the standard library.
"""
