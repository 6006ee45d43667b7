"""A sampler draws a new trial's parameters."""
