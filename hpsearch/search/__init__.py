"""What runs next, and with which parameters."""
