"""optuna-dashboard, with a note for each trial and a guard in front."""
