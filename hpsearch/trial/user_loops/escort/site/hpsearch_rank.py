"""A launcher that starts its ranks by running the program again runs this."""

import importlib

if __name__ == "__main__":
    importlib.import_module("torch")  # Its escort must not start while one of our modules is half imported.
    importlib.import_module("hpsearch.trial.user_loops.shared_trial").run_again()
