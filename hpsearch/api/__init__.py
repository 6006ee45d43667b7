"""Scripts and notebooks call these functions, and the commands are made of them too."""
