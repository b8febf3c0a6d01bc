"""Read-only clients for outside systems."""
