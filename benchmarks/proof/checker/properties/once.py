"""No change is applied again while its first application still stands."""

from collections.abc import Iterator

from benchmarks.proof.checker.fields import RESTART_STAMP, overlap
from benchmarks.proof.checker.history import History, Transaction
from benchmarks.proof.checker.replay import Write
from benchmarks.proof.checker.verdicts import Finding


def applied_once(history: History) -> Iterator[Finding]:
    owners = {write: transaction for transaction in history.transactions for write in transaction.made("forward")}
    for write, owner in owners.items():
        versions = history.on(write.request.target)
        standing: list[Write] = []
        for earlier in versions[: versions.index(write)]:
            standing = [w for w in standing if not any(overlap(a, b) for a in w.changes for b in earlier.changes)]
            standing += [earlier] if earlier in owners else []
        if first := next((w for w in standing if _repeats(w, owners[w], write, owner)), None):
            yield Finding("fail", f"{write} repeats {first}, which had not been undone")
        else:
            yield Finding("pass", f"{write} repeats nothing")


def _repeats(first: Write, first_owner: Transaction, second: Write, second_owner: Transaction) -> bool:
    if second.request.verb == "evict":
        return first.request.preconditions.get("uid") == second.request.preconditions.get("uid")
    if first.changes.keys() == second.changes.keys() == {RESTART_STAMP}:
        # No two restarts have the same timestamp, and a person may well ask for a second one.
        return _purpose(first_owner) == _purpose(second_owner)
    return not second.changes


def _purpose(transaction: Transaction) -> tuple[str, list[object]]:
    writes = transaction.made("forward")
    values: list[object] = [new for w in writes for path, (_, new) in w.changes.items() if path != RESTART_STAMP]
    return transaction.claim.incident if transaction.claim else transaction.id, values
