"""Notices and pages that wait to reach people.

The outbox carries each state change to every destination, at least once and in order within an incident. A page is a
notice that repeats until someone acknowledges it. It begins with one `needs a person`, and ends with one `acknowledged`
or `call ended` of the same incident and subject.
"""

from datetime import datetime

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.ledger.audit import PAWL, AuditEvent, EventKind, announce
from pawl.ledger.database import Connection, Store, transactional


class Notice(AuditEvent):
    """An audit event that is waiting to be delivered to one destination."""

    id: int
    incident: str | None
    tries: int


class Message(Value):
    """The record of a message that was posted to a destination."""

    reference: str | None
    """The destination's id for it. None if sending began, and it may or may not have arrived."""
    begun_at: datetime


class Outbox(Store):
    def subscribe(self, destination: str, cluster: str) -> None:
        """Registers or renews a destination. One that no service has renewed for a week is sent nothing new."""
        self._database.rows(
            "INSERT INTO destinations VALUES (%s, %s) ON CONFLICT (name) DO UPDATE SET served_at = now()",
            *(destination, cluster),
        )

    def distribute(self) -> None:
        """Turns new outbox rows into one delivery for each destination."""
        self._database.rows(
            """WITH taken AS (UPDATE outbox SET delivered_at = now() WHERE audit IN
                   (SELECT audit FROM outbox WHERE delivered_at IS NULL ORDER BY audit LIMIT 5000 FOR UPDATE)
                   RETURNING audit, cluster)
               INSERT INTO deliveries (destination, audit, thread)
               SELECT d.name, a.id, coalesce(a.incident, '')
               FROM taken JOIN audit a ON a.id = taken.audit LEFT JOIN incidents i ON i.id = a.incident
               JOIN destinations d ON d.since <= a.at AND d.served_at > now() - interval '7 days'
                   AND d.cluster = coalesce(i.cluster, taken.cluster, d.cluster)
               ON CONFLICT DO NOTHING"""
        )

    def due(self, destination: str, limit: int) -> list[Notice]:
        """The oldest undelivered notice of each incident, so that one that keeps failing blocks no other incident."""
        return self._database.load(
            Notice,
            """SELECT a.*, head.tries FROM (SELECT DISTINCT ON (thread) * FROM deliveries
                   WHERE destination = %s AND delivered_at IS NULL ORDER BY thread, audit) head
               JOIN audit a ON a.id = head.audit WHERE head.due_at <= now() ORDER BY a.id LIMIT %s""",
            *(destination, limit),
        )

    def delivered(self, destination: str, notice: Notice) -> None:
        query = "UPDATE deliveries SET delivered_at = now() WHERE destination = %s AND audit = %s"
        self._database.rows(query, destination, notice.id)

    def failed(self, destination: str, notice: Notice, error: str, retry_in: float) -> None:
        self._database.rows(
            """UPDATE deliveries SET tries = tries + 1, error = %s, due_at = now() + %s * interval '1 second'
               WHERE destination = %s AND audit = %s""",
            *(redact_text(error), retry_in, destination, notice.id),
        )

    def undelivered(self, destination: str) -> tuple[int, float]:
        """How many notices wait, and the age of the oldest in seconds."""
        [row] = self._database.rows(
            """SELECT count(*), extract(epoch FROM now() - min(a.at)) AS age FROM deliveries d
               JOIN audit a ON a.id = d.audit WHERE destination = %s AND delivered_at IS NULL""",
            destination,
        )
        return int(row["count"]), float(row["age"] or 0)

    def message(self, destination: str, key: str) -> Message | None:
        rows = self._database.rows("SELECT * FROM messages WHERE destination = %s AND key = %s", destination, key)
        return Message.model_validate(rows[0]) if rows else None

    def key_of(self, destination: str, prefix: str, reference: str) -> str | None:
        """The key, with this prefix, of the message that has this id at the destination."""
        query = "SELECT key FROM messages WHERE destination = %s AND starts_with(key, %s) AND reference = %s"
        return next((str(row["key"]) for row in self._database.rows(query, destination, prefix, reference)), None)

    def note_message(self, destination: str, key: str, reference: str | None) -> None:
        """Stores the destination's id for a message.

        Call it with None before sending, so that after a crash Pawl knows to ask the destination whether it arrived.
        """
        self._database.rows(
            """INSERT INTO messages VALUES (%s, %s, %s)
               ON CONFLICT (destination, key) DO UPDATE SET reference = excluded.reference""",
            *(destination, key, reference),
        )


ESCALATION = "escalated"


class OnCallPage(Value):
    """A request for a person's attention, which repeats until someone acknowledges it."""

    incident: str
    subject: str
    state: str
    reason: str
    since: datetime


def open_page(db: Connection, incident: str, subject: str, state: str, reason: str) -> None:
    """Calls a person, unless this page is open already."""
    opened = db.execute(
        """INSERT INTO calls AS old VALUES (%s, %s, %s, %s) ON CONFLICT (incident, subject, state) DO UPDATE
           SET reason = excluded.reason, since = now(), told_at = now(), ended_by = NULL
           WHERE old.ended_by IS NOT NULL""",
        [incident, subject, state, redact_text(reason)],
    )
    if opened.rowcount:
        announce(db, incident, subject, EventKind.NEEDS_A_PERSON, reason)


def end_pages(db: Connection, why: str, condition: str, *params: object, by: str = PAWL) -> None:
    for page in _end(db, by, condition, *params):
        announce(db, page.incident, page.subject, EventKind.CALL_ENDED, why, by)


def end_escalation(db: Connection, incident: str, why: str, by: str = PAWL) -> None:
    """Ends the pages about an incident's symptoms. Those about what a transaction left go on."""
    end_pages(db, why, "incident = %s AND state = %s", incident, ESCALATION, by=by)


def _end(db: Connection, by: str, condition: str, *params: object) -> list[OnCallPage]:
    query = f"UPDATE calls SET ended_by = %s WHERE ended_by IS NULL AND {condition} RETURNING *"
    return [OnCallPage.model_validate(row) for row in db.execute(query, [redact_text(by), *params])]


class Pages(Store):
    def unanswered(self) -> list[OnCallPage]:
        return self._database.load(OnCallPage, "SELECT * FROM calls WHERE ended_by IS NULL ORDER BY since")

    def beginnings(self, incident: str, subject: str) -> list[int]:
        """The ids of the notices that began each page about this subject, oldest first."""
        query = "SELECT id FROM audit WHERE incident = %s AND subject = %s AND event = %s ORDER BY id"
        return [row["id"] for row in self._database.rows(query, incident, subject, EventKind.NEEDS_A_PERSON)]

    @transactional
    def escalate(self, db: Connection, incident: str, subject: str, reason: str) -> None:
        """Pages for an incident, in place of its escalation pages about other subjects."""
        others = "incident = %s AND state = %s AND subject <> %s"
        end_pages(db, "another call takes its place", others, incident, ESCALATION, subject)
        open_page(db, incident, subject, ESCALATION, reason)

    @transactional
    def acknowledge(self, db: Connection, incident: str, actor: str) -> list[OnCallPage]:
        ended = _end(db, actor, "incident = %s", incident)
        for call in ended:
            announce(db, incident, call.subject, EventKind.ACKNOWLEDGED, call.state, actor)
        return ended

    @transactional
    def repeat(self, db: Connection, cluster: str, every: float) -> None:
        """Announces again each unacknowledged page that was last announced over `every` seconds ago."""
        due = db.execute(
            """UPDATE calls c SET told_at = now() FROM incidents i
               WHERE i.id = c.incident AND i.cluster = %s AND ended_by IS NULL
               AND told_at <= now() - %s * interval '1 second' RETURNING c.*""",
            [cluster, every],
        )
        for call in map(OnCallPage.model_validate, due.fetchall()):
            announce(db, call.incident, call.subject, EventKind.STILL_NEEDS_A_PERSON, call.reason)
