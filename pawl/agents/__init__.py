"""Detection, diagnosis, mitigation and undo."""
