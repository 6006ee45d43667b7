"""Studies, leases and workers in the database."""
