"""This package serves optuna-dashboard with a note for each trial, our own overview, and a guard."""
