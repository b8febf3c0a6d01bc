"""The append-only audit trail: who did what, and when."""

from datetime import datetime
from enum import StrEnum

from pawl.domain.objects import Value
from pawl.domain.redaction import redact_text
from pawl.ledger.database import Connection, Store, transactional

PAWL = "pawl"


class EventKind(StrEnum):
    """What an audit event or a notice reports. The values are stored, and webhooks receive them.

    A change of state is recorded under the new `State`, `ProposalState` or `Outcome` instead, and a decision on a
    fork's effect as `effect` followed by the `EffectState`.
    """

    # Incidents
    OPENED = "opened"
    REOPENED = "reopened"
    IMPACT_CHANGED = "impact changed"
    LOOK_ASKED_FOR = "look asked for"
    UNDO_ASKED_FOR = "undo asked for"
    MARKED_RIGHT = "marked right"
    MARKED_WRONG = "marked wrong"

    # Proposals and transactions
    PROPOSED = "proposed"
    ASKED_FOR = "asked for"
    EXPIRING = "expiring"
    TRANSACTION_OPEN = "transaction open"

    # Gates
    IDEMPOTENCY_GATE_PASSED = "idempotency gate passed"
    IDEMPOTENCY_GATE_CLOSED = "idempotency gate closed"
    BREAKER_GATE_PASSED = "breaker gate passed"
    BREAKER_GATE_CLOSED = "breaker gate closed"
    PRECONDITION_GATE_PASSED = "precondition gate passed"
    PRECONDITION_GATE_CLOSED = "precondition gate closed"
    DRY_RUN_GATE_PASSED = "dry run gate passed"
    DRY_RUN_GATE_CLOSED = "dry run gate closed"

    # Pages
    NEEDS_A_PERSON = "needs a person"
    STILL_NEEDS_A_PERSON = "still needs a person"
    ACKNOWLEDGED = "acknowledged"
    CALL_ENDED = "call ended"
    PAGE_REFUSED = "page refused"

    # Halts, snoozes, breakers and autonomy
    WRITES_STOPPED = "writes stopped"
    STOP_REPEATED = "stop asked for again"
    WRITES_RESUMED = "writes resumed"
    STORM_OVER = "storm over"
    SNOOZED = "snoozed"
    SNOOZE_ENDED = "snooze ended"
    BREAKER_OPENED = "breaker opened"
    BREAKER_RESET = "breaker reset"
    AUTONOMY_GRANTED = "autonomy granted"
    AUTONOMY_REVOKED = "autonomy revoked"
    AUTONOMY_FORFEITED = "autonomy forfeited"

    # Forks and pauses
    FORKED = "forked"
    EDIT_AUTHORISED = "edit authorised"
    CONFIGURATION_PINNED = "configuration pinned"
    BRANCH_STARTED = "branch started"
    BRANCH_DISCARDED = "branch discarded"
    PAUSED = "paused"
    CONTINUED = "continued"

    # The service and drills
    ALERT_UNCONFIRMED = "alert unconfirmed"
    NODE_FAILED = "node failed"
    STUCK = "stuck"
    BLIND = "blind"
    DRILL_BEGAN = "drill began"
    DRILL_ENDED = "drill ended"


class GateName(StrEnum):
    """The checks between an approval and the first write, in the order in which they run."""

    IDEMPOTENCY = "idempotency"
    BREAKER = "breaker"
    PRECONDITION = "precondition"
    DRY_RUN = "dry run"

    @property
    def passed(self) -> EventKind:
        return EventKind[f"{self.name}_GATE_PASSED"]

    @property
    def closed(self) -> EventKind:
        return EventKind[f"{self.name}_GATE_CLOSED"]


class AuditEvent(Value):
    at: datetime
    subject: str
    event: str
    """Usually an `EventKind` or a state, and equal to it. It is text, so that any stored row loads."""
    actor: str
    detail: str


def announce(
    db: Connection,
    incident: str | None,
    subject: str,
    event: str,
    detail: str = "",
    actor: str = PAWL,
    cluster: str | None = None,
) -> None:
    """Audits an event and puts it in the outbox, in the database transaction that makes the change.

    For an event without an incident, `cluster` selects whose destinations get the notice. By default, all do.
    """
    audit = append(db, incident, subject, event, detail, actor)
    db.execute("INSERT INTO outbox (audit, cluster) VALUES (%s, nullif(%s, '*'))", [audit, cluster])


class Audit(Store):
    @transactional
    def record(self, db: Connection, incident: str, subject: str, event: str, detail: str = "") -> None:
        """Audits an event, and notifies nobody."""
        append(db, incident, subject, event, detail, PAWL)

    @transactional
    def tell(
        self,
        db: Connection,
        incident: str | None,
        subject: str,
        event: str,
        detail: str = "",
        actor: str = PAWL,
        cluster: str | None = None,
    ) -> None:
        """Audits and announces an event that changes no other stored state."""
        announce(db, incident, subject, event, detail, actor, cluster)

    def without_an_incident(self, limit: int) -> list[AuditEvent]:
        """The latest events that belong to no incident, such as halts, snoozes, grants and resets, oldest first."""
        newest_first = "SELECT * FROM audit WHERE incident IS NULL ORDER BY id DESC LIMIT %s"
        return self._database.load(AuditEvent, newest_first, limit)[::-1]

    def of(self, incident: str) -> list[AuditEvent]:
        return self._database.load(AuditEvent, "SELECT * FROM audit WHERE incident = %s ORDER BY id", incident)


def append(db: Connection, incident: str | None, subject: str, event: str, detail: str, actor: str) -> int:
    """Audits an event without a notice, and returns its id."""
    rows = db.execute(
        "INSERT INTO audit (incident, subject, event, actor, detail) VALUES (%s, %s, %s, %s, %s) RETURNING id",
        [incident, subject, event, redact_text(actor), redact_text(detail)],
    ).fetchall()
    return int(rows[0]["id"])
