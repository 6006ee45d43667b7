"""A model's outputs become its loss and metrics here, for training and for inference alike."""
