"""Targets that Pawl leaves alone until a person says otherwise, and the incidents that led there."""

from datetime import datetime

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.ledger.attempts import FAILURES
from pawl.ledger.audit import EventKind, announce
from pawl.ledger.database import Database, durable, new_id
from pawl.ledger.drills import STILL_OPEN

MAX_HISTORY = 2_000
_OF_CIRCUIT = "cluster = %s AND namespace = %s AND target = %s AND drill = %s"


class Circuit(Value):
    """The target that one breaker guards. Each drill has breakers of its own."""

    cluster: str
    namespace: str
    target: str
    drill: str = ""

    @property
    def key(self) -> tuple[str, str, str, str]:
        return self.cluster, self.namespace, self.target, self.drill


class Visit(Value):
    """A summary of all attempts on a target in one episode of an incident."""

    incident: str
    episode: int
    at: datetime
    actions: list[str]
    helped: bool
    failed: bool
    within_the_hour: bool


class Breaker(Circuit):
    """A circuit breaker that has opened. Pawl leaves its target alone until a person resets it."""

    id: str
    reason: str
    opened_at: datetime
    reset_at: datetime | None
    reset_by: str | None

    def __str__(self) -> str:
        return f"the breaker on {self.target} is open: {self.reason}. `pawl breakers reset {self.id}` closes it"


class Breakers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, breaker: str) -> Breaker | None:
        return next(iter(self._where("id = %s", breaker)), None)

    def open_on(self, circuit: Circuit) -> Breaker | None:
        return next(iter(self._where(f"reset_at IS NULL AND {_OF_CIRCUIT}", *circuit.key)), None)

    def all_open(self) -> list[Breaker]:
        return self._where(f"reset_at IS NULL AND (drill = '' OR drill IN ({STILL_OPEN}))")

    def openings(self, circuit: Circuit) -> list[Breaker]:
        return self._where(_OF_CIRCUIT, *circuit.key)

    def visits(self, circuit: Circuit) -> list[Visit]:
        """The episodes that changed the target since its breaker was last reset, newest first."""
        rows = self._database.rows(
            f"""SELECT incident, episode, max(at) AS at, array_agg(DISTINCT action) AS actions,
                       bool_or(effect = 'helped') AS helped,
                       bool_or(effect = ANY(%s)) AND NOT bool_or(effect = 'helped') AS failed,
                       max(at) > now() - interval '1 hour' AS within_the_hour
                FROM (SELECT * FROM attempts WHERE {_OF_CIRCUIT} AND effect <> 'void'
                      AND at > (SELECT coalesce(max(reset_at), '-infinity') FROM breakers WHERE {_OF_CIRCUIT})
                      ORDER BY at DESC LIMIT %s) recent
                GROUP BY incident, episode ORDER BY max(at) DESC""",
            *(FAILURES, *circuit.key, *circuit.key, MAX_HISTORY),
        )
        return [Visit.model_validate(row) for row in rows]

    @durable
    def trip(self, circuit: Circuit, incident: str, reason: str) -> None:
        breaker = new_id("brk")
        with self._database.transaction() as db:
            query = "INSERT INTO breakers VALUES (%s, %s, %s, %s, %s, %s) ON CONFLICT DO NOTHING"
            if db.execute(query, [breaker, *circuit.key, reason]).rowcount:
                announce(db, incident, breaker, EventKind.BREAKER_OPENED, f"{circuit.target}: {reason}")

    @durable
    def reset(self, breaker: Breaker, actor: str, reason: str) -> None:
        with self._database.transaction() as db:
            query = "UPDATE breakers SET reset_at = clock_timestamp(), reset_by = %s WHERE id = %s AND reset_at IS NULL"
            if db.execute(query, [redact_text(actor), breaker.id]).rowcount:
                detail = ": ".join(filter(None, [f"{breaker.target} in {breaker.namespace}", reason]))
                announce(db, None, breaker.id, EventKind.BREAKER_RESET, detail, actor, breaker.cluster)

    def _where(self, condition: str, *params: object) -> list[Breaker]:
        rows = self._database.rows(f"SELECT * FROM breakers WHERE {condition} ORDER BY opened_at", *params)
        return [Breaker.model_validate(row) for row in rows]
