"""This package keeps tensors one level down until an operation needs them, unknown to the code above.

A command's own Python imports this too, so it needs nothing but PyTorch and the standard library.
"""
