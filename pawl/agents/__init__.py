"""Detection, diagnosis, mitigation and undo. `pipeline.py` assembles the first three for every caller."""
