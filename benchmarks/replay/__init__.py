"""Searches replayed on recorded learning curves, without training."""
