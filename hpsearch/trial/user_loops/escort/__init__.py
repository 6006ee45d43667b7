"""An escort goes into each process of a loop that is the user's own, to page it and to watch it.

A command's own Python imports this too, so it needs nothing but PyTorch and the standard library.
"""
