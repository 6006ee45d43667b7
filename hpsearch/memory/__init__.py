"""This package says what counts as an OOM, and how much memory there is. It does not import torch."""
