"""Kubernetes state has no `for`, so the watcher gives it one: a pod that is briefly unready is no incident."""

from pawl.domain.signals import Kind, Reading
from pawl.ledger.incidents import COOLDOWN
from pawl.ledger.sightings import Spell

SWEEPS_WHILE_SERVING = 4
SWEEPS_WHILE_DOWN = 1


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
        sweeps = SWEEPS_WHILE_DOWN if symptom.magnitude >= 1 else SWEEPS_WHILE_SERVING
        # Half a sweep's allowance, since looks are never exactly an interval apart.
        return symptom.kind is not Kind.CAPACITY or spells[symptom.key].seconds >= (sweeps - 0.5) * interval

    return list(filter(has_lasted, symptoms))
