"""Lists and resets circuit breakers, and lists, grants and revokes autonomy."""

from datetime import datetime
from typing import Self

from pawl.actions.registry import registry
from pawl.config.governance import Autonomy, Level, Rule
from pawl.domain.errors import NotFoundError, RefusedError, UsageError
from pawl.domain.objects import Value
from pawl.domain.redaction import printable
from pawl.governance.autonomy import standing_of
from pawl.ledger.breakers import Breaker, Visit
from pawl.ledger.ledger import Ledger
from pawl.ledger.trust import Remit, TrackRecord
from pawl.service.views import Hidden, ItemList, NullIfEmpty, Number
from pawl.tools.resources import checked_name


class BreakerEpisodeView(Visit):
    """All that one episode of an incident did to the breaker's target."""

    within_the_hour: Hidden[bool]


class BreakerOpeningView(Value):
    """An earlier time that the breaker on the same target was open."""

    id: str
    reason: str
    opened_at: datetime
    reset_at: datetime | None
    reset_by: str | None


class BreakerView(Breaker):
    """A circuit breaker, with the changes that opened it."""

    drill: NullIfEmpty
    history: list[BreakerEpisodeView]
    earlier: list[BreakerOpeningView]

    @classmethod
    def of(cls, ledger: Ledger, breaker: Breaker) -> Self:
        visits, openings = ledger.breakers.visits(breaker), ledger.breakers.openings(breaker)
        return cls(
            **dict(breaker),
            history=[BreakerEpisodeView(**dict(visit)) for visit in visits],
            earlier=[BreakerOpeningView(**dict(each)) for each in openings if each.id != breaker.id],
        )


class TrackRecordView(TrackRecord):
    """How one action has done in one namespace, and the level of autonomy that follows."""

    forecasts: Hidden[list[tuple[float, bool]]]
    configured: Level
    level: Level
    lower_bound: Number
    brier: float | None
    earned: bool
    lacks: str

    @classmethod
    def of(cls, ledger: Ledger, rules: Autonomy, remit: Remit) -> Self:
        standing = standing_of(ledger, rules, remit)
        return cls(
            **dict(standing.record),
            configured=standing.configured,
            level=standing.level,
            lower_bound=round(standing.lower_bound, 3),
            brier=None if standing.brier is None else round(standing.brier, 3),
            earned=not standing.lacks,
            lacks=standing.lacks,
        )


class AutonomyView(Value):
    """The configured levels, and every action that has a track record or a grant in some namespace."""

    default: Level
    rules: list[Rule]
    items: list[TrackRecordView]


def open_breakers(ledger: Ledger) -> ItemList[BreakerView]:
    return ItemList[BreakerView](items=[BreakerView.of(ledger, breaker) for breaker in ledger.breakers.all_open()])


def reset_breaker(ledger: Ledger, subject: str, actor: str, reason: str = "") -> BreakerView:
    breaker = ledger.breakers.get(printable(subject.strip()))
    if breaker is None:
        raise NotFoundError(f"there is no breaker {subject[:80]!r}: `pawl breakers` lists the open ones")
    if breaker.reset_at:
        raise RefusedError(f"{breaker.id} was already reset by {breaker.reset_by}")
    ledger.breakers.reset(breaker, actor, reason)
    return BreakerView.of(ledger, ledger.breakers.get(breaker.id) or breaker)


def autonomy(ledger: Ledger, rules: Autonomy) -> AutonomyView:
    records = [TrackRecordView.of(ledger, rules, remit) for remit in ledger.trust.remits()]
    return AutonomyView(default=rules.default, rules=rules.rules, items=records)


def remit_of(cluster: str, namespace: str, action: str) -> Remit:
    """Validates the namespace and action that a person named."""
    if action not in registry():
        raise UsageError(f"there is no action {action[:80]!r}: `pawl actions` lists them")
    return Remit(cluster=cluster, namespace=checked_name(namespace), action=action)


def grant(ledger: Ledger, rules: Autonomy, remit: Remit, actor: str, reason: str) -> TrackRecordView:
    """Lets an action run without approval in a namespace, whatever its track record."""
    if not reason.strip():
        raise UsageError("a grant needs a reason, for the audit trail")
    if not registry()[remit.action].reversible:
        raise RefusedError(f"{remit.action} has no inverse, so it never runs under auto")
    if rules.level_of(remit.namespace, remit.action) is Level.OBSERVE:
        raise RefusedError(f"the configuration sets {remit.action} in {remit.namespace} to observe")
    ledger.trust.grant(remit, actor, reason)
    return TrackRecordView.of(ledger, rules, remit)


def revoke(ledger: Ledger, rules: Autonomy, remit: Remit, actor: str, reason: str = "") -> TrackRecordView:
    ledger.trust.revoke(remit, actor, reason)
    return TrackRecordView.of(ledger, rules, remit)
