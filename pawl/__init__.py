"""Pawl, an autonomous SRE for Kubernetes. Its public interface is the command line and its JSON; no Python name is."""
