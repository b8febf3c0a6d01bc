"""The HTML report: one file, with no script and no outside asset."""
