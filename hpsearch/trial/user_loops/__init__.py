"""These trials run a loop that is the user's own: an objective, a command, or a library's trainer."""
