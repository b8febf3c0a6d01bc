"""Measures Pawl on large clusters, and with many incidents at once."""
