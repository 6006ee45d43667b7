"""This package decides what runs next, and with which parameters."""
