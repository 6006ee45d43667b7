"""The study file has its schema, its search space and its reader here."""
