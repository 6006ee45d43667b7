"""This package defines what a worker and a trial's process say to each other."""
