"""A scheduler decides which trial runs next, and which is paused or pruned."""
