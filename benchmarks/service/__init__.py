"""Measures the service under a storm of alerts, and with a long history."""
