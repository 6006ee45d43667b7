"""This package evaluates, predicts with and exports a trained model. It does not use the database."""
