"""The circuit breaker, which keeps Pawl from changing one target again and again.

It counts incidents, not the attempts within one.
"""

from itertools import takewhile

from pawl.config.settings import BreakerLimits
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.outcomes import Breaker, BreakerScope, EpisodeSummary


def _scopes_of(incident: Incident, targets: list[str]) -> list[BreakerScope]:
    return [
        BreakerScope(cluster=incident.cluster, namespace=incident.namespace, target=target, drill=incident.drill or "")
        for target in dict.fromkeys(targets)
    ]


def open_breaker_on(ledger: Ledger, limits: BreakerLimits, incident: Incident, targets: list[str]) -> Breaker | None:
    """The open breaker on one of the targets, if any. It first opens one if earlier incidents call for that."""
    for scope in _scopes_of(incident, targets):
        this = incident.family, incident.episode
        earlier = [each for each in ledger.breakers.episodes(scope) if (each.incident, each.episode) != this]
        if reason := _keeps_failing(limits, earlier) or _too_often(limits, earlier):
            ledger.breakers.trip(scope, incident.id, reason)
        if breaker := ledger.breakers.open_on(scope):
            return breaker
    return None


def trip_if_failing(ledger: Ledger, limits: BreakerLimits, incident: Incident, targets: list[str]) -> None:
    """Opens the breakers that this incident's failure trips. Called when the incident has no attempt left."""
    for scope in _scopes_of(incident, targets):
        if reason := _keeps_failing(limits, ledger.breakers.episodes(scope)):
            ledger.breakers.trip(scope, incident.id, reason)


def _keeps_failing(limits: BreakerLimits, episodes: list[EpisodeSummary]) -> str | None:
    streak = sum(episode.failed for episode in takewhile(lambda episode: not episode.helped, episodes))
    return f"changes to it failed or did not hold in {streak} incidents in a row" if streak >= limits.failures else None


def _too_often(limits: BreakerLimits, episodes: list[EpisodeSummary]) -> str | None:
    recent = sum(episode.within_the_hour for episode in episodes)
    return f"it has been changed in {recent} incidents within an hour" if recent >= limits.per_hour else None
