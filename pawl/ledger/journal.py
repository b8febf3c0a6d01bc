"""Each write and its inverse, stored before the write is sent."""

from collections.abc import Sequence
from datetime import datetime

from pawl.domain.errors import RefusedError
from pawl.domain.fields import Change
from pawl.domain.objects import Json, Value
from pawl.domain.plans import Write
from pawl.domain.redaction import redact_text
from pawl.domain.states import EntryState, State
from pawl.ledger.database import Database, document, durable, new_id
from pawl.ledger.halts import halt_over
from pawl.ledger.locks import Lock
from pawl.ledger.snoozes import snooze_on_transaction
from pawl.ledger.transactions import Record


class Entry(Value):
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


class Journal:
    def __init__(self, database: Database) -> None:
        self._database = database

    def intend(
        self,
        lock: Lock,
        transaction: str,
        write: Write,
        resource_version: str,
        for_undo: bool,
        managed_fields: Sequence[Json] = (),
    ) -> Entry:
        """Stores a write before it is sent. A halt or a snooze refuses it, unless it is part of an undo."""
        entry = Entry(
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
    def mark(self, lock: Lock, entry: Entry, state: EntryState, note: str = "") -> Entry:
        note = redact_text(note)
        with self._database.transaction() as db:
            lock.hold(db)
            db.execute("UPDATE journal SET state = %s, note = %s WHERE id = %s", [state, note, entry.id])
        return entry.model_copy(update={"state": state, "note": note})

    def of(self, transaction: str) -> list[Entry]:
        """A transaction's entries, oldest first."""
        rows = self._database.rows("SELECT * FROM journal WHERE transaction = %s ORDER BY position", transaction)
        return [Entry.model_validate(row) for row in rows]

    def written_after(self, entry: Entry) -> list[Entry]:
        """What later transactions did to the same object, oldest first. It may have been undone since."""
        rows = self._database.rows(
            """SELECT journal.* FROM transactions own
               JOIN transactions t ON (t.cluster, t.namespace) = (own.cluster, own.namespace)
                   AND t.opened_at > own.opened_at
               JOIN journal ON journal.transaction = t.id
               WHERE own.id = %s AND journal.state <> ALL(%s) AND NOT for_undo ORDER BY position""",
            *(entry.transaction, [EntryState.INTENDED, EntryState.NOT_APPLIED]),
        )
        return [later for later in map(Entry.model_validate, rows) if later.write.target == entry.write.target]

    def leaves_a_change(self, record: Record) -> bool:
        """Whether an undo would have anything to take back."""
        if record.result.state is State.REVERTED_BY_CONTROLLER:
            return any(entry.state is EntryState.APPLIED and not entry.for_undo for entry in self.of(record.id))
        return record.result.state in (State.COMMITTED, State.UNDO_FAILED, State.OPEN)

    def reverted_lately(self, cluster: str, namespace: str) -> list[Entry]:
        """Writes of the last day that someone changed back. `note` says who."""
        rows = self._database.rows(
            """SELECT journal.* FROM journal JOIN transactions t ON t.id = journal.transaction
               WHERE t.cluster = %s AND t.namespace = %s AND t.closed_at > now() - interval '1 day'
               AND journal.state = %s""",
            cluster,
            namespace,
            EntryState.REVERTED,
        )
        return [Entry.model_validate(row) for row in rows]

    def kept_lately(self, cluster: str, namespace: str) -> list[Entry]:
        """The writes of the last day's commits, oldest first."""
        rows = self._database.rows(
            """SELECT journal.* FROM journal JOIN transactions t ON t.id = journal.transaction
               WHERE t.cluster = %s AND t.namespace = %s AND t.closed_at > now() - interval '1 day'
               AND t.state = 'committed' AND journal.state = %s ORDER BY position""",
            *(cluster, namespace, EntryState.APPLIED),
        )
        return [Entry.model_validate(row) for row in rows]

    def doubtful_creates(self) -> list[Entry]:
        """The last day's creates that had not taken effect when their transaction ended.

        A create has no resourceVersion to fence it with, so it may still reach the API server late.
        """
        rows = self._database.rows(
            """SELECT journal.* FROM journal JOIN transactions t ON t.id = journal.transaction
               WHERE t.closed_at > now() - interval '1 day' AND t.state <> 'committed'
               AND journal.state = %s AND journal.resource_version = '' """,
            EntryState.NOT_APPLIED,
        )
        return [Entry.model_validate(row) for row in rows]

    @durable
    def _insert(self, lock: Lock, entry: Entry) -> None:
        with self._database.transaction() as db:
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
