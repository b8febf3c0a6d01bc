"""Kubernetes state and checks have no `for`, so the watcher gives them one: a brief failure is no incident."""

from pawl.domain.signals import Kind, Reading
from pawl.ledger.incidents import COOLDOWN
from pawl.ledger.sightings import Spell

SWEEPS_WHILE_SERVING = 4
SWEEPS_WHILE_DOWN = 1
LONGEST_PASSING = 900
"""Seconds for which symptoms may count as passing. Pods that are replaced over and over always seem to be starting."""


def spells_after(before: dict[str, Spell], symptoms: list[Reading], now: float, interval: float) -> dict[str, Spell]:
    """Adds one observation to the time for which each symptom has been seen.

    It adds at most one interval, so neither a gap between two blips nor a second replica's observations count.
    """
    spells = {key: spell for key, spell in before.items() if now - spell.last_seen < COOLDOWN}
    for symptom in symptoms:
        last = spells.get(symptom.key, Spell(last_seen=now))
        spells[symptom.key] = Spell(last_seen=now, seconds=last.seconds + min(max(now - last.last_seen, 0), interval))
    return spells


def lasting(symptoms: list[Reading], spells: dict[str, Spell], interval: float) -> list[Reading]:
    """The symptoms that have lasted long enough to investigate.

    Kubernetes state and checks have no `for` as an alerting rule does, so this gives them one. An alert has already
    waited out its own `for`, and an SLO its window.
    """

    def has_lasted(symptom: Reading) -> bool:
        still_serves = symptom.kind is Kind.CAPACITY and symptom.magnitude < 1
        sweeps = SWEEPS_WHILE_SERVING if still_serves else SWEEPS_WHILE_DOWN
        # Allow half a sweep, since observations are never exactly an interval apart.
        return symptom.kind in (Kind.ALERT, Kind.SLO) or spells[symptom.key].seconds >= (sweeps - 0.5) * interval

    return list(filter(has_lasted, symptoms))
