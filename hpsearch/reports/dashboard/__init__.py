"""optuna-dashboard, with a note for each trial, an overview of our own, and a guard in front."""
