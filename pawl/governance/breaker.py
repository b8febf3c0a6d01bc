"""The circuit breaker, which keeps Pawl from changing one target again and again.

It counts incidents, not the attempts within one.
"""

from itertools import takewhile

from pawl.config.settings import BreakerLimits
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.outcomes import Breaker, BreakerScope, EpisodeSummary


def circuits_of(incident: Incident, targets: list[str]) -> list[BreakerScope]:
    return [
        BreakerScope(cluster=incident.cluster, namespace=incident.namespace, target=target, drill=incident.drill or "")
        for target in dict.fromkeys(targets)
    ]


def open_breaker_on(ledger: Ledger, limits: BreakerLimits, incident: Incident, targets: list[str]) -> Breaker | None:
    """The open breaker on one of the targets, if any. It first opens one if earlier incidents call for that."""
    for circuit in circuits_of(incident, targets):
        this = incident.family, incident.episode
        earlier = [visit for visit in ledger.breakers.visits(circuit) if (visit.incident, visit.episode) != this]
        if reason := _keeps_failing(limits, earlier) or _too_often(limits, earlier):
            ledger.breakers.trip(circuit, incident.id, reason)
        if breaker := ledger.breakers.open_on(circuit):
            return breaker
    return None


def trip_if_failing(ledger: Ledger, limits: BreakerLimits, incident: Incident, targets: list[str]) -> None:
    """Opens the breakers that this incident's failure trips. Called when the incident has no attempt left."""
    for circuit in circuits_of(incident, targets):
        if reason := _keeps_failing(limits, ledger.breakers.visits(circuit)):
            ledger.breakers.trip(circuit, incident.id, reason)


def _keeps_failing(limits: BreakerLimits, visits: list[EpisodeSummary]) -> str | None:
    streak = sum(visit.failed for visit in takewhile(lambda visit: not visit.helped, visits))
    return f"changes to it failed or did not hold in {streak} incidents in a row" if streak >= limits.failures else None


def _too_often(limits: BreakerLimits, visits: list[EpisodeSummary]) -> str | None:
    recent = sum(visit.within_the_hour for visit in visits)
    return f"it has been changed in {recent} incidents within an hour" if recent >= limits.per_hour else None
