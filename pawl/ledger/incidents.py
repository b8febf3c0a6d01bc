"""Incidents, and the runs of the graph that work on them."""

from datetime import datetime

from pawl.domain.objects import Value
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.ledger.audit import announce
from pawl.ledger.database import Connection, Database, document, durable, new_id
from pawl.ledger.drills import open_drill

COOLDOWN = 600
"""Seconds within which the same trouble is the same incident."""


class Incident(Value):
    id: str
    cluster: str
    namespace: str
    key: str
    episode: int
    outcome: Outcome
    report: Report | None
    opened_at: datetime
    updated_at: datetime
    drill: str | None = None


class Run(Value):
    id: str
    cluster: str
    namespace: str
    by_hand: bool = False
    config_path: str | None = None
    context: str | None = None
    incident: str | None = None


class Incidents:
    def __init__(self, database: Database) -> None:
        self._database = database

    def start(self, run: Run) -> None:
        self._database.rows(
            """INSERT INTO runs (id, cluster, namespace, by_hand, config_path, context)
               VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING""",
            *(run.id, run.cluster, run.namespace, run.by_hand, run.config_path, run.context),
        )

    def run(self, run: str) -> Run:
        return Run.model_validate(self._database.rows("SELECT * FROM runs WHERE id = %s", run)[0])

    def unfinished(self, cluster: str, namespace: str | None = None) -> list[Run]:
        rows = self._database.rows(
            "SELECT * FROM runs WHERE cluster = %s AND ended_at IS NULL ORDER BY started_at", cluster
        )
        return [Run.model_validate(row) for row in rows if namespace in (None, row["namespace"])]

    def end(self, run: str) -> None:
        self._database.rows("UPDATE runs SET ended_at = now() WHERE id = %s AND ended_at IS NULL", run)

    def discard(self, run: str) -> None:
        """Forgets a run that found nothing."""
        self._database.rows("DELETE FROM runs WHERE id = %s AND incident IS NULL", run)

    @durable
    def join(self, run: str, key: str) -> Incident:
        """The run's incident: a recent one with this key, or else a new one. A person's own action is always new."""
        with self._database.transaction() as db:
            mine = Run.model_validate(db.execute("SELECT * FROM runs WHERE id = %s FOR UPDATE", [run]).fetchone())
            db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"pawl/{mine.cluster}/{mine.namespace}"])
            drill = open_drill(db, mine.cluster, mine.namespace)
            known = mine.incident or (None if mine.by_hand else _reopen(db, mine, key, drill))
            incident = known or _open(db, mine, key, drill)
            db.execute("UPDATE runs SET incident = %s WHERE id = %s", [incident, run])
            return Incident.model_validate(db.execute("SELECT * FROM incidents WHERE id = %s", [incident]).fetchone())

    @durable
    def conclude(self, report: Report) -> None:
        with self._database.transaction() as db:
            before = db.execute("SELECT outcome FROM incidents WHERE id = %s FOR UPDATE", [report.incident]).fetchall()
            db.execute(
                "UPDATE incidents SET outcome = %s, report = %s, updated_at = now() WHERE id = %s",
                [report.outcome, document(report), report.incident],
            )
            if before[0]["outcome"] != report.outcome:
                announce(db, report.incident, str(report.incident), report.outcome, report.reason)

    @durable
    def pass_over(self, cluster: str, namespace: str) -> None:
        """The namespace is healthy, so its incidents are over, whoever ended them."""
        with self._database.transaction() as db:
            ended = db.execute(
                """UPDATE incidents SET outcome = 'healthy', updated_at = now()
                   WHERE cluster = %s AND namespace = %s AND outcome IN ('escalated', 'improved')
                   AND id NOT IN (SELECT incident FROM runs WHERE by_hand AND incident IS NOT NULL) RETURNING id""",
                [cluster, namespace],
            )
            for row in ended.fetchall():
                announce(db, row["id"], row["id"], Outcome.HEALTHY, "a later run found the namespace healthy")

    def get(self, incident: str) -> Incident | None:
        rows = self._database.rows("SELECT * FROM incidents WHERE id = %s", incident)
        return Incident.model_validate(rows[0]) if rows else None

    def recent(self, limit: int) -> list[Incident]:
        """Real ones only: a benchmark would push them all off the list."""
        rows = self._database.rows(
            "SELECT * FROM incidents WHERE drill IS NULL ORDER BY updated_at DESC LIMIT %s", limit
        )
        return [Incident.model_validate(row) for row in rows]


def _reopen(db: Connection, run: Run, key: str, drill: str | None) -> str | None:
    recent = db.execute(
        """SELECT id, outcome FROM incidents WHERE cluster = %s AND namespace = %s AND key = %s
           AND drill IS NOT DISTINCT FROM %s AND updated_at > now() - %s * interval '1 second'
           ORDER BY updated_at DESC LIMIT 1 FOR UPDATE""",
        [run.cluster, run.namespace, key, drill, COOLDOWN],
    ).fetchone()
    if recent is None:
        return None
    returned = recent["outcome"] in (Outcome.RESOLVED, Outcome.HEALTHY)
    db.execute(
        "UPDATE incidents SET outcome = %s, episode = episode + %s, updated_at = now() WHERE id = %s",
        [Outcome.UNHEALTHY, int(returned), recent["id"]],
    )
    if returned:
        detail = "the fix did not hold" if recent["outcome"] == Outcome.RESOLVED else "the symptoms returned"
        announce(db, recent["id"], recent["id"], "reopened", detail)
    return str(recent["id"])


def _open(db: Connection, run: Run, key: str, drill: str | None) -> str:
    incident = new_id("inc")
    db.execute(
        "INSERT INTO incidents (id, cluster, namespace, key, outcome, drill) VALUES (%s, %s, %s, %s, %s, %s)",
        [incident, run.cluster, run.namespace, key, Outcome.UNHEALTHY, drill],
    )
    announce(db, incident, incident, "opened", key)
    return incident
