"""Transactions and their write-ahead journal, which stores each write and its inverse before the write is sent."""

from collections.abc import Sequence
from datetime import datetime

from pawl.domain.diff import Change
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Value, dig
from pawl.domain.plans import DryRun, Write
from pawl.domain.redaction import redact_text
from pawl.domain.reports import Attempt, TransactionResult
from pawl.domain.states import EntryState, ProposalState, State
from pawl.evidence.baseline import Baseline
from pawl.evidence.history import OwnTransaction, OwnWork
from pawl.ledger import outcomes
from pawl.ledger.audit import PAWL, EventKind, announce
from pawl.ledger.database import Connection, Store, document, durable, new_id, transactional
from pawl.ledger.drills import INCIDENTS_OF_ENDED_DRILLS
from pawl.ledger.holds import halt_over, impose_halt, snooze_on_transaction
from pawl.ledger.incidents import retract_repair
from pawl.ledger.locks import Lock
from pawl.ledger.outbox import end_pages, open_page
from pawl.ledger.pull_requests import Progress, begin_pull_request


class TransactionRecord(Value):
    """One transaction, from before its first write to how it ended."""

    id: str
    cluster: str
    namespace: str
    scope: str
    incident: str
    previews: list[DryRun]
    yardstick: Baseline | None = None  # Stored data fixes this name.
    """The baseline that the change is judged against. None if a gate refused the transaction."""
    result: TransactionResult
    holds_lease: bool = False
    closed_at: datetime | None = None

    @property
    def attempt(self) -> Attempt:
        return Attempt(transaction=self.id, previews=self.previews, result=self.result)


class Transactions(Store):
    @transactional
    def admit(self, db: Connection, lock: Lock, record: TransactionRecord, proposal: str) -> None:
        """Opens or extends the transaction, and uses up the proposal's approval."""
        lock.hold(db)
        _store(db, record)
        used = db.execute(
            """UPDATE proposals SET state = %s, transaction = %s
               WHERE id = %s AND (state = %s AND expires_at > now() OR transaction = %s)
               RETURNING preview, grounds""",
            [ProposalState.USED, record.id, proposal, ProposalState.APPROVED, record.id],
        ).fetchone()
        if used is None:
            raise RefusedError(f"the approval of {proposal} has expired or has been used")
        diagnosis = dig(used, "grounds", "diagnosis")
        outcomes.begin_attempts(db, record.id, proposal, DryRun.model_validate(used["preview"]), diagnosis)
        announce(db, record.incident, record.id, EventKind.TRANSACTION_OPEN, f"for {proposal}")

    @transactional
    def refuse(self, db: Connection, record: TransactionRecord, proposal: str) -> None:
        _store(db, record)
        db.execute(
            "UPDATE proposals SET state = %s, transaction = %s WHERE id = %s AND state = %s",
            [ProposalState.REFUSED, record.id, proposal, ProposalState.APPROVED],
        )
        announce(db, record.incident, record.id, record.result.state, record.result.reason)

    @transactional
    def update(self, db: Connection, lock: Lock, record: TransactionRecord, actor: str = PAWL) -> None:
        state = record.result.state
        lock.hold(db)
        stored = db.execute("SELECT state FROM transactions WHERE id = %s", [record.id]).fetchall()[0]["state"]
        _store(db, record)
        if stored != state:
            announce(db, record.incident, record.id, state, record.result.reason, actor)
            if state is not State.OPEN:
                _follow_up(db, record)
            # In the same database transaction, so that no crash leaves an incident resolved by a lost change.
            if record.result.may_stay and state not in (State.COMMITTED, State.REVERTED_BY_CONTROLLER):
                retract_repair(db, record.incident, f"{record.id} is no longer kept: {record.result.reason}")

    def get(self, transaction: str) -> TransactionRecord | None:
        return next(iter(self._where("id = %s", transaction)), None)

    def of(self, incident: str) -> list[TransactionRecord]:
        return self._where("incident = %s", incident)

    def unsettled(self, cluster: str | None = None) -> list[TransactionRecord]:
        return self._where("(state = 'open' OR holds_lease) AND cluster = coalesce(%s, cluster)", cluster)

    def calling_for_a_person(self) -> list[TransactionRecord]:
        states = [state for state in State if state.needs_escalation]
        recent = "state = 'open' OR closed_at > now() - interval '1 day'"
        lately = f"state = ANY(%s) AND ({recent}) AND incident NOT IN ({INCIDENTS_OF_ENDED_DRILLS})"
        return self._where(f"state = 'undo_failed' OR {lately}", states)

    def last_change(self, cluster: str, namespace: str) -> float:
        """When a transaction last had a change in this namespace, in seconds since the epoch."""
        rows = self._database.rows(
            """SELECT extract(epoch FROM max(closed_at)) AS at FROM transactions
               WHERE cluster = %s AND namespace = %s AND state <> 'not_applied'""",
            cluster,
            namespace,
        )
        return float(rows[0]["at"] or 0)

    def committed_lately_in(self, cluster: str) -> set[str]:
        """The namespaces with a commit of the last day."""
        rows = self._database.rows(
            """SELECT DISTINCT namespace FROM transactions
               WHERE cluster = %s AND state = 'committed' AND closed_at > now() - interval '1 day'""",
            cluster,
        )
        return {row["namespace"] for row in rows}

    def ended_lately(self, cluster: str) -> dict[str, int]:
        """Counts the last day's transactions by the state that they ended in, without drills."""
        rows = self._database.rows(
            """SELECT state, count(*) FROM transactions t JOIN incidents i ON i.id = t.incident
               WHERE t.cluster = %s AND closed_at > now() - interval '1 day' AND drill IS NULL GROUP BY state""",
            cluster,
        )
        return {row["state"]: row["count"] for row in rows}

    def recent_work(self, cluster: str, namespace: str) -> OwnWork:
        rows = self._database.rows(
            """SELECT previews, state, extract(epoch FROM opened_at) AS since, extract(epoch FROM closed_at) AS until
               FROM transactions WHERE cluster = %s AND namespace = %s AND state <> 'not_applied'
               AND (closed_at IS NULL OR closed_at > now() - interval '1 day')""",
            cluster,
            namespace,
        )
        return OwnWork([_work(row) for row in rows])

    def _where(self, condition: str, *params: object) -> list[TransactionRecord]:
        return self._database.load(
            TransactionRecord, f"SELECT * FROM transactions WHERE {condition} ORDER BY opened_at", *params
        )


def _follow_up(db: Connection, record: TransactionRecord) -> None:
    """Stores all that follows from the end of a transaction: its attempts, pages, pull request and halt."""
    result = record.result
    outcomes.settle_attempts(db, record.id, result)
    outdated = "incident = %s AND subject = %s AND state <> %s"
    end_pages(db, f"{record.id} is now {result.state}", outdated, record.incident, record.id, result.state)
    if result.state.needs_escalation:
        open_page(db, record.incident, record.id, result.state, f"{result.state.meaning}: {result.reason}")
    if result.state is State.COMMITTED and any(preview.pauses for preview in record.previews):
        # With the commit itself, so that no crash leaves a pause that nothing is due to end.
        [used] = db.execute("SELECT id FROM proposals WHERE transaction = %s", [record.id]).fetchall()
        begin_pull_request(db, used["id"], Progress())
    if result.state is State.UNDO_FAILED:
        impose_halt(db, record.cluster, record.scope, PAWL, f"the undo of {record.id} failed")


def _work(row: Json) -> OwnTransaction:
    writes = [write for preview in row["previews"] for write in DryRun.model_validate(preview).writes]
    return OwnTransaction(
        writes, float(row["since"]), float(row["until"] or "inf"), row["state"] in (State.OPEN, State.COMMITTED)
    )


def _store(db: Connection, record: TransactionRecord) -> None:
    db.execute(
        """INSERT INTO transactions AS old
               (id, cluster, namespace, scope, incident, state, previews, yardstick, result, holds_lease, closed_at)
           VALUES (%(id)s, %(cluster)s, %(namespace)s, %(scope)s, %(incident)s, %(state)s, %(previews)s,
                   %(yardstick)s, %(result)s, %(holds_lease)s, CASE WHEN %(state)s <> 'open' THEN now() END)
           ON CONFLICT (id) DO UPDATE
           SET state = excluded.state, previews = excluded.previews, yardstick = excluded.yardstick,
               result = excluded.result, holds_lease = excluded.holds_lease,
               closed_at = CASE WHEN old.state = excluded.state THEN old.closed_at ELSE excluded.closed_at END""",
        {
            **dict(record),
            "state": record.result.state.value,
            "previews": document(record.previews),
            "yardstick": document(record.yardstick),
            "result": document(record.result),
        },
    )


class JournalEntry(Value):
    """One write to the cluster, with its inverse."""

    id: str
    transaction: str
    state: EntryState
    write: Write
    inverse: list[Change]
    resource_version: str
    managed_fields: list[Json] = []
    """Who owned the object's fields before the write."""
    for_undo: bool = False
    """The write is part of an undo, such as one that frees a StatefulSet which the undone change had stuck."""
    note: str = ""
    journaled_at: datetime | None = None


class Journal(Store):
    def intend(
        self,
        lock: Lock,
        transaction: str,
        write: Write,
        resource_version: str,
        for_undo: bool,
        managed_fields: Sequence[Json] = (),
    ) -> JournalEntry:
        """Stores a write before it is sent. A halt or a snooze refuses it, unless it is part of an undo."""
        entry = JournalEntry(
            id=new_id("w"),
            transaction=transaction,
            state=EntryState.INTENDED,
            write=write,
            inverse=write.inverse,
            resource_version=resource_version,
            managed_fields=list(managed_fields),
            for_undo=for_undo,
        )
        self._insert(lock, entry)
        return next(stored for stored in self.of(transaction) if stored.id == entry.id)

    @durable
    def mark(self, lock: Lock, entry: JournalEntry, state: EntryState, note: str = "") -> JournalEntry:
        note = redact_text(note)
        with self._database.transaction() as db:
            lock.hold(db)
            db.execute("UPDATE journal SET state = %s, note = %s WHERE id = %s", [state, note, entry.id])
        return entry.model_copy(update={"state": state, "note": note})

    def of(self, transaction: str) -> list[JournalEntry]:
        """A transaction's entries, oldest first."""
        return self._database.load(
            JournalEntry, "SELECT * FROM journal WHERE transaction = %s ORDER BY position", transaction
        )

    def written_after(self, entry: JournalEntry) -> list[JournalEntry]:
        """What later transactions did to the same object, oldest first. It may have been undone since."""
        entries = self._database.load(
            JournalEntry,
            """SELECT journal.* FROM transactions own
               JOIN transactions t ON (t.cluster, t.namespace) = (own.cluster, own.namespace)
                   AND t.opened_at > own.opened_at
               JOIN journal ON journal.transaction = t.id
               WHERE own.id = %s AND journal.state <> ALL(%s) AND NOT for_undo ORDER BY position""",
            *(entry.transaction, [EntryState.INTENDED, EntryState.NOT_APPLIED]),
        )
        return [later for later in entries if later.write.target == entry.write.target]

    def leaves_a_change(self, record: TransactionRecord) -> bool:
        """Whether an undo would have anything to take back."""
        if record.result.state is State.REVERTED_BY_CONTROLLER:
            return any(entry.state is EntryState.APPLIED and not entry.for_undo for entry in self.of(record.id))
        return record.result.state in (State.COMMITTED, State.UNDO_FAILED, State.OPEN)

    def reverted_lately(self, cluster: str, namespace: str) -> list[JournalEntry]:
        """Writes of the last day that someone changed back. `note` says who."""
        return self._of_the_last_day(EntryState.REVERTED, "t.cluster = %s AND t.namespace = %s", cluster, namespace)

    def kept_lately(self, cluster: str, namespace: str) -> list[JournalEntry]:
        """The writes of the last day's commits, oldest first."""
        committed_here = "t.state = 'committed' AND t.cluster = %s AND t.namespace = %s"
        return self._of_the_last_day(EntryState.APPLIED, committed_here, cluster, namespace)

    def doubtful_creates(self) -> list[JournalEntry]:
        """The last day's creates that had not taken effect when their transaction ended.

        A create has no resourceVersion to fence it with, so it may still reach the API server late.
        """
        return self._of_the_last_day(EntryState.NOT_APPLIED, "t.state <> 'committed' AND journal.resource_version = ''")

    def _of_the_last_day(self, state: EntryState, condition: str, *params: object) -> list[JournalEntry]:
        """The entries in this state whose transaction `t` ended within the last day, oldest first."""
        query = f"""SELECT journal.* FROM journal JOIN transactions t ON t.id = journal.transaction
                    WHERE t.closed_at > now() - interval '1 day' AND journal.state = %s AND {condition}
                    ORDER BY position"""
        return self._database.load(JournalEntry, query, state, *params)

    @transactional
    def _insert(self, db: Connection, lock: Lock, entry: JournalEntry) -> None:
        lock.hold(db)
        stop = halt_over(db, lock.cluster, lock.scope) or snooze_on_transaction(db, entry.transaction)
        if stop and not entry.for_undo:
            raise RefusedError(str(stop))
        db.execute(
            """INSERT INTO journal
                   (id, transaction, epoch, state, write, inverse, resource_version, managed_fields, for_undo)
               VALUES (%s, %s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING""",
            [
                entry.id,
                entry.transaction,
                lock.epoch,
                entry.state,
                document(entry.write),
                document(entry.inverse),
                entry.resource_version,
                document(entry.managed_fields),
                entry.for_undo,
            ],
        )
