"""One action to a file."""
