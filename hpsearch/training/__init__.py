"""Training and validating a task's model within a memory limit. No database."""
