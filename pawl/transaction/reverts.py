"""Notices that someone has changed a commit back, which a GitOps tool may do long after the verdict."""

from pawl.domain.objects import Ref
from pawl.domain.states import EntryState
from pawl.ledger.journal import Entry
from pawl.sensing.view import View
from pawl.transaction.site import Site
from pawl.transaction.standing import standing_of
from pawl.transaction.writer import BACKWARD, FORWARD


def reverted_commits(site: Site, view: View) -> dict[str, list[tuple[Entry, str]]]:
    """The committed writes that have been changed back, by transaction, each with who did it.

    A GitOps tool may do that long after the verdict. A field with a third value was edited, not reverted.
    """
    if site.ledger.drills.open_in(site.cluster, view.namespace):
        return {}  # The drill may be the one that did it.
    found: dict[str, list[tuple[Entry, str]]] = {}
    covered: set[tuple[Ref, tuple[str, ...]]] = set()
    for entry in reversed(site.ledger.journal.kept_lately(site.cluster, view.namespace)):
        write = entry.write
        fields = {(write.target, change.path) for change in write.changes} or {(write.target, ())}
        checkable = write.verb in ("patch", "create") and not write.refresh and not write.no_inverse
        if checkable and not fields & covered and write.target.kind not in view.forbidden:
            standing = standing_of(entry, view.objects.get(write.target) or site.kube.get(write.target))
            if standing.interference is EntryState.REVERTED and standing.note not in (FORWARD, BACKWARD):
                found.setdefault(entry.transaction, []).append((entry, standing.note))
        covered |= fields
    return found
