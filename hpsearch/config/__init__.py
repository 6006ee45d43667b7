"""This package reads the study file, and defines its schema and its search space."""
