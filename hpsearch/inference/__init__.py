"""Using a trained model: evaluating, predicting, and the exported form. No database."""
