"""The benchmark: it stages a problem, lets an agent work on it, and judges the cluster, not the agent's account."""
