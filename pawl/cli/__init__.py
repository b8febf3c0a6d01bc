"""Thin commands and their rendering."""
