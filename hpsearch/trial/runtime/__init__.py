"""The two devices on which a trial can run."""
