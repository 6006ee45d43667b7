"""Before a trial trains, this package measures whether its steps may be split, and how much fits."""
