"""What a worker and a trial process say to each other."""
