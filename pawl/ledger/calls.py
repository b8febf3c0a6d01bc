"""Calls for a person. Each repeats until someone acknowledges it."""

from datetime import datetime

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.ledger.audit import PAWL, EventKind, announce
from pawl.ledger.database import Connection, Database, durable

ESCALATION = "escalated"
UNDO_ASKED = EventKind.UNDO_ASKED_FOR


class Call(Value):
    """A request for a person's attention, which repeats until someone acknowledges it."""

    incident: str
    subject: str
    state: str
    reason: str
    since: datetime


def call_a_person(db: Connection, incident: str, subject: str, state: str, reason: str) -> None:
    values = [incident, subject, state, redact_text(reason)]
    if db.execute("INSERT INTO calls VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING", values).rowcount:
        announce(db, incident, subject, EventKind.NEEDS_A_PERSON, reason)


def end_calls(db: Connection, condition: str, *params: object, by: str = PAWL) -> list[Call]:
    query = f"UPDATE calls SET ended_by = %s WHERE ended_by IS NULL AND {condition} RETURNING *"
    return [Call.model_validate(row) for row in db.execute(query, [redact_text(by), *params])]


class Calls:
    def __init__(self, database: Database) -> None:
        self._database = database

    def unanswered(self) -> list[Call]:
        rows = self._database.rows("SELECT * FROM calls WHERE ended_by IS NULL ORDER BY since")
        return [Call.model_validate(row) for row in rows]

    @durable
    def escalate(self, incident: str, subject: str, reason: str) -> None:
        """Pages for an escalated incident, and ends its escalation pages about other subjects.

        The same subject pages only once, unless someone has since asked for an undo or a snooze has ended.
        """
        with self._database.transaction() as db:
            end_calls(db, "incident = %s AND state = %s AND subject <> %s", incident, ESCALATION, subject)
            db.execute(
                """DELETE FROM calls c USING incidents i
                   WHERE (c.incident, c.subject, c.state) = (%s, %s, %s) AND i.id = c.incident
                   AND EXISTS (SELECT 1 FROM audit a LEFT JOIN outbox o ON o.audit = a.id
                       WHERE a.event IN (%s, %s) AND a.at > c.since
                       AND coalesce(o.cluster, i.cluster) = i.cluster
                       AND (a.incident = i.id OR a.incident IS NULL AND a.subject = 'namespace/' || i.namespace))""",
                [incident, subject, ESCALATION, EventKind.UNDO_ASKED_FOR, EventKind.SNOOZE_ENDED],
            )
            call_a_person(db, incident, subject, ESCALATION, reason)

    @durable
    def acknowledge(self, incident: str, actor: str) -> list[Call]:
        with self._database.transaction() as db:
            ended = end_calls(db, "incident = %s", incident, by=actor)
            for call in ended:
                announce(db, incident, call.subject, EventKind.ACKNOWLEDGED, call.state, actor)
            return ended

    @durable
    def repeat(self, cluster: str, every: float) -> None:
        """Announces again each unacknowledged page that was last announced over `every` seconds ago."""
        with self._database.transaction() as db:
            due = db.execute(
                """UPDATE calls c SET told_at = now() FROM incidents i
                   WHERE i.id = c.incident AND i.cluster = %s AND ended_by IS NULL
                   AND told_at <= now() - %s * interval '1 second' RETURNING c.*""",
                [cluster, every],
            )
            for call in map(Call.model_validate, due.fetchall()):
                announce(db, call.incident, call.subject, EventKind.STILL_NEEDS_A_PERSON, call.reason)
