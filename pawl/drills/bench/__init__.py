"""The benchmark: it injects a fault, lets an agent work on it, and judges the cluster, not the agent's report."""
