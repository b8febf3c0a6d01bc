"""Kills real Pawl processes, and has the checker judge what they and their successors left."""
