"""Recognises a write that reapplies some of the edits that one repair had reverted together."""

from pawl.domain.diff import Change, is_file
from pawl.domain.plans import Write
from pawl.evidence.history import OwnWork


def puts_back(own_work: OwnWork, write: Write) -> bool:
    """Whether the write does nothing but reverse a part, and not the whole, of one kept repair."""
    for work in (work for work in own_work.transactions if work.stands and write.changes):
        ours = [c for each in work.writes if each.target == write.target and not each.refresh for c in each.changes]
        is_whole = all(any((c.path, c.new) == (our.path, our.old) for c in write.changes) for our in ours)
        if not is_whole and all(any(_reverses(change, our) for our in ours) for change in write.changes):
            return True
    return False


def _reverses(change: Change, ours: Change) -> bool:
    """Whether `change` reverses Pawl's change. In a file, reversing some of its lines counts too."""
    texts = (change.old, change.new, ours.old, ours.new)
    if change.path == ours.path and all(map(is_file, texts)):
        before, after, edited, repaired = ({*text.splitlines()} for text in texts)
        return before != after and after - before <= edited - repaired and before - after <= repaired - edited
    return (change.path, change.old, change.new) == (ours.path, ours.new, ours.old)
