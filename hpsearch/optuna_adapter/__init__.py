"""Every use of Optuna's private names and tables is here, and every stand-in for a Study or a Trial."""
