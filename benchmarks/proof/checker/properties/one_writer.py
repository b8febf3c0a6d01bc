"""No two transactions have changes in flight at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

from benchmarks.proof.checker.history import History, Transaction
from benchmarks.proof.checker.verdicts import Finding


@dataclass
class Tenure:
    transaction: str
    start: float
    end: float


def one_writer(history: History) -> Iterator[Finding]:
    tenures = [tenure for transaction in history.transactions for tenure in _tenures(transaction)]
    for one, other in combinations(sorted(tenures, key=lambda tenure: tenure.start), 2):
        if one.transaction != other.transaction and other.start < one.end:
            yield Finding("fail", f"{other.transaction} wrote while {one.transaction} was at work")
    for transaction in history.transactions:
        undoing_since = min((write.at for write in transaction.made("undo")), default=transaction.closed_at)
        for write in transaction.made("forward"):
            if write.request.received_at > undoing_since:
                yield Finding("fail", f"{write} took effect after the transaction had been taken from its writer")
    if tenures:
        yield Finding("pass", f"{len(tenures)} spells of writing, one after another")


def _tenures(transaction: Transaction) -> list[Tenure]:
    """The periods in which a transaction wrote, each from a first write to a last.

    `pawl undo` takes the Lease again, which starts another.
    """
    tenures: list[Tenure] = []
    writing = False
    for write in transaction.writes:
        if write.request.role == "lease":
            writing = False
        elif writing:
            tenures[-1].end = write.at
        else:
            tenures.append(Tenure(transaction.id, write.at, write.at))
            writing = True
    if tenures and transaction.claim:
        # A change is in flight until it is judged. The ledger's times can only lengthen the period.
        tenures[-1].end = max(tenures[-1].end, transaction.closed_at)
    return tenures
