"""A trial's process: how it starts, talks to its worker and holds its device. No database."""
