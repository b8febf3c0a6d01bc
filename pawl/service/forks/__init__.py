"""Forking a run, pausing and stepping it, and the receipts that say how far a branch can be trusted.

The layers below (domain, ledger, agents and orchestrator) each keep their part of this in their own forks.py.
"""
