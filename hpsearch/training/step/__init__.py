"""This package cuts one step into micro-batches, runs those, and applies their gradient."""
