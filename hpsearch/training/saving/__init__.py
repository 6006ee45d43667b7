"""Checkpoints and weights are written and read here."""
