"""Judges what Pawl did by the API server's audit log and by real requests. It shares no code with what it judges."""

from benchmarks.proof.checker.verdicts import Verdict
from benchmarks.proof.checker.witness import Witness

__all__ = ["Verdict", "Witness"]
