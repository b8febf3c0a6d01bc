"""Kubernetes state and checks have no `for`, so the watcher gives them one: a brief failure is no incident."""

from pawl.domain.signals import Kind, Reading
from pawl.ledger.incidents import COOLDOWN
from pawl.ledger.sightings import Spell

SWEEPS_WHILE_SERVING = 4
SWEEPS_WHILE_DOWN = 1
LONGEST_PASSING = 900
"""Seconds. Pods that are replaced over and over always seem to be starting, and the outage is real all the same."""


def spells_after(before: dict[str, Spell], symptoms: list[Reading], now: float, interval: float) -> dict[str, Spell]:
    """A look adds at most one interval, so neither a gap between two blips nor a second replica's looks count."""
    spells = {key: spell for key, spell in before.items() if now - spell.last_seen < COOLDOWN}
    for symptom in symptoms:
        last = spells.get(symptom.key, Spell(last_seen=now))
        spells[symptom.key] = Spell(last_seen=now, seconds=last.seconds + min(max(now - last.last_seen, 0), interval))
    return spells


def lasting(symptoms: list[Reading], spells: dict[str, Spell], interval: float) -> list[Reading]:
    """An alert has waited out its own `for`, and an SLO its window."""

    def has_lasted(symptom: Reading) -> bool:
        still_serves = symptom.kind is Kind.CAPACITY and symptom.magnitude < 1
        sweeps = SWEEPS_WHILE_SERVING if still_serves else SWEEPS_WHILE_DOWN
        # Half a sweep's allowance, since looks are never exactly an interval apart.
        return symptom.kind in (Kind.ALERT, Kind.SLO) or spells[symptom.key].seconds >= (sweeps - 0.5) * interval

    return list(filter(has_lasted, symptoms))
