"""Small helpers that know nothing of studies."""
