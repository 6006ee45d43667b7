"""This package holds every use of Optuna's private names and tables, and stand-ins for Study and Trial."""
