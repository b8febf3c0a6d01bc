"""Sets a kept write against Pawl's later ones, so that an undo never takes Pawl's own work for someone's edit."""

from pawl.domain.fields import Change, read
from pawl.domain.plans import Write
from pawl.domain.states import EntryState
from pawl.ledger.journal import Entry


def kept_over(entry: Entry, later: list[Entry]) -> Entry | None:
    """The newest of Pawl's later writes that changed the same fields and is still in the cluster."""
    held = [each for each in later if each.state is EntryState.APPLIED and not each.write.refresh]
    return next((each for each in reversed(held) if _touches(each.write, entry.write)), None)


def what_lasted(entry: Entry, later: list[Entry]) -> Entry | None:
    """The entry without the changes that were gone by the time of a later write, or None if all were.

    This keeps an undo from mistaking Pawl's own later write for someone else's edit.
    """
    write = entry.write
    if write.verb not in ("patch", "create"):
        return entry
    if any(each.write.verb == "create" or (write.uid and each.write.uid not in ("", write.uid)) for each in later):
        return None  # The object had been deleted.
    following = [change for each in later for change in each.write.changes]
    lasted = [change for change in write.changes if _lasted(change, following)]
    if write.changes and not lasted:
        return None
    return entry.model_copy(update={"write": write.model_copy(update={"changes": lasted})})


def _touches(later: Write, earlier: Write) -> bool:
    if "create" in (later.verb, earlier.verb):
        return {later.verb, earlier.verb} <= {"patch", "create"}
    return not earlier.refresh and any(_overlap(one, other) for one in later.changes for other in earlier.changes)


def _lasted(change: Change, following: list[Change]) -> bool:
    """Whether the next change to that field found this one's value there."""
    successor = next((each for each in following if _overlap(each, change)), None)
    if successor is None:
        return True
    depth = min(len(change.path), len(successor.path))
    return bool(read(change.new, successor.path[depth:]) == read(successor.old, change.path[depth:]))


def _overlap(one: Change, other: Change) -> bool:
    """The same field, or one within the other."""
    return all(a == b for a, b in zip(one.path, other.path, strict=False))
