"""Decides whether a change may be made now: the gates, the circuit breaker and autonomy."""
