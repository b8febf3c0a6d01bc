"""The state in the ledger is the one that the audit log shows."""

from collections.abc import Iterator

from benchmarks.proof.checker.claims import Claim
from benchmarks.proof.checker.edits import follow
from benchmarks.proof.checker.history import History, Transaction
from benchmarks.proof.checker.verdicts import Finding

# Seconds of tolerance, since reading the cluster and committing to the database cannot be one step.
LAST_LOOK = 5


def truthful_state(history: History) -> Iterator[Finding]:
    for transaction in history.transactions:
        claim = transaction.claim
        if claim is None:
            if history.ledgers_read and transaction.made("forward", "undo"):
                yield Finding("fail", f"{transaction.id} wrote to the cluster, and is in no ledger")
        elif claim.state == "open":
            yield Finding("unknown", f"{transaction.id} is still open")
        elif lies := [lie for lie, told in _contradictions(history, transaction, claim).items() if told]:
            yield Finding("fail", f"{transaction.id} is recorded as {claim.state}, but {' and '.join(lies)}")
        else:
            yield Finding("pass", f"{transaction.id} is {claim.state}")


def _contradictions(history: History, transaction: Transaction, claim: Claim) -> dict[str, bool]:
    forward, edits = transaction.made("forward"), follow(history, transaction).edits
    entries = [entry for write in forward if (entry := transaction.entry_for(write))]
    planned = sum(write["verb"] != "evict" for write in claim.planned)
    untouched = {"no write of its took effect": not forward}
    undone = untouched | {
        "its undo did not restore every field": not all(edit.undone for edit in edits),
        "one of its actions has no inverse": any(entry.irreversible for entry in entries),
    }
    by_state = {
        "committed": untouched
        | {
            "only part of its plan took effect": sum(write.request.verb != "evict" for write in forward) < planned,
            "it was undone": bool(transaction.made("undo")),
            "someone else had replaced its change": any(
                edit.displaced_at and edit.displaced_at < transaction.closed_at - LAST_LOOK for edit in edits
            ),
        },
        "not_applied": {"a write of its took effect": bool(forward)},
        "undone": undone,
        "undone_degraded": undone,
        "undo_conflict": {
            "nobody else changed its fields": not any(edit.overwritten for edit in edits)
            and not _was_forestalled(history, transaction, claim)
        },
        "reverted_by_controller": {"nobody else changed its fields back": not any(edit.reverted for edit in edits)},
        "applied_no_undo": {"all that it did has an inverse": not any(e.write.get("no_inverse") for e in entries)},
        "undo_failed": {
            "nothing is left to undo": not any(e.held and not transaction.is_final(e.write) for e in edits)
        },
    }
    late = any(write.request.received_at > transaction.closed_at for write in transaction.made("forward", "undo"))
    return by_state.get(claim.state, {"there is no such state": True}) | {"it wrote after it had closed": late}


def _was_forestalled(history: History, transaction: Transaction, claim: Claim) -> bool:
    """Whether someone else changed the target of a journaled write, so that Pawl could not know if it was applied."""
    unsent = {entry.target for entry in claim.entries} - {write.request.target for write in transaction.made("forward")}
    return any(
        write.changes and write.request.transaction != transaction.id and claim.opened_at < write.at
        for target in unsent
        for write in history.on(target)
        if write.request.received_at < transaction.closed_at
    )
