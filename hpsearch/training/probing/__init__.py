"""What is measured before a trial trains: whether its steps may be split, and how much fits."""
