"""Follows each field that a transaction changed, to see who changed it next."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.proof.checker.fields import Path, differences, overlap, spell
from benchmarks.proof.checker.history import History, Transaction
from benchmarks.proof.checker.replay import Write


@dataclass
class Edit:
    write: Write
    path: Path
    old: Any
    new: Any
    undone: bool = False
    displaced_at: float | None = None
    """Since when the field has held another writer's value."""
    reverted: bool = False
    overwritten: bool = False
    object_gone: bool = False
    """A later object of the same name is someone else's, whatever it holds."""

    @property
    def held(self) -> bool:
        return not self.undone and self.displaced_at is None

    def __str__(self) -> str:
        return f"{spell(self.path)} of {self.write.request.target}"


@dataclass
class Trail:
    edits: list[Edit] = field(default_factory=list)
    strays: list[str] = field(default_factory=list)
    """Fields that the undo changed, other than by putting back what the transaction had replaced."""


def follow(history: History, transaction: Transaction) -> Trail:
    """Traces the transaction's fields through later writes.

    Other people's writes count until the transaction closed, and its own count whenever they arrived.
    """
    trail = Trail()
    for write in history.writes:
        request = write.request
        live = [e for e in trail.edits if e.write.request.target == request.target and not (e.undone or e.object_gone)]
        if request.transaction != transaction.id:
            for edit in live if request.received_at <= transaction.closed_at else []:
                _interfere(edit, write)
        elif request.role == "forward":
            trail.edits += [Edit(write, path, old, new) for path, (old, new) in write.changes.items()]
        elif request.role == "undo":
            for path, change in write.changes.items():
                if match := next((e for e in reversed(live) if (e.path, (e.new, e.old)) == (path, change)), None):
                    match.undone = True
                else:
                    trail.strays.append(f"{spell(path)} of {request.target}")
    return trail


def _interfere(edit: Edit, write: Write) -> None:
    def holds(version: Any) -> bool:
        return not any(overlap(path, edit.path) for path in differences(version, write.after))

    if not any(overlap(path, edit.path) for path in write.changes):
        return
    if holds(edit.write.after):
        edit.displaced_at = None
        return
    edit.displaced_at, edit.object_gone = edit.displaced_at or write.at, write.after is None
    if holds(edit.write.before):
        edit.reverted = True
    else:
        edit.overwritten = True
