"""Compares an object with what a journaled write put there."""

from dataclasses import dataclass, field

from pawl.domain.fields import Change, diff, read
from pawl.domain.objects import Json, annotations_of
from pawl.domain.states import EntryState
from pawl.ledger.journal import Entry
from pawl.sensing.history import author_of
from pawl.sensing.owners import CREATED_BY

SOMEONE = "another writer"
ASSIGNED = ("spec.clusterIP", "spec.ipFamilies")


@dataclass(frozen=True)
class Standing:
    """How much of a journaled write is still in the live object, and who changed the rest."""

    ours: list[Change] = field(default_factory=list)
    """The fields that still hold Pawl's value."""
    interference: EntryState | None = None
    """CONFLICT or REVERTED, if any field does not."""
    note: str = ""
    """For REVERTED, the field manager that did it. For CONFLICT, what happened."""


def standing_of(entry: Entry, live: Json | None) -> Standing:
    """Compares the live object with what a journaled write put there."""
    write = entry.write
    if write.verb == "create":
        return _of_created(entry, live)
    if live is None or live["metadata"]["uid"] != write.uid:
        return Standing([], EntryState.CONFLICT, f"{write.target} was deleted" + (" and made again" if live else ""))
    ours = [change for change in write.changes if read(live, change.path) == change.new]
    lost = [change for change in write.changes if change not in ours]
    if edited := [change for change in lost if read(live, change.path) != change.old]:
        return Standing(
            ours, EntryState.CONFLICT, f"{_author(live, edited[0])} changed {edited[0].field} of {write.target}"
        )
    return Standing(ours, EntryState.REVERTED, _author(live, lost[0])) if lost else Standing(ours)


def was_created_by(entry: Entry, live: Json | None) -> bool:
    return live is not None and annotations_of(live).get(CREATED_BY) == entry.transaction


def describe(entry: Entry, state: EntryState, note: str) -> str:
    return f"{note} changed {entry.write.target} back" if state is EntryState.REVERTED else note


def _of_created(entry: Entry, live: Json | None) -> Standing:
    if live is None:
        return Standing([], EntryState.REVERTED, SOMEONE)
    # The server gives a Service its addresses.
    edits = [change for change in diff(entry.write.body, live) if not change.field.startswith(ASSIGNED)]
    if edits or not was_created_by(entry, live):
        return Standing([], EntryState.CONFLICT, f"{SOMEONE} changed {entry.write.target}")
    return Standing()


def _author(live: Json, change: Change) -> str:
    author = author_of(live, change.path)
    return author.manager if author else SOMEONE
