"""This package holds the Task interface, and the masked CNN, which is one implementation of it."""
