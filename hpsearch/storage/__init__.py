"""This package keeps studies, leases and workers in the database."""
