"""A launcher that starts its ranks by running the program again runs this."""

import importlib

if __name__ == "__main__":
    importlib.import_module("hpsearch.trial.user_loops.shared_trial").run_again()
