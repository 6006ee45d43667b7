"""These small helpers know nothing of studies."""
