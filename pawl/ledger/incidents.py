"""Incidents, and the runs of the graph that work on them."""

from datetime import datetime

from pawl.domain.objects import Value
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.ledger import attempts
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.calls import ESCALATION, end_calls
from pawl.ledger.database import Connection, Database, document, durable, new_id
from pawl.ledger.drills import STILL_OPEN, open_drill

COOLDOWN = 600
"""Seconds within which a returning problem reopens its incident instead of opening a new one."""
LIVE = "outcome NOT IN ('healthy', 'resolved', 'unknown')"
_NOT_BY_HAND = "NOT EXISTS (SELECT 1 FROM runs WHERE incident = incidents.id AND by_hand)"
NOT_DORMANT = "NOT EXISTS (SELECT 1 FROM branches WHERE branches.id = incidents.id AND started_at IS NULL)"
_STILL_RUNNING = "EXISTS (SELECT 1 FROM runs WHERE incident = incidents.id AND ended_at IS NULL)"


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
    parent: str | None = None
    """Set on a branch: the incident that it was forked from."""
    root: str | None = None

    @property
    def family(self) -> str:
        """The id of the root incident of its tree of forks."""
        return self.root or self.id

    def escalated(self, reason: str) -> Report:
        """Its report with the outcome changed to escalated, for an escalation from outside any run."""
        report = self.report or Report(incident=self.id, namespace=self.namespace, outcome=Outcome.ESCALATED)
        return report.overtaken(Outcome.ESCALATED, reason)


class Run(Value):
    """One run of the graph. Its id is the thread id of its checkpoints."""

    id: str
    cluster: str
    namespace: str
    by_hand: bool = False
    config_path: str | None = None
    context: str | None = None
    incident: str | None = None
    unattended: bool = False
    """The service started it, because of an alert or the watcher."""
    drill: str | None = None


def retract_repair(db: Connection, incident: str, reason: str) -> None:
    """Changes a repaired incident to escalated, because the change that was kept for it is being undone."""
    repaired = "SELECT * FROM incidents WHERE id = %s AND outcome = ANY(%s) FOR UPDATE"
    if row := db.execute(repaired, [incident, [Outcome.RESOLVED, Outcome.IMPROVED]]).fetchone():
        _store_outcome(db, Incident.model_validate(row).escalated(reason))
        announce(db, incident, incident, Outcome.ESCALATED, reason)


class Incidents:
    def __init__(self, database: Database) -> None:
        self._database = database

    def start(self, run: Run) -> None:
        self._database.rows(
            """INSERT INTO runs (id, cluster, namespace, by_hand, config_path, context, unattended, drill)
               VALUES (%s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING""",
            *(run.id, run.cluster, run.namespace, run.by_hand, run.config_path, run.context, run.unattended, run.drill),
        )

    def run(self, run: str) -> Run:
        return Run.model_validate(self._database.rows("SELECT * FROM runs WHERE id = %s", run)[0])

    def runs_of(self, incident: str) -> list[Run]:
        rows = self._database.rows("SELECT * FROM runs WHERE incident = %s ORDER BY started_at", incident)
        return [Run.model_validate(row) for row in rows]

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
        """Attaches the run to a recent incident with this key, or else to a new one, and returns the incident.

        An action that a person chose always gets a new incident.
        """
        with self._database.transaction() as db:
            mine = Run.model_validate(db.execute("SELECT * FROM runs WHERE id = %s FOR UPDATE", [run]).fetchone())
            db.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"pawl/{mine.cluster}/{mine.namespace}"])
            registered = open_drill(db, mine.cluster, mine.namespace)
            drill = mine.drill if mine.unattended else registered
            beside_drill = bool(registered and not drill)
            known = mine.incident or (None if mine.by_hand else _reopen(db, mine, key, drill, beside_drill))
            incident = known or _open(db, mine, key, drill, beside_drill)
            db.execute("UPDATE runs SET incident = %s WHERE id = %s", [incident, run])
            return Incident.model_validate(db.execute("SELECT * FROM incidents WHERE id = %s", [incident]).fetchone())

    @durable
    def conclude(self, report: Report) -> None:
        with self._database.transaction() as db:
            before = db.execute("SELECT outcome FROM incidents WHERE id = %s FOR UPDATE", [report.incident]).fetchall()
            answered = "SELECT 1 FROM proposals WHERE id = %s AND state <> 'pending'"
            if db.execute(answered, [report.proposal]).rowcount:
                return  # Whoever answered it meanwhile has said how the incident stands.
            if report.outcome is not Outcome.ESCALATED and report.outcome is not Outcome.IMPROVED:
                end_calls(db, "incident = %s AND state = %s", report.incident, ESCALATION)
            _store_outcome(db, report)
            if before[0]["outcome"] != report.outcome:
                announce(db, report.incident, str(report.incident), report.outcome, report.reason)

    def pass_over(self, cluster: str, namespace: str, but_for_family: str | None = None) -> None:
        """Ends a namespace's live incidents as healthy, whoever or whatever fixed them."""
        for incident in self.live(cluster, namespace):
            if incident.family != but_for_family:
                self.end_untouched(incident.id, "a later run found the namespace healthy")

    @durable
    def end_untouched(self, incident: str, reason: str) -> None:
        """Ends an incident as healthy, unless it has an unfinished run."""
        with self._database.transaction() as db:
            ended = f"UPDATE incidents SET outcome = 'healthy', updated_at = now() WHERE id = %s AND {LIVE}"
            if db.execute(f"{ended} AND NOT {_STILL_RUNNING}", [incident]).rowcount:
                end_calls(db, "incident = %s AND state = %s", incident, ESCALATION)
                announce(db, incident, incident, Outcome.HEALTHY, reason)

    def keep_alive(self, incident: str) -> None:
        """Notes that its symptoms are still there, so that it stays the same incident past the cooldown."""
        self._database.rows("UPDATE incidents SET seen_at = now() WHERE id = %s", incident)

    def live(self, cluster: str, namespace: str | None = None) -> list[Incident]:
        """Incidents that have not ended, leaving out actions that a person chose and drills that are over."""
        return self._where(
            f"""cluster = %s AND namespace = coalesce(%s, namespace) AND {LIVE}
                AND {_NOT_BY_HAND} AND (drill IS NULL OR drill IN ({STILL_OPEN})) ORDER BY opened_at""",
            *(cluster, namespace),
        )

    def overlapping(self, cluster: str, namespace: str, drill: str | None, since: datetime) -> list[Incident]:
        """The live incidents, followed by those that ended within the cooldown and after `since`."""
        return self._where(
            f"""cluster = %s AND namespace = %s AND drill IS NOT DISTINCT FROM %s
                AND root IS NULL AND {_NOT_BY_HAND}
                AND ({LIVE} OR updated_at > greatest(%s, now() - %s * interval '1 second'))
                ORDER BY {LIVE} DESC, updated_at DESC""",
            *(cluster, namespace, drill, since, COOLDOWN),
        )

    def page(self, limit: int, before: str | None, namespace: str | None, outcome: str | None) -> list[Incident]:
        """One page of incidents, newest first, drills included."""
        return self._where(
            f"""namespace = coalesce(%s, namespace) AND outcome = coalesce(%s, outcome)
                AND (%s::text IS NULL OR (opened_at, id) < (SELECT opened_at, id FROM incidents WHERE id = %s))
                AND {NOT_DORMANT} ORDER BY opened_at DESC, id DESC LIMIT %s""",
            *(namespace, outcome, before, before, limit),
        )

    def get(self, incident: str) -> Incident | None:
        return next(iter(self._where("id = %s", incident)), None)

    def recent(self, limit: int) -> list[Incident]:
        """The latest real incidents. Drills are left out, or a benchmark would push all others off the list."""
        return self._where(f"drill IS NULL AND {NOT_DORMANT} ORDER BY updated_at DESC LIMIT %s", limit)

    def _where(self, condition: str, *params: object) -> list[Incident]:
        rows = self._database.rows(f"SELECT * FROM incidents WHERE {condition}", *params)
        return [Incident.model_validate(row) for row in rows]


def _store_outcome(db: Connection, report: Report) -> None:
    db.execute(
        "UPDATE incidents SET outcome = %s, report = %s, updated_at = now() WHERE id = %s",
        [report.outcome, document(report), report.incident],
    )


def _reopen(db: Connection, run: Run, key: str, drill: str | None, beside_drill: bool) -> str | None:
    recent = db.execute(
        """SELECT id, outcome FROM incidents WHERE cluster = %s AND namespace = %s AND key = %s AND root IS NULL
           AND drill IS NOT DISTINCT FROM %s AND greatest(updated_at, seen_at) > now() - %s * interval '1 second'
           ORDER BY updated_at DESC LIMIT 1 FOR UPDATE""",
        [run.cluster, run.namespace, key, drill, COOLDOWN],
    ).fetchone()
    if recent is None:
        return None
    returned = recent["outcome"] in (Outcome.RESOLVED, Outcome.HEALTHY)
    if returned and beside_drill:
        return None  # The drill may have brought the symptoms back, which must not count against the fix.
    db.execute(
        "UPDATE incidents SET outcome = %s, episode = episode + %s, updated_at = now() WHERE id = %s",
        [Outcome.UNHEALTHY, int(returned), recent["id"]],
    )
    if returned:
        attempts.lapse(db, recent["id"])
        detail = "the fix did not hold" if recent["outcome"] == Outcome.RESOLVED else "the symptoms returned"
        announce(db, recent["id"], recent["id"], EventKind.REOPENED, detail)
    return str(recent["id"])


def _open(db: Connection, run: Run, key: str, drill: str | None, beside_drill: bool) -> str:
    incident = new_id("inc")
    db.execute(
        """INSERT INTO incidents (id, cluster, namespace, key, outcome, drill, beside_drill)
           VALUES (%s, %s, %s, %s, %s, %s, %s)""",
        [incident, run.cluster, run.namespace, key, Outcome.UNHEALTHY, drill, beside_drill],
    )
    announce(db, incident, incident, EventKind.OPENED, key)
    return incident
