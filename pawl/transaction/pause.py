"""Pauses the sync of Argo CD or Flux for a live repair, and resumes it.

A pause is a journaled write of the repair's transaction, so an undo or a recovery resumes the sync too. No action can
make this write, and it is the only one that Pawl makes to an Application or a HelmRelease.
"""

from pawl.domain.diff import Change, apply, read
from pawl.domain.errors import ClusterError, RefusedError
from pawl.domain.objects import Json, Ref, controller_of
from pawl.domain.plans import Write
from pawl.domain.risk import Risk, RiskClass
from pawl.domain.states import IN_THE_CLUSTER, EntryState
from pawl.evidence.history import FLUX_PAUSE
from pawl.evidence.reconcilers import Reconciler, reconciler_of
from pawl.ledger.journal import JournalEntry, TransactionRecord
from pawl.ledger.locks import Lock
from pawl.transaction.context import ClusterContext
from pawl.transaction.drift import write_status_of
from pawl.transaction.executor import Executor
from pawl.transaction.field_managers import release_fields
from pawl.transaction.rollback import undo_entry

AUTOMATED_SYNC = ("spec", "syncPolicy", "automated")
"""Without it Argo CD still fetches, which it does not under `skip-reconcile`."""


def pause_of(ctx: ClusterContext, reconciler: Reconciler, obj: Json) -> Write:
    """The write that keeps the reconciler from reverting a change to `obj`. Raises RefusedError if there is none."""
    owner, allowed = reconciler.obj or {}, ctx.config.git.pause if ctx.config.git else "never"
    if owner.get("kind") == "Kustomization" and allowed != "never":
        paused, change, what = obj, Change(path=FLUX_PAUSE, new="disabled"), f"Flux's sync of {Ref.of(obj)}"
    elif owner.get("kind") not in ("Application", "HelmRelease"):
        raise RefusedError(f"{reconciler.name} cannot be paused")
    elif allowed != "application":
        raise RefusedError(f"that would pause all of {reconciler.name}, which takes `git.pause: application`")
    elif controller := controller_of(owner):
        raise RefusedError(f"the {controller['kind']} {controller['name']} would lift a pause of {reconciler.name}")
    elif owner["kind"] == "HelmRelease":
        # What deploys a HelmRelease leaves a field alone that Git does not set, and one that it sets is refused below.
        paused, change, what = owner, Change(path=("spec", "suspend"), new=True), reconciler.name
    elif parent := reconciler_of(ctx.kube, owner):
        raise RefusedError(f"{parent.name} would lift a pause of {reconciler.name}")
    else:
        change = Change(path=AUTOMATED_SYNC, old=read(owner, AUTOMATED_SYNC))
        paused, what = owner, f"all automated syncs of {reconciler.name}"
    if "uid" not in paused["metadata"] or read(paused, change.path) != change.old:
        raise RefusedError(f"{Ref.of(paused)} does not exist yet, or {change.field} is someone else's")
    risk = Risk(level=RiskClass.GUARDED, reasons=[f"it pauses {what}, until the pull request is merged"])
    target, uid = Ref.of(paused), paused["metadata"]["uid"]
    try:
        ctx.writer.try_patch(paused, apply(paused, [change]))
    except ClusterError as error:
        if error.may_have_landed or error.status == 401:
            raise
        raise RefusedError(f"a dry run of the pause failed: {error}") from error
    return Write(verb="patch", target=target, uid=uid, changes=[change], risk=risk, pauses_sync=True)


def lifted_pauses(ctx: ClusterContext, transaction: str) -> list[JournalEntry]:
    """The pauses that someone else has ended."""
    return [e for e in pauses_of(ctx, transaction) if not write_status_of(e, ctx.kube.get(e.write.target)).ours]


def pauses_of(ctx: ClusterContext, transaction: str) -> list[JournalEntry]:
    return [e for e in ctx.ledger.journal.of(transaction) if e.write.pauses_sync and e.state in IN_THE_CLUSTER]


def resume(ctx: ClusterContext, lock: Lock, record: TransactionRecord, pauses: list[JournalEntry]) -> None:
    """Takes back these pauses, and leaves the repair. Raises RefusedError if one is still in place."""
    executor = Executor(ctx, lock, record.id)
    for entry in pauses:
        undo_entry(executor, entry)
    release_fields(executor)
    for entry in (entry for entry in executor.entries if entry.write.pauses_sync):
        if entry.state is EntryState.UNDO_FAILED:
            raise RefusedError(entry.note)
        if entry.state in (EntryState.REVERTED, EntryState.CONFLICT):
            executor.mark(entry, EntryState.UNDONE, "someone else resumed the sync")
