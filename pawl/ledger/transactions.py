"""One row for each transaction, from before its first write to how it ended."""

from datetime import datetime

from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Value, dig
from pawl.domain.plans import Preview
from pawl.domain.reports import Attempt, Result
from pawl.domain.states import ProposalState, State
from pawl.ledger import attempts
from pawl.ledger.audit import PAWL, EventKind, announce
from pawl.ledger.calls import call_a_person, end_calls
from pawl.ledger.database import Connection, Database, document, durable
from pawl.ledger.halts import impose
from pawl.ledger.incidents import retract_repair
from pawl.ledger.locks import Lock
from pawl.sensing.own_work import OwnWork, Work
from pawl.sensing.yardstick import Yardstick


class Record(Value):
    """One transaction, from before its first write to how it ended."""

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
                   WHERE id = %s AND (state = %s AND expires_at > now() OR transaction = %s)
                   RETURNING preview, grounds""",
                [ProposalState.USED, record.id, proposal, ProposalState.APPROVED, record.id],
            ).fetchone()
            if used is None:
                raise RefusedError(f"the approval of {proposal} has expired or has been used")
            diagnosis = dig(used, "grounds", "diagnosis")
            attempts.begin(db, record.id, proposal, Preview.model_validate(used["preview"]), diagnosis)
            announce(db, record.incident, record.id, EventKind.TRANSACTION_OPEN, f"for {proposal}")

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
                if state is not State.OPEN:
                    _follow_up(db, record)
                # In the same database transaction, so that no crash leaves an incident resolved by a lost change.
                was_kept = record.result.verdict is not None and record.result.verdict.keeps
                if was_kept and state not in (State.COMMITTED, State.REVERTED_BY_CONTROLLER):
                    retract_repair(db, record.incident, f"{record.id} is no longer kept: {record.result.reason}")

    def get(self, transaction: str) -> Record | None:
        return next(iter(self._where("id = %s", transaction)), None)

    def of(self, incident: str) -> list[Record]:
        return self._where("incident = %s", incident)

    def unsettled(self, cluster: str | None = None) -> list[Record]:
        return self._where("(state = 'open' OR holds_lease) AND cluster = coalesce(%s, cluster)", cluster)

    def calling_for_a_person(self) -> list[Record]:
        states = [state for state in State if state.calls_a_person]
        recent = "state = 'open' OR closed_at > now() - interval '1 day'"
        bygone_drills = "SELECT i.id FROM incidents i JOIN drills d ON d.id = i.drill WHERE d.ends_at <= now()"
        lately = f"state = ANY(%s) AND ({recent}) AND incident NOT IN ({bygone_drills})"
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

    def _where(self, condition: str, *params: object) -> list[Record]:
        rows = self._database.rows(f"SELECT * FROM transactions WHERE {condition} ORDER BY opened_at", *params)
        return [Record.model_validate(row) for row in rows]


def _follow_up(db: Connection, record: Record) -> None:
    result = record.result
    attempts.settle(db, record.id, result)
    end_calls(db, "incident = %s AND subject = %s AND state <> %s", record.incident, record.id, result.state)
    if result.state.calls_a_person:
        call_a_person(db, record.incident, record.id, result.state, f"{result.state.meaning}: {result.reason}")
    if result.state is State.UNDO_FAILED:
        impose(db, record.cluster, record.scope, PAWL, f"the undo of {record.id} failed")


def _work(row: Json) -> Work:
    writes = [write for preview in row["previews"] for write in Preview.model_validate(preview).writes]
    return Work(
        writes, float(row["since"]), float(row["until"] or "inf"), row["state"] in (State.OPEN, State.COMMITTED)
    )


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
