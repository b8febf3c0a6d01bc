"""Places that a person has taken over, where Pawl neither proposes nor writes for a time."""

from datetime import UTC, datetime

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.domain.states import State
from pawl.ledger.audit import PAWL, EventKind, announce
from pawl.ledger.calls import end_calls
from pawl.ledger.database import Connection, Database, durable
from pawl.ledger.incidents import LIVE
from pawl.ledger.jobs import Job, Task, enqueue


class Scope(Value):
    """What a snooze covers: a whole namespace, or one incident with the objects that it is about."""

    cluster: str
    namespace: str
    incident: str | None = None
    drill: str | None = None
    targets: list[str] = []

    @property
    def subject(self) -> str:
        return self.incident or f"namespace/{self.namespace}"


class Snooze(Scope):
    """A person's takeover of a namespace or an incident. Pawl neither proposes nor writes there until it ends."""

    actor: str
    reason: str
    until: datetime

    def __str__(self) -> str:
        until = self.until.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        text = f"{self.actor} has taken over {self.subject} until {until}"
        return f"{text}: {self.reason}" if self.reason else text


def snooze_over(db: Connection, incident: str, targets: list[str]) -> Snooze | None:
    """The snooze that covers an incident or its targets, if any.

    An action that a person chose is never snoozed, since that is how they take over. An external agent's is.
    """
    found = db.execute(
        """SELECT s.* FROM snoozes s JOIN incidents i ON s.cluster IN (i.cluster, '*') AND s.namespace = i.namespace
           WHERE i.id = %s AND s.until > now()
           AND NOT EXISTS (SELECT 1 FROM runs WHERE incident = i.id AND by_hand AND NOT unattended)
           AND (s.incident IS NULL OR s.incident = i.id
                OR (s.drill IS NULL OR s.drill = i.drill) AND s.targets && (%s::text[] || i.key))""",
        [incident, targets],
    ).fetchone()
    return Snooze.model_validate(found) if found else None


def snooze_on_transaction(db: Connection, transaction: str) -> Snooze | None:
    query = "SELECT t.incident, target FROM attempts JOIN transactions t ON t.id = transaction WHERE t.id = %s"
    rows = db.execute(query, [transaction]).fetchall()
    return snooze_over(db, rows[0]["incident"], [row["target"] for row in rows]) if rows else None


class Snoozes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Snooze]:
        rows = self._database.rows("SELECT * FROM snoozes WHERE until > now() ORDER BY until")
        return [Snooze.model_validate(row) for row in rows]

    def within(self, cluster: str, namespace: str) -> list[Snooze]:
        return [each for each in self.all() if each.cluster in (cluster, "*") and each.namespace == namespace]

    @durable
    def over(self, incident: str, targets: list[str]) -> Snooze | None:
        with self._database.transaction() as db:
            return snooze_over(db, incident, targets)

    @durable
    def on_transaction(self, transaction: str) -> Snooze | None:
        with self._database.transaction() as db:
            return snooze_on_transaction(db, transaction)

    @durable
    def begin(self, scope: Scope, seconds: float, actor: str, reason: str) -> Snooze:
        """Starts a snooze, replacing an earlier one of the same scope, and ends the pages within it."""
        values = {**dict(scope), "actor": redact_text(actor), "reason": redact_text(reason), "seconds": seconds}
        with self._database.transaction() as db:
            stored = db.execute(
                """INSERT INTO snoozes VALUES (%(cluster)s, %(namespace)s, %(incident)s, %(drill)s, %(targets)s,
                                               %(actor)s, %(reason)s, now() + %(seconds)s * interval '1 second')
                   ON CONFLICT (cluster, namespace, coalesce(incident, '')) DO UPDATE SET targets = excluded.targets,
                       actor = excluded.actor, reason = excluded.reason, until = excluded.until RETURNING *""",
                values,
            )
            snooze = Snooze.model_validate(stored.fetchone())
            covered = "SELECT id FROM incidents WHERE %s IN (cluster, '*') AND namespace = %s AND id = coalesce(%s, id)"
            # Whoever takes a whole namespace may not know of a failed undo in it.
            unaware = State.UNDO_FAILED if scope.incident is None else ""
            place = scope.cluster, scope.namespace, scope.incident
            end_calls(db, f"incident IN ({covered}) AND state <> %s", *place, unaware, by=actor)
            announce(db, scope.incident, scope.subject, EventKind.SNOOZED, str(snooze), actor, scope.cluster)
            return snooze

    def end(self, scope: Scope, actor: str) -> list[Snooze]:
        """Ends the snoozes of a scope. One that was made for every cluster can be ended from any."""
        same = """(cluster IN (%s, '*') OR %s = '*') AND namespace = %s AND incident IS NOT DISTINCT FROM %s
                  AND until > now()"""
        return self._remove(actor, same, scope.cluster, scope.cluster, scope.namespace, scope.incident)

    def expire(self) -> list[Snooze]:
        return self._remove(PAWL, "until <= now()")

    @durable
    def _remove(self, actor: str, condition: str, *params: object) -> list[Snooze]:
        with self._database.transaction() as db:
            rows = db.execute(f"DELETE FROM snoozes WHERE {condition} RETURNING *", params).fetchall()
            ended = [Snooze.model_validate(row) for row in rows]
            for snooze in ended:
                detail = "Pawl is on call there again"
                announce(db, snooze.incident, snooze.subject, EventKind.SNOOZE_ENDED, detail, actor, snooze.cluster)
                _queue_review(db, snooze, actor)
            return ended


def _queue_review(db: Connection, snooze: Snooze, actor: str) -> None:
    """Queues a review of the live incidents in the namespace of a snooze that has ended.

    The snooze withdrew proposals and ended pages, and may have been too short for the watcher to notice.
    """
    places = db.execute(
        f"""SELECT DISTINCT cluster, coalesce(drill, '') AS drill FROM incidents
            WHERE %s IN (cluster, '*') AND namespace = %s AND {LIVE}
            AND EXISTS (SELECT 1 FROM runs WHERE incident = incidents.id AND unattended)""",
        [snooze.cluster, snooze.namespace],
    )
    for place in places.fetchall():
        job = Job(
            cluster=place["cluster"], namespace=snooze.namespace, kind=Task.REVIEW, subject=place["drill"], actor=actor
        )
        enqueue(db, job)
