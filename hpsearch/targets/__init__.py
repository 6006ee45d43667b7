"""A model predicts a class, numbers, or several labels. PyTorch is imported only where a trial needs it."""
