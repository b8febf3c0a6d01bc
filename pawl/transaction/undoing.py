"""Pops the journal. It restores the fields that Pawl changed, where they still hold Pawl's value, and nothing else."""

from functools import partial

from pawl.actions.rollouts import unsticking
from pawl.domain.errors import ClusterError, RefusedError
from pawl.domain.fields import apply, read
from pawl.domain.objects import Json, Ref, name_of
from pawl.domain.states import EntryState
from pawl.ledger.journal import Entry
from pawl.sensing.pods import is_leaving
from pawl.sensing.view import View
from pawl.sensing.workloads import pods_on_current_revision
from pawl.transaction.jobs import never_started, run_inverse
from pawl.transaction.ownership import hand_back
from pawl.transaction.patience import doggedly
from pawl.transaction.scribe import Scribe
from pawl.transaction.standing import Standing, standing_of, was_created_by
from pawl.transaction.superseding import what_lasted
from pawl.transaction.writer import BACKWARD

IN_THE_CLUSTER = (EntryState.APPLIED, EntryState.UNDOING, EntryState.UNDO_FAILED)


def unwind(scribe: Scribe) -> list[Entry]:
    """Rolls back the journal's writes, newest first.

    Raises ClusterError if the cluster cannot be reached, since the outcome could then not be recorded truthfully.
    """
    for entry in scribe.entries:
        if entry.state is EntryState.INTENDED or (
            entry.state is EntryState.NOT_APPLIED and _arrived_late(scribe, entry)
        ):
            scribe.resolve(entry)
    applied = [entry for entry in scribe.entries if entry.state in IN_THE_CLUSTER and not entry.for_undo]
    applied.reverse()
    # Pods have to restart after their configuration is restored, not before.
    for entry in sorted(applied, key=lambda entry: entry.write.refresh):
        _undo_entry(scribe, entry)
    hand_back(scribe)
    return [entry for entry in scribe.entries if not entry.for_undo]


def unstick(scribe: Scribe, view: View, workloads: list[Ref]) -> None:
    """Evicts the pods of the undone template that a StatefulSet is waiting on. Each pod name is tried once."""
    tried = {entry.write.target for entry in scribe.entries if entry.for_undo}
    for workload in filter(None, map(view.objects.get, workloads)):
        if workload["status"].get("observedGeneration") != workload["metadata"]["generation"]:
            continue
        current = pods_on_current_revision(view, workload)
        outdated = [pod for pod in view.pods_of(workload) if pod not in current and Ref.of(pod) not in tried]
        for write in unsticking(workload, outdated, view.taken_at):
            try:
                scribe.send(write, for_undo=True)
            except (ClusterError, RefusedError) as error:
                scribe.site.say("undo", f"could not evict {write.target}: {error}")


def _arrived_late(scribe: Scribe, entry: Entry) -> bool:
    if entry.write.verb != "create" or any(
        e.write == entry.write and e.state in IN_THE_CLUSTER for e in scribe.entries
    ):
        return False
    return was_created_by(entry, doggedly(scribe.site, partial(scribe.site.kube.get, entry.write.target)))


def _undo_entry(scribe: Scribe, entry: Entry) -> None:
    write = entry.write
    if write.no_inverse and not entry.inverse:
        scribe.mark(entry, EntryState.NO_INVERSE, f"{write.target}: {write.no_inverse}")
    elif write.verb == "evict":
        scribe.mark(entry, EntryState.UNDONE)
    else:
        try:
            scribe.mark(
                entry, *doggedly(scribe.site, partial(_run_inverse if write.jobs else _restore, scribe, entry.id))
            )
        except ClusterError as error:
            if error.may_have_landed:
                raise
            scribe.mark(entry, EntryState.UNDO_FAILED, f"{write.target} could not be restored: {error}")


def _run_inverse(scribe: Scribe, entry_id: str) -> tuple[EntryState, str]:
    site, entry = scribe.site, next(entry for entry in scribe.entries if entry.id == entry_id)
    if never_started(site, entry):
        return EntryState.NOT_APPLIED, "its Job never started a container"
    scribe.mark(entry, EntryState.UNDOING)
    if failure := run_inverse(site, entry):
        return EntryState.UNDO_FAILED, f"the runbook's inverse did not succeed: {failure}"
    return EntryState.UNDONE, ""


def _restore(scribe: Scribe, entry_id: str) -> tuple[EntryState, str]:
    site, entry = scribe.site, next(entry for entry in scribe.entries if entry.id == entry_id)
    lasted = what_lasted(entry, site.ledger.journal.written_after(entry))
    if lasted is None:
        return EntryState.UNDONE, f"its change to {entry.write.target} was already gone at a later repair"
    live = site.kube.get(entry.write.target)
    standing = standing_of(lasted, live)
    if live and (standing.ours or not standing.interference):
        scribe.mark(entry, EntryState.UNDOING)
        if entry.write.verb == "create":
            site.writer.delete(live, BACKWARD, scribe.transaction)
        else:
            standing = _patch_back(scribe, live, standing)
    elif standing.interference is EntryState.REVERTED and entry.state is EntryState.UNDOING:
        standing = Standing()  # Our own undo arrived, and its answer did not.
    if standing.interference:
        return standing.interference, standing.note
    if lost := [name for name in entry.write.endangered if _is_gone(scribe, entry, name)]:
        return EntryState.NO_INVERSE, f"the spec of {entry.write.target} is restored, but not its pod {lost[0]}"
    return EntryState.UNDONE, ""


def _patch_back(scribe: Scribe, live: Json, standing: Standing) -> Standing:
    inverse = [change.inverse() for change in standing.ours]
    try:
        restored = apply(live, inverse)
    except LookupError as error:
        return Standing([], EntryState.CONFLICT, f"someone else changed {Ref.of(live)}: {error}")
    stored = scribe.site.writer.patch(live, restored, BACKWARD, scribe.transaction)
    if altered := [change.field for change in inverse if read(stored, change.path) != change.new]:
        return Standing([], EntryState.UNDO_FAILED, f"the cluster did not keep the old {altered[0]} of {Ref.of(live)}")
    return standing


def _is_gone(scribe: Scribe, entry: Entry, pod: str) -> bool:
    pods = scribe.site.kube.list_all("Pod", entry.write.target.namespace)
    return not any(name_of(found) == pod and not is_leaving(found) for found in pods)
