"""One row for each transaction, from before its first write to how it ended."""

from datetime import datetime

from pawl.domain.errors import RefusedError
from pawl.domain.objects import Value
from pawl.domain.plans import Preview
from pawl.domain.reports import Attempt, Result
from pawl.domain.states import ProposalState, State
from pawl.ledger.audit import PAWL, announce
from pawl.ledger.database import Connection, Database, document, durable
from pawl.ledger.halts import impose
from pawl.ledger.locks import Lock
from pawl.sensing.yardstick import Yardstick


class Record(Value):
    id: str
    cluster: str
    namespace: str
    scope: str
    incident: str
    previews: list[Preview]
    yardstick: Yardstick | None = None
    """None if a gate refused the transaction."""
    result: Result
    holds_lease: bool = False
    closed_at: datetime | None = None

    @property
    def attempt(self) -> Attempt:
        return Attempt(transaction=self.id, previews=self.previews, result=self.result)


class Transactions:
    def __init__(self, database: Database) -> None:
        self._database = database

    @durable
    def admit(self, lock: Lock, record: Record, proposal: str) -> None:
        """Opens or extends the transaction, and uses up the proposal's approval."""
        with self._database.transaction() as db:
            lock.hold(db)
            _store(db, record)
            used = db.execute(
                """UPDATE proposals SET state = %s, transaction = %s
                   WHERE id = %s AND (state = %s AND expires_at > now() OR transaction = %s)""",
                [ProposalState.USED, record.id, proposal, ProposalState.APPROVED, record.id],
            )
            if not used.rowcount:
                raise RefusedError(f"the approval of {proposal} has expired or has been used")
            announce(db, record.incident, record.id, "transaction open", f"for {proposal}")

    @durable
    def refuse(self, record: Record, proposal: str) -> None:
        with self._database.transaction() as db:
            _store(db, record)
            db.execute(
                "UPDATE proposals SET state = %s, transaction = %s WHERE id = %s AND state = %s",
                [ProposalState.REFUSED, record.id, proposal, ProposalState.APPROVED],
            )
            announce(db, record.incident, record.id, record.result.state, record.result.reason)

    @durable
    def update(self, lock: Lock, record: Record, actor: str = PAWL) -> None:
        state = record.result.state
        with self._database.transaction() as db:
            lock.hold(db)
            stored = db.execute("SELECT state FROM transactions WHERE id = %s", [record.id]).fetchall()[0]["state"]
            _store(db, record)
            if stored != state:
                announce(db, record.incident, record.id, state, record.result.reason, actor)
                if state is State.UNDO_FAILED:
                    impose(db, record.cluster, record.scope, PAWL, f"the undo of {record.id} failed")

    def get(self, transaction: str) -> Record | None:
        return next(iter(self._where("id = %s", transaction)), None)

    def of(self, incident: str) -> list[Record]:
        return self._where("incident = %s", incident)

    def unsettled(self) -> list[Record]:
        return self._where("state = 'open' OR holds_lease")

    def calling_for_a_person(self) -> list[Record]:
        states = [state for state in State if state.calls_a_person]
        recent = "state IN ('open', 'undo_failed') OR closed_at > now() - interval '1 day'"
        bygone_drills = "SELECT i.id FROM incidents i JOIN drills d ON d.id = i.drill WHERE d.ends_at <= now()"
        return self._where(f"state = ANY(%s) AND ({recent}) AND incident NOT IN ({bygone_drills})", states)

    def last_change(self, cluster: str, namespace: str) -> float:
        """When a transaction last had a change in this namespace, in seconds since the epoch."""
        rows = self._database.rows(
            """SELECT extract(epoch FROM max(closed_at)) AS at FROM transactions
               WHERE cluster = %s AND namespace = %s AND state <> 'not_applied'""",
            cluster,
            namespace,
        )
        return float(rows[0]["at"] or 0)

    def _where(self, condition: str, *params: object) -> list[Record]:
        rows = self._database.rows(f"SELECT * FROM transactions WHERE {condition} ORDER BY opened_at", *params)
        return [Record.model_validate(row) for row in rows]


def _store(db: Connection, record: Record) -> None:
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
