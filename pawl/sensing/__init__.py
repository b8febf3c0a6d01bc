"""Turns what the read-only clients return into signals and evidence."""
