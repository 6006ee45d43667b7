"""What counts as an OOM, and how much memory there is. No torch."""
