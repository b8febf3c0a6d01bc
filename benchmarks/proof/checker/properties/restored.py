"""An abort puts back the fields that it changed, touches no others, and keeps other people's edits."""

from collections.abc import Iterator

from benchmarks.proof.checker.edits import follow
from benchmarks.proof.checker.fields import differences, spell
from benchmarks.proof.checker.history import History, Transaction
from benchmarks.proof.checker.replay import is_one_way
from benchmarks.proof.checker.verdicts import Finding


def aborts_restored(history: History) -> Iterator[Finding]:
    for transaction in history.transactions:
        trail, name = follow(history, transaction), transaction.id
        for stray in trail.strays:
            yield Finding("fail", f"the undo of {name} changed {stray}, and not from its own value to the old one")
        if transaction.state == "committed" or not trail.edits:
            continue
        final = [write for write in transaction.made("forward") if transaction.is_final(write)]
        left = [e for e in trail.edits if e.held and not (e.write in final and is_one_way(e.write, e.path))]
        fields = ", ".join(map(str, left))
        if not left:
            yield from [] if final else _compare_whole_objects(history, transaction)
            yield Finding("pass", f"{name} left none of its {len(trail.edits)} edits that could be taken back")
        elif transaction.state in (None, "open"):
            yield Finding("unknown", f"{name} holds {fields}, and no ending is on record")
        elif transaction.state == "undo_failed":
            yield Finding("pass", f"{name} could not restore {fields}, and says so")
        else:
            yield Finding("fail", f"{name} ended {transaction.state} without restoring {fields}")


def _compare_whole_objects(history: History, transaction: Transaction) -> Iterator[Finding]:
    """Checks that an object which nobody else wrote is exactly as before, down to the order of its lists."""
    for target in {write.request.target for write in transaction.made("undo")}:
        versions = history.on(target)
        own = [position for position, write in enumerate(versions) if write.request.transaction == transaction.id]
        span = versions[own[0] : own[-1] + 1]
        if all(write.request.transaction == transaction.id or not write.changes for write in span):
            for path in differences(span[0].before, span[-1].after):
                yield Finding("fail", f"after the undo of {transaction.id}, {spell(path)} of {target} differs")
