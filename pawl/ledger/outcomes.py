"""What each action did to its target, and the circuit breakers and track records that are counted from that."""

from datetime import datetime
from enum import StrEnum

from pawl.domain.objects import Value
from pawl.domain.plans import DryRun
from pawl.domain.redaction import redact_text
from pawl.domain.reports import TransactionResult
from pawl.domain.risk import RiskClass
from pawl.domain.states import State, Verdict
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Connection, Store, new_id, transactional
from pawl.ledger.drills import STILL_OPEN


class AttemptEffect(StrEnum):
    """What an action did to its target, as breakers and autonomy count it."""

    UNJUDGED = "unjudged"
    VOID = "void"
    """It was never applied, or was not expected to help. It counts neither way."""
    HELPED = "helped"
    FAILED = "failed"
    HARMED = "harmed"
    LAPSED = "lapsed"
    """It helped, and then the symptom returned or the change was taken back."""

    @classmethod
    def of(cls, result: TransactionResult) -> "AttemptEffect":
        if result.verdict is Verdict.REGRESSED or result.state in (State.UNDONE_DEGRADED, State.UNDO_FAILED):
            return cls.HARMED
        if result.state is State.NOT_APPLIED or result.verdict is Verdict.HARMLESS:
            return cls.VOID
        if result.state is State.COMMITTED:
            return cls.HELPED
        if result.helped:
            return cls.LAPSED
        return cls.UNJUDGED if result.deserves_retry else cls.FAILED


FAILURES = [AttemptEffect.FAILED, AttemptEffect.HARMED, AttemptEffect.LAPSED]
EVERY_ACTION = "*"
"""In the table `trust`, the row that says from when a namespace's routine changes count. It never holds a grant."""


def begin_attempts(db: Connection, transaction: str, proposal: str, change: DryRun, diagnosis: str | None) -> None:
    """Records an attempt for each action of a transaction that is opening.

    A fork's attempts count under its root incident, so that breakers and case memory see one incident.
    """
    risk = change.risk.level if change.risk else RiskClass.ROUTINE
    for call in change.plan.calls:
        db.execute(
            """INSERT INTO attempts
                   (transaction, action, target, risk, cluster, namespace, drill, incident, episode, earns, diagnosis)
               SELECT %s, %s, %s, %s, i.cluster, i.namespace, coalesce(i.drill, ''), coalesce(i.root, i.id), p.episode,
                      i.drill IS NULL AND NOT i.beside_drill AND NOT r.by_hand AND i.root IS NULL, %s
               FROM proposals p JOIN incidents i ON i.id = p.incident JOIN runs r ON r.id = p.run WHERE p.id = %s
               ON CONFLICT DO NOTHING""",
            [transaction, call.action, str(call.target), risk, diagnosis, proposal],
        )


def settle_attempts(db: Connection, transaction: str, result: TransactionResult) -> None:
    """Updates attempts, calibration, case memory and autonomy from a transaction's result.

    It runs in the database transaction that stores the result, so that no crash can lose a regression.
    """
    effect = AttemptEffect.of(result)
    db.execute("UPDATE attempts SET effect = %s WHERE transaction = %s", [effect, transaction])
    if result.verdict not in (None, Verdict.INCONCLUSIVE):
        db.execute(
            """UPDATE calibration SET measured = %s WHERE measured IS NULL
               AND id IN (SELECT diagnosis FROM attempts WHERE transaction = %s)""",
            [effect in (AttemptEffect.HELPED, AttemptEffect.LAPSED), transaction],
        )
    if effect is AttemptEffect.HELPED:
        db.execute(
            """INSERT INTO resolutions (transaction, incident, episode)
               SELECT DISTINCT transaction, incident, episode FROM attempts JOIN occurrences USING (incident, episode)
               WHERE transaction = %s AND teaches ON CONFLICT DO NOTHING""",
            [transaction],
        )
    else:
        db.execute("UPDATE resolutions SET held = false WHERE transaction = %s", [transaction])
    if effect is AttemptEffect.HARMED:
        _forfeit_autonomy(db, transaction)


def lapse_attempts(db: Connection, incident: str) -> None:
    """Marks an incident's kept changes as not having held, because its symptoms have returned."""
    db.execute(
        "UPDATE attempts SET effect = %s WHERE incident = %s AND effect = %s",
        [AttemptEffect.LAPSED, incident, AttemptEffect.HELPED],
    )
    db.execute("UPDATE resolutions SET held = false WHERE incident = %s", [incident])


_RESET_TRACK_RECORD = """INSERT INTO trust VALUES (%s, %s, %s, NULL, clock_timestamp())
    ON CONFLICT (cluster, namespace, action) DO UPDATE SET granted_by = NULL, counts_from = excluded.counts_from"""


def _forfeit_autonomy(db: Connection, transaction: str) -> None:
    """Takes away each action's grant and record, and for a routine change the record that all actions share."""
    actions = (
        "SELECT DISTINCT cluster, namespace, action, risk, incident FROM attempts WHERE transaction = %s AND earns"
    )
    for row in db.execute(actions, [transaction]).fetchall():
        is_shared = row["risk"] == RiskClass.ROUTINE
        for action in (row["action"], *([EVERY_ACTION] if is_shared else [])):
            db.execute(_RESET_TRACK_RECORD, [row["cluster"], row["namespace"], action])
        detail = f"{row['action']} did harm in {row['namespace']}, so it needs approval there until it earns auto anew"
        detail += ", as does every action without a grant" if is_shared else ""
        announce(db, row["incident"], transaction, EventKind.AUTONOMY_FORFEITED, detail)


MAX_HISTORY = 2_000
_IN_SCOPE = "cluster = %s AND namespace = %s AND target = %s AND drill = %s"


class BreakerScope(Value):
    """The target that one breaker guards. Each drill has breakers of its own."""

    cluster: str
    namespace: str
    target: str
    drill: str = ""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.cluster, self.namespace, self.target, self.drill


class EpisodeSummary(Value):
    """A summary of all attempts on a target in one episode of an incident."""

    incident: str
    episode: int
    at: datetime
    actions: list[str]
    helped: bool
    failed: bool
    within_the_hour: bool


class Breaker(BreakerScope):
    """A circuit breaker that has opened. Pawl leaves its target alone until a person resets it."""

    id: str
    reason: str
    opened_at: datetime
    reset_at: datetime | None
    reset_by: str | None

    def __str__(self) -> str:
        return f"the breaker on {self.target} is open: {self.reason}. `pawl breakers reset {self.id}` closes it"


class Breakers(Store):
    def get(self, breaker: str) -> Breaker | None:
        return next(iter(self._where("id = %s", breaker)), None)

    def open_on(self, scope: BreakerScope) -> Breaker | None:
        return next(iter(self._where(f"reset_at IS NULL AND {_IN_SCOPE}", *scope.key)), None)

    def all_open(self) -> list[Breaker]:
        return self._where(f"reset_at IS NULL AND (drill = '' OR drill IN ({STILL_OPEN}))")

    def openings(self, scope: BreakerScope) -> list[Breaker]:
        return self._where(_IN_SCOPE, *scope.key)

    def episodes(self, scope: BreakerScope) -> list[EpisodeSummary]:
        """The episodes that changed the target since its breaker was last reset, newest first."""
        return self._database.load(
            EpisodeSummary,
            f"""SELECT incident, episode, max(at) AS at, array_agg(DISTINCT action) AS actions,
                       bool_or(effect = 'helped') AS helped,
                       bool_or(effect = ANY(%s)) AND NOT bool_or(effect = 'helped') AS failed,
                       max(at) > now() - interval '1 hour' AS within_the_hour
                FROM (SELECT * FROM attempts WHERE {_IN_SCOPE} AND effect <> 'void'
                      AND at > (SELECT coalesce(max(reset_at), '-infinity') FROM breakers WHERE {_IN_SCOPE})
                      ORDER BY at DESC LIMIT %s) recent
                GROUP BY incident, episode ORDER BY max(at) DESC""",
            *(FAILURES, *scope.key, *scope.key, MAX_HISTORY),
        )

    @transactional
    def trip(self, db: Connection, scope: BreakerScope, incident: str, reason: str) -> None:
        breaker = new_id("brk")
        query = "INSERT INTO breakers VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING"
        if db.execute(query, [breaker, *scope.key, reason]).rowcount:
            announce(db, incident, breaker, EventKind.BREAKER_OPENED, f"{scope.target}: {reason}")

    @transactional
    def reset(self, db: Connection, breaker: Breaker, actor: str, reason: str) -> None:
        query = "UPDATE breakers SET reset_at = clock_timestamp(), reset_by = %s WHERE id = %s AND reset_at IS NULL"
        if db.execute(query, [redact_text(actor), breaker.id]).rowcount:
            detail = ": ".join(filter(None, [f"{breaker.target} in {breaker.namespace}", reason]))
            announce(db, None, breaker.id, EventKind.BREAKER_RESET, detail, actor, breaker.cluster)

    def _where(self, condition: str, *params: object) -> list[Breaker]:
        return self._database.load(Breaker, f"SELECT * FROM breakers WHERE {condition} ORDER BY opened_at", *params)


class AutonomyScope(Value):
    """One action in one namespace of one cluster. Autonomy is configured, granted and revoked for each."""

    cluster: str
    namespace: str
    action: str

    @property
    def key(self) -> tuple[str, str, str]:
        return self.cluster, self.namespace, self.action


class TrackRecord(AutonomyScope):
    """An action's track record. It counts the namespace's routine changes since `counts_from`, by any action."""

    granted_by: str | None = None
    counts_from: datetime | None = None
    """The time of the last regression or revocation. Earlier incidents do not count."""
    incidents: int
    successes: int
    forecasts: list[tuple[float, bool]]


class TrackRecords(Store):
    """The track records, and the autonomy that operators have granted outright."""

    def scopes(self) -> list[AutonomyScope]:
        return self._database.load(
            AutonomyScope,
            """SELECT cluster, namespace, action FROM attempts WHERE earns AND risk = %s
               UNION SELECT cluster, namespace, action FROM trust WHERE action <> %s
               ORDER BY namespace, action, cluster""",
            *(RiskClass.ROUTINE, EVERY_ACTION),
        )

    def record_of(self, scope: AutonomyScope, limit: int) -> TrackRecord:
        """The track record over the latest real incidents. One in which a change failed even once is no success."""
        place = scope.cluster, scope.namespace
        query = "SELECT * FROM trust WHERE cluster = %s AND namespace = %s AND action IN (%s, %s)"
        stored = {row["action"]: row for row in self._database.rows(query, *scope.key, EVERY_ACTION)}
        counts_from = max(filter(None, (row["counts_from"] for row in stored.values())), default=None)
        incidents = self._database.rows(
            """SELECT incident, bool_and(effect = 'helped') AS success
               FROM (SELECT * FROM attempts WHERE cluster = %s AND namespace = %s AND risk = %s AND earns
                     AND (effect = 'helped' OR effect = ANY(%s)) AND at > coalesce(%s::timestamptz, '-infinity')
                     ORDER BY at DESC LIMIT %s) recent
               GROUP BY incident ORDER BY max(at) DESC LIMIT %s""",
            *(*place, RiskClass.ROUTINE, FAILURES, counts_from, 20 * limit, limit),
        )
        forecasts = self._database.rows(
            """SELECT confidence, coalesce(correct, measured) AS right FROM forecasts
               WHERE incident = ANY(%s) AND confidence IS NOT NULL AND coalesce(correct, measured) IS NOT NULL""",
            [row["incident"] for row in incidents],
        )
        return TrackRecord(
            **dict(scope),
            granted_by=stored.get(scope.action, {}).get("granted_by"),
            counts_from=counts_from,
            incidents=len(incidents),
            successes=sum(row["success"] for row in incidents),
            forecasts=[(row["confidence"], row["right"]) for row in forecasts],
        )

    @transactional
    def grant(self, db: Connection, scope: AutonomyScope, actor: str, reason: str) -> None:
        db.execute(
            """INSERT INTO trust VALUES (%s, %s, %s, %s, NULL)
               ON CONFLICT (cluster, namespace, action) DO UPDATE SET granted_by = excluded.granted_by""",
            [*scope.key, redact_text(actor)],
        )
        detail = f"{scope.action}: {reason}"
        announce(db, None, f"namespace/{scope.namespace}", EventKind.AUTONOMY_GRANTED, detail, actor, scope.cluster)

    @transactional
    def revoke(self, db: Connection, scope: AutonomyScope, actor: str, reason: str) -> None:
        """Removes autonomy, whether it was earned or granted."""
        db.execute(_RESET_TRACK_RECORD, scope.key)
        detail = ": ".join(filter(None, [scope.action, reason]))
        announce(db, None, f"namespace/{scope.namespace}", EventKind.AUTONOMY_REVOKED, detail, actor, scope.cluster)
