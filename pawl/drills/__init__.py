"""The lab cluster, the applications that run on it, the faults that break them, and the benchmark."""
