"""Judges what Pawl did by the API server's audit log and by real requests. It shares no code with what it judges.

It reads the journal only as a claim to be tested. It knows Pawl by its User-Agent, judges one namespace, and exempts
writes to Leases and for fencing. It does not tell `undone` from `undone_degraded`, cannot see a refusal that never
reached the API server, and would pass a recovery that happened by itself.
"""

from benchmarks.proof.checker.verdicts import Verdict
from benchmarks.proof.checker.witness import Witness

__all__ = ["Verdict", "Witness"]
