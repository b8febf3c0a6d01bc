"""Forking a run, pausing and stepping it, and the receipts that say how far a branch can be trusted.  What a lower
layer needs of forks is in that layer's forks.py: domain, ledger, agents and orchestrator."""
