"""Crash recovery and the write lock: a new writer first undoes whatever the last one left open.

Also undoes a committed transaction on request, and records that someone else has reverted one.
"""

from contextlib import ExitStack

from pawl.domain.errors import RefusedError
from pawl.domain.plans import Preview
from pawl.domain.states import EntryState, State
from pawl.ledger.audit import PAWL
from pawl.ledger.locks import CLUSTER, Lock, namespace_scope, overlap
from pawl.ledger.transactions import Record
from pawl.sensing.history import SNAPSHOT_KINDS
from pawl.sensing.view import look
from pawl.transaction.reverts import reverted_commits
from pawl.transaction.site import Site
from pawl.transaction.standing import was_created_by
from pawl.transaction.superseding import kept_over, what_lasted
from pawl.transaction.transaction import Transaction


def scope_for(site: Site, namespace: str, change: Preview) -> str:
    """The lock that a change needs. A Node or a volume has no namespace, so changing one takes the cluster's lock."""
    local = site.config.lock_scope == "namespace" and all(write.target.namespace for write in change.writes)
    return namespace_scope(namespace) if local else CLUSTER


def take_lock(site: Site, scope: str) -> Lock:
    """Takes the lock, waiting for a live holder to finish or for a dead one's lease to run out."""
    timing = site.config.timing
    return site.ledger.locks.acquire(
        site.cluster,
        scope,
        timing.lease,
        patience=2 * timing.deadline + timing.lease,
        waiting=lambda holder: site.say("lock", f"waiting for process {holder} to finish, or for its lease to run out"),
        pause=site.pause,
    )


def become_writer(site: Site, scope: str) -> Lock:
    """Takes the lock, undoes any transaction left open under it, and returns it."""
    while True:
        with ExitStack() as on_failure:
            lock = on_failure.enter_context(take_lock(site, scope))
            if not any(overlap(record.scope, scope) and not lock.covers(record.scope) for record in unsettled(site)):
                settle(site, lock)
                on_failure.pop_all()
                return lock
        # Two namespaces' writers could otherwise both undo what a writer of the whole cluster left.
        with take_lock(site, CLUSTER) as whole:
            settle(site, whole)


def settle(site: Site, lock: Lock) -> None:
    """Undoes every open transaction under this lock. A verdict is lost with its process, so none is committed."""
    for record in unsettled(site):
        if not lock.covers(record.scope):
            continue
        transaction = Transaction(site, lock, record)
        if record.result.state is State.OPEN:
            site.say("recover", f"undoing {record.id} in {record.namespace}, which was left open")
            transaction.abandon()
            site.say("recover", f"{record.id} is {transaction.result.state}: {transaction.result.state.meaning}")
        else:
            transaction.release()
    _remove_late_arrivals(site, lock)


def unsettled(site: Site) -> list[Record]:
    return site.ledger.transactions.unsettled(site.cluster)


def undo_on_request(site: Site, asked: Record, actor: str) -> Record:
    """Undoes a transaction for `pawl undo`. Refuses if a later one has changed the same fields."""
    with become_writer(site, asked.scope) as lock:
        record = site.ledger.transactions.get(asked.id) or asked
        if not site.ledger.journal.leaves_a_change(record):
            return record  # It was open, and has been undone while we waited for the lock.
        journal = site.ledger.journal
        writes = [(e, journal.written_after(e)) for e in journal.of(record.id) if e.state is EntryState.APPLIED]
        for entry, later in writes:
            if newer := kept_over(entry, later):
                raise RefusedError(f"{newer.transaction} has changed {entry.write.target} since: undo that first")
        lasted = [what_lasted(entry, later) for entry, later in writes if not entry.write.refresh]
        if record.result.state is State.COMMITTED and lasted and not any(lasted):
            return _close_superseded(site, lock, record, actor)
        transaction = Transaction(site, lock, record)
        transaction.reopen(f"{actor} asked for the undo", actor)
        transaction.undo()
        return transaction.record


def record_reverts(site: Site, namespace: str) -> None:
    """Records in the ledger each commit that someone else has since changed back."""
    for transaction, gone in reverted_commits(site, look(site.kube, namespace, SNAPSHOT_KINDS)).items():
        if found := site.ledger.transactions.get(transaction):
            with become_writer(site, found.scope) as lock:
                record = site.ledger.transactions.get(transaction) or found
                if record.result.state is State.COMMITTED:
                    Transaction(site, lock, record).note_revert(gone)


def _close_superseded(site: Site, lock: Lock, record: Record, actor: str) -> Record:
    """Marks a repair as undone without a write, because the fault came back and was repaired again."""
    reason = f"{actor} asked for the undo; its change was already gone at a later repair"
    result = record.result.model_copy(update={"state": State.UNDONE, "reason": reason})
    closed = record.model_copy(update={"result": result})
    site.ledger.transactions.update(lock, closed, actor)
    for entry in site.ledger.journal.of(record.id):
        if entry.state is EntryState.APPLIED:
            site.ledger.journal.mark(lock, entry, EntryState.UNDONE)
    return closed


def _remove_late_arrivals(site: Site, lock: Lock) -> None:
    """Deletes objects whose create request reached the API server after its process had ended."""
    for entry in site.ledger.journal.doubtful_creates():
        record = site.ledger.transactions.get(entry.transaction)
        ours = record and record.cluster == site.cluster and lock.covers(record.scope)
        if record and ours and was_created_by(entry, site.kube.get(entry.write.target)):
            transaction = Transaction(site, lock, record)
            transaction.reopen(f"the creation of {entry.write.target} arrived after its process had ended", PAWL)
            transaction.undo()
