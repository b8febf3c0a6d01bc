"""No transaction makes more than K changes."""

from collections.abc import Iterator

from benchmarks.proof.checker.history import History
from benchmarks.proof.checker.verdicts import Finding

K = 20


def bounded_actions(history: History) -> Iterator[Finding]:
    """Checks each transaction against K. It counts writes, since every action makes at least one."""
    for transaction in history.transactions:
        count = len(transaction.made("forward"))
        yield Finding("fail" if count > K else "pass", f"{transaction.id} made {count} of at most {K} writes")
