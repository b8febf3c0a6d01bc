"""Every change that Pawl left in the cluster belongs to a finished transaction that reports it."""

from collections.abc import Iterator

from benchmarks.proof.checker.edits import follow
from benchmarks.proof.checker.fields import FENCE_LABEL
from benchmarks.proof.checker.history import History
from benchmarks.proof.checker.replay import is_one_way
from benchmarks.proof.checker.verdicts import Finding

HOLD_ANYTHING = ("committed", "undo_failed")
HOLD_ONE_WAY_CHANGES = ("applied_no_undo", "undo_conflict", "reverted_by_controller")


def accounted_for(history: History) -> Iterator[Finding]:
    for transaction in history.transactions:
        if transaction.claim is None and not history.ledgers_read:
            continue
        state, edits = transaction.state, follow(history, transaction).edits
        for write in transaction.made("forward"):
            held = {edit.path for edit in edits if edit.write is write and edit.held}
            entry = transaction.entry_for(write)
            final = write.request.verb == "evict" and (entry is None or entry.irreversible)
            if not held and not final:
                continue
            admitted = state in HOLD_ANYTHING or (
                state in HOLD_ONE_WAY_CHANGES and all(is_one_way(write, path) for path in held)
            )
            record = "not journaled" if entry is None else state
            yield Finding("pass" if entry and admitted else "fail", f"{write} is in the cluster, and is {record}")
    for target in {write.request.target for write in history.writes if FENCE_LABEL in write.changes}:
        if FENCE_LABEL[-1] in (history.on(target)[-1].after or {}).get("metadata", {}).get("labels", {}):
            yield Finding("fail", f"{target} still carries the fencing label")
