"""What each checkpoint records beside the state, so that a run can be read and a fork of it checked."""

from datetime import datetime

from pawl.actions.registry import registry
from pawl.agents.pipeline import detect
from pawl.config import Config
from pawl.domain.advice import Exchange
from pawl.domain.objects import Json, Value
from pawl.domain.plans import digest
from pawl.domain.receipts import STATE_KEYS
from pawl.ledger.families import Position
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import digest_of_specs


class World(Value):
    """Hashes of a namespace's specs and symptoms. While they stay the same, a diagnosis of it still holds."""

    specs: str
    symptoms: str

    @classmethod
    def of(cls, evidence: Evidence, config: Config) -> "World":
        found = detect(evidence, config.weights)
        symptoms = digest([found.outcome, sorted(symptom.key for symptom in found.symptoms)])
        return cls(specs=digest_of_specs(evidence.view), symptoms=symptoms)


class Stamp(Value):
    """What each checkpoint records beside the state: its node's time and model calls, and a receipt's hashes."""

    at: datetime
    node: str = ""
    seconds: float = 0
    exchanges: list[Exchange] = []
    incident: str | None
    fingerprints: dict[str, str]
    actions: list[str]
    approvals: int
    journal: int
    pins: dict[str, str]
    world: World | None
    """The namespace as the run last read it."""

    @classmethod
    def of(cls, state: Json, position: Position, pins: dict[str, str], world: World | None) -> "Stamp":
        actions = list(registry())
        return cls(
            at=position.at,
            incident=state["incident"],
            fingerprints=fingerprints_of(state, actions, position.approvals, position.journal),
            actions=actions,
            approvals=len(position.approvals),
            journal=len(position.journal),
            pins=pins,
            world=world,
        )


def fingerprints_of(state: Json, actions: list[str], approvals: list[str], journal: list[str]) -> dict[str, str]:
    """A hash for each of STATE_KEYS. `state` is the stored JSON, which a later release's new fields do not change."""
    memory = {key: value for key, value in state.items() if key != "detection"}
    parts = (memory, state.get("detection"), actions, approvals, journal)
    return dict(zip(STATE_KEYS, map(digest, parts), strict=True))
