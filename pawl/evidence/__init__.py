"""Reads the cluster, Prometheus, logs and traces with read-only clients, and turns them into signals and evidence."""
