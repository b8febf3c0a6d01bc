"""Incidents, and the runs of the graph that work on them."""

from datetime import datetime

from pawl.domain.episodes import Diagnosis, Ending
from pawl.domain.git import Stage
from pawl.domain.impact import Impact
from pawl.domain.objects import Value
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.ledger import outcomes
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Connection, Store, document, lock_until_commit, new_id, transactional
from pawl.ledger.drills import STILL_OPEN, open_drill
from pawl.ledger.episodes import add_entries, episodes_of
from pawl.ledger.outbox import end_escalation
from pawl.ledger.queue import Job, enqueue

COOLDOWN = 600
"""Seconds within which a returning problem reopens its incident instead of opening a new one."""
ENDINGS = (Outcome.HEALTHY, Outcome.RESOLVED, Outcome.UNKNOWN)
LIVE = "outcome NOT IN ('healthy', 'resolved', 'unknown')"
_NOT_BY_HAND = "NOT EXISTS (SELECT 1 FROM runs WHERE incident = incidents.id AND by_hand)"
NOT_AN_ENDED_DRILL = f"(drill IS NULL OR drill IN ({STILL_OPEN}))"
WATCHED = f"{LIVE} AND {_NOT_BY_HAND} AND {NOT_AN_ENDED_DRILL}"
NOT_DORMANT = "NOT EXISTS (SELECT 1 FROM branches WHERE branches.id = incidents.id AND started_at IS NULL)"
"""Leaves out the branches that have not been started."""
AWAITS_AN_APPROVER = f"""started_at IS NULL AND authorised_by IS NULL AND discarded_by IS NULL AND EXISTS (
    SELECT 1 FROM incidents WHERE id = (SELECT root FROM incidents own WHERE own.id = branches.id) AND {WATCHED})"""
"""A branch that a viewer made of an incident that is not over. Only an approver can authorise or run it."""
_STILL_RUNNING = "EXISTS (SELECT 1 FROM runs WHERE incident = incidents.id AND ended_at IS NULL)"
_RECENT = """cluster = %s AND namespace = %s AND key = %s AND root IS NULL AND drill IS NOT DISTINCT FROM %s
    AND greatest(updated_at, seen_at) > now() - %s * interval '1 second' ORDER BY updated_at DESC LIMIT 1"""
_WAITING_STAGES = ", ".join(f"'{stage}'" for stage in Stage if stage.waits)
UNJUDGED_PULL_REQUESTS = f"""pull_requests JOIN proposals p ON p.id = proposal
    WHERE due_at IS NOT NULL AND p.transaction IS NULL AND status ->> 'stage' IN ({_WAITING_STAGES})"""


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
    impact: Impact | None = None
    """None until the present episode's symptoms have been measured."""

    @property
    def is_over(self) -> bool:
        return self.outcome in ENDINGS

    @property
    def family(self) -> str:
        """The id of the root incident of its tree of forks."""
        return self.root or self.id

    @property
    def namespaces_at_fault(self) -> set[str]:
        """Where the causes in its latest report lie."""
        return {cause.namespace for cause in self.report.causes if cause.namespace} if self.report else set()

    def overtaken(self, outcome: Outcome, reason: str) -> Report:
        """A copy of the incident's report, with an outcome that was decided outside any run."""
        report = self.report or Report(incident=self.id, namespace=self.namespace, outcome=outcome)
        return report.overtaken(outcome, reason)

    def escalated(self, reason: str) -> Report:
        return self.overtaken(Outcome.ESCALATED, reason)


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
        store_outcome(db, Incident.model_validate(row).escalated(reason))


class Incidents(Store):
    def start(self, run: Run) -> None:
        self._database.rows(
            """INSERT INTO runs (id, cluster, namespace, by_hand, config_path, context, unattended, drill)
               VALUES (%s, %s, %s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING""",
            *(run.id, run.cluster, run.namespace, run.by_hand, run.config_path, run.context, run.unattended, run.drill),
        )

    def run(self, run: str) -> Run:
        return self._database.load(Run, "SELECT * FROM runs WHERE id = %s", run)[0]

    def runs_of(self, incident: str) -> list[Run]:
        return self._database.load(Run, "SELECT * FROM runs WHERE incident = %s ORDER BY started_at", incident)

    def unfinished(self, cluster: str, namespace: str | None = None) -> list[Run]:
        here = "cluster = %s AND namespace = coalesce(%s, namespace)"
        query = f"SELECT * FROM runs WHERE {here} AND ended_at IS NULL ORDER BY started_at"
        return self._database.load(Run, query, cluster, namespace)

    def end(self, run: str) -> None:
        self._database.rows("UPDATE runs SET ended_at = now() WHERE id = %s AND ended_at IS NULL", run)

    def discard(self, run: str) -> None:
        """Forgets a run that found nothing."""
        self._database.rows("DELETE FROM runs WHERE id = %s AND incident IS NULL", run)

    @transactional
    def join(self, db: Connection, run: str, key: str) -> Incident:
        """Attaches the run to a recent incident with this key, or else to a new one, and returns the incident.

        An action that a person chose always gets a new incident.
        """
        mine = Run.model_validate(db.execute("SELECT * FROM runs WHERE id = %s FOR UPDATE", [run]).fetchone())
        lock_until_commit(db, f"{mine.cluster}/{mine.namespace}")
        registered = open_drill(db, mine.cluster, mine.namespace)
        drill = mine.drill if mine.unattended else registered
        beside_drill = bool(registered and not drill)
        known = mine.incident or (None if mine.by_hand else _reopen(db, mine, key, drill, beside_drill))
        incident = known or _open(db, mine, key, drill, beside_drill)
        db.execute("UPDATE runs SET incident = %s WHERE id = %s", [incident, run])
        return Incident.model_validate(db.execute("SELECT * FROM incidents WHERE id = %s", [incident]).fetchone())

    @transactional
    def conclude(self, db: Connection, report: Report) -> None:
        db.execute("SELECT 1 FROM incidents WHERE id = %s FOR UPDATE", [report.incident])
        answered = "SELECT 1 FROM proposals WHERE id = %s AND state <> 'pending'"
        # Whoever answered its proposal meanwhile has already set the incident's outcome.
        if not db.execute(answered, [report.proposal]).rowcount:
            store_outcome(db, report)

    @transactional
    def request_review(self, db: Connection, incident: str, review: Job) -> None:
        """Hands an incident to Pawl, which ends its escalation. A repeat of the request is audited once."""
        last = db.execute("SELECT event FROM audit WHERE incident = %s ORDER BY id DESC LIMIT 1", [incident])
        was_asked = last.fetchone() == {"event": EventKind.LOOK_ASKED_FOR}
        if enqueue(db, review) or not was_asked:
            end_escalation(db, incident, "Pawl looks again, and calls again if it has to", review.actor)
            announce(db, incident, incident, EventKind.LOOK_ASKED_FOR, actor=review.actor)

    def end_as_healthy(self, cluster: str, namespace: str, except_family: str | None = None) -> None:
        """Ends a namespace's live incidents as healthy, whoever or whatever fixed them."""
        for incident in self.live(cluster, namespace):
            if incident.family != except_family:
                self.end_as_healthy_if_idle(incident.id, "a later run found the namespace healthy")

    @transactional
    def end_as_healthy_if_idle(self, db: Connection, incident: str, reason: str) -> None:
        """Ends an incident as healthy, unless it has an unfinished run, or a pull request that is yet to be judged."""
        ended = f"UPDATE incidents SET outcome = 'healthy', updated_at = now() WHERE id = %s AND {LIVE}"
        waits = f"EXISTS (SELECT 1 FROM {UNJUDGED_PULL_REQUESTS} AND p.incident = incidents.id)"
        if db.execute(f"{ended} AND NOT {_STILL_RUNNING} AND NOT {waits}", [incident]).rowcount:
            _note_new_outcome(db, incident, Outcome.HEALTHY, reason)

    def keep_alive(self, incident: str) -> None:
        """Notes that its symptoms are still there, so that it stays the same incident past the cooldown."""
        self._database.rows("UPDATE incidents SET seen_at = now() WHERE id = %s", incident)

    def live(self, cluster: str, namespace: str | None = None) -> list[Incident]:
        """Incidents that have not ended, leaving out actions that a person chose and drills that are over."""
        here = "cluster = %s AND namespace = coalesce(%s, namespace)"
        return self._where(f"{here} AND {WATCHED} ORDER BY opened_at", cluster, namespace)

    def continued_by(self, run: Run, key: str) -> str | None:
        """The incident whose present episode the run would join."""
        recent = self._where(_RECENT, run.cluster, run.namespace, key, run.drill, COOLDOWN)
        return next((each.id for each in recent if each.outcome not in (Outcome.RESOLVED, Outcome.HEALTHY)), None)

    def live_roots(self, cluster: str, namespace: str, drill: str | None) -> list[Incident]:
        """The live incidents of a drill, or without one the real ones. Branches are left out."""
        return [each for each in self.live(cluster, namespace) if each.root is None and each.drill == drill]

    def in_progress(self, cluster: str, namespace: str) -> set[str]:
        """The incidents with an unfinished run: their own, or that of a branch of this episode that is not paused."""
        rows = self._database.rows(
            """SELECT root.id FROM runs r JOIN incidents i ON i.id = r.incident
               JOIN incidents root ON root.id = coalesce(i.root, i.id) AND root.episode = i.episode
               WHERE r.cluster = %s AND r.namespace = %s AND ended_at IS NULL
               AND (i.root IS NULL OR NOT EXISTS (SELECT 1 FROM pauses WHERE run = r.id AND until > now()))""",
            *(cluster, namespace),
        )
        return {row["id"] for row in rows}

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
        return self._database.load(Incident, f"SELECT * FROM incidents WHERE {condition}", *params)


def store_outcome(db: Connection, report: Report) -> None:
    """Stores a report as the incident's latest.

    Its new causes are added to the episode's record, and it is stored with all the causes of that record.
    """
    incident = str(report.incident)
    [before] = db.execute("SELECT outcome FROM incidents WHERE id = %s FOR UPDATE", [incident]).fetchall()
    known = [finding for each in episodes_of(db, incident)[-1].diagnoses for finding in each.findings]
    if any(finding not in known for finding in Diagnosis(causes=report.causes).findings):
        add_entries(db, incident, Diagnosis(causes=report.causes))
    stored = report.model_copy(update={"causes": episodes_of(db, incident)[-1].causes(report.proven), "blocked_by": ""})
    db.execute(
        "UPDATE incidents SET outcome = %s, report = %s, covered = %s, updated_at = now() WHERE id = %s",
        [report.outcome, document(stored), report.covered, incident],
    )
    if before["outcome"] != report.outcome:
        _note_new_outcome(db, incident, report.outcome, report.reason)


_KEPT_BY_A_BRANCH = """
    SELECT t.incident FROM incidents i JOIN incidents branch ON (branch.root, branch.episode) = (i.id, i.episode)
    JOIN transactions t ON t.incident = branch.id WHERE i.id = %s AND t.state = 'committed' ORDER BY closed_at DESC
"""


def _note_new_outcome(db: Connection, incident: str, outcome: Outcome, reason: str) -> None:
    if outcome is Outcome.HEALTHY and (repair := db.execute(_KEPT_BY_A_BRANCH, [incident]).fetchone()):
        reason = f"the repair of its branch {repair['incident']} was measured and kept"
    if outcome in (*ENDINGS, Outcome.AWAITING_APPROVAL):
        end_escalation(db, incident, reason)
    if outcome in ENDINGS:
        [row] = db.execute("SELECT impact FROM incidents WHERE id = %s", [incident]).fetchall()
        add_entries(db, incident, Ending(outcome=outcome, reason=reason, impact=row["impact"]))
    announce(db, incident, incident, outcome, reason)


def _reopen(db: Connection, run: Run, key: str, drill: str | None, beside_drill: bool) -> str | None:
    recent = db.execute(
        f"SELECT id, outcome FROM incidents WHERE {_RECENT} FOR UPDATE",
        [run.cluster, run.namespace, key, drill, COOLDOWN],
    ).fetchone()
    if recent is None:
        return None
    returned = recent["outcome"] in (Outcome.RESOLVED, Outcome.HEALTHY)
    if returned and beside_drill:
        return None  # The drill may have brought the symptoms back, which must not count against the fix.
    db.execute("UPDATE incidents SET outcome = %s, updated_at = now() WHERE id = %s", [Outcome.UNHEALTHY, recent["id"]])
    if returned:
        afresh = "UPDATE incidents SET episode = episode + 1, report = NULL, impact = NULL WHERE id = %s"
        db.execute(afresh, [recent["id"]])
        outcomes.lapse_attempts(db, recent["id"])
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
