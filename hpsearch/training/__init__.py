"""This package trains and validates a task's model within a memory limit. It does not use the database."""
