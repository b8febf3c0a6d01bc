"""Each action's track record in a namespace, and the autonomy that operators have granted outright."""

from datetime import datetime

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.ledger.attempts import FAILURES
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Database, durable

_OF_SCOPE = "cluster = %s AND namespace = %s AND action = %s"


class Remit(Value):
    """One action in one namespace of one cluster. Autonomy is earned, granted and revoked for each separately."""

    cluster: str
    namespace: str
    action: str

    @property
    def key(self) -> tuple[str, str, str]:
        return self.cluster, self.namespace, self.action


class TrackRecord(Remit):
    granted_by: str | None = None
    counts_from: datetime | None = None
    """The time of the last regression or revocation. Earlier incidents do not count."""
    incidents: int
    successes: int
    forecasts: list[tuple[float, bool]]


class Trust:
    """Each action's track record, and the autonomy that operators have granted outright."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def remits(self) -> list[Remit]:
        rows = self._database.rows(
            """SELECT cluster, namespace, action FROM attempts WHERE earns
               UNION SELECT cluster, namespace, action FROM trust ORDER BY namespace, action, cluster"""
        )
        return [Remit.model_validate(row) for row in rows]

    def record_of(self, remit: Remit, limit: int) -> TrackRecord:
        """The track record over the latest real incidents. One in which the action failed even once is no success."""
        stored = next(iter(self._database.rows(f"SELECT * FROM trust WHERE {_OF_SCOPE}", *remit.key)), {})
        incidents = self._database.rows(
            f"""SELECT incident, bool_and(effect = 'helped') AS success
                FROM (SELECT * FROM attempts WHERE {_OF_SCOPE} AND earns AND (effect = 'helped' OR effect = ANY(%s))
                      AND at > coalesce(%s::timestamptz, '-infinity') ORDER BY at DESC LIMIT %s) recent
                GROUP BY incident ORDER BY max(at) DESC LIMIT %s""",
            *(*remit.key, FAILURES, stored.get("counts_from"), 20 * limit, limit),
        )
        forecasts = self._database.rows(
            """SELECT confidence, coalesce(correct, measured) AS right FROM forecasts
               WHERE incident = ANY(%s) AND confidence IS NOT NULL AND coalesce(correct, measured) IS NOT NULL""",
            [row["incident"] for row in incidents],
        )
        return TrackRecord(
            **dict(remit) | stored,
            incidents=len(incidents),
            successes=sum(row["success"] for row in incidents),
            forecasts=[(row["confidence"], row["right"]) for row in forecasts],
        )

    @durable
    def grant(self, remit: Remit, actor: str, reason: str) -> None:
        with self._database.transaction() as db:
            db.execute(
                """INSERT INTO trust VALUES (%s, %s, %s, %s, NULL)
                   ON CONFLICT (cluster, namespace, action) DO UPDATE SET granted_by = excluded.granted_by""",
                [*remit.key, redact_text(actor)],
            )
            announce(
                db,
                None,
                f"namespace/{remit.namespace}",
                EventKind.AUTONOMY_GRANTED,
                f"{remit.action}: {reason}",
                actor,
                remit.cluster,
            )

    @durable
    def revoke(self, remit: Remit, actor: str, reason: str) -> None:
        """Removes autonomy, whether it was earned or granted."""
        with self._database.transaction() as db:
            db.execute(
                """INSERT INTO trust VALUES (%s, %s, %s, NULL, clock_timestamp())
                   ON CONFLICT (cluster, namespace, action)
                   DO UPDATE SET granted_by = NULL, counts_from = excluded.counts_from""",
                remit.key,
            )
            detail = ": ".join(filter(None, [remit.action, reason]))
            announce(db, None, f"namespace/{remit.namespace}", EventKind.AUTONOMY_REVOKED, detail, actor, remit.cluster)
