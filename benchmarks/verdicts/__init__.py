"""Measures how often the verdict is wrong, on simulated traffic."""
