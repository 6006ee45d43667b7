"""What counts as an OOM, how much memory there is, and finding what fits. No torch."""
