"""The lab cluster, the shop that runs on it, and the faults that break it."""
