"""This package holds all that differs between the CPU and a GPU."""
