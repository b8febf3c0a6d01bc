"""Measures again after an undo, since a restored spec is not restored health."""

from dataclasses import dataclass
from functools import partial

from pawl.domain.effects import Sample
from pawl.domain.plans import Step
from pawl.domain.signals import Reading, severity
from pawl.domain.verdict import Baselines, harm, settling_time, unreadable
from pawl.sensing.watch import Watch
from pawl.transaction.landing import Landing
from pawl.transaction.scribe import Scribe
from pawl.transaction.undoing import unstick

CALM_SAMPLES = 3


@dataclass(frozen=True)
class Aftermath:
    """Health as measured after an undo, since a restored spec does not prove restored health."""

    severity: float | None
    """None if it could not be measured."""
    peak: float
    harm: list[Reading]


def measure_aftermath(scribe: Scribe, watch: Watch, steps: list[Step]) -> Aftermath:
    """Measures until the undo has landed, so that the next attempt's baseline shows nothing of this one."""
    site = scribe.site
    as_before = partial(_is_as_before, watch.baselines)
    landing = Landing(watch, steps, as_before)
    longest = landing.started_at + min(max(step.lands_in for step in steps), site.config.timing.deadline)
    rolled_back = [ref for step in steps if not any(write.jobs for write in step.writes) for ref in step.rollouts]
    while True:
        sample = landing.sample()
        if landing.view:
            unstick(scribe, landing.view, rolled_back)
        now = severity(sample.readings.values(), site.config.weights)
        measured = None if unreadable(watch.baselines, sample) else now
        site.ledger.pictures.sample_during(scribe.transaction, measured)
        recent = landing.samples[-CALM_SAMPLES:]
        calm = len(recent) == CALM_SAMPLES and all(as_before(s) and not s.rolling for s in recent)
        patience = settling_time(watch.baselines) + site.config.timing.hold
        # Endpoints and connections take a moment to follow even a finished rollout.
        overdue = sample.at > (landing.landed_at or longest) + 2 * patience
        if overdue or (calm and landing.landed_at is not None):
            peak = max(severity(each.readings.values(), site.config.weights) for each in landing.samples)
            return Aftermath(measured, peak, harm(watch.baselines, sample))
        site.say("undo", f"waiting for the old state to return: severity {now}", routine=True)


def _is_as_before(baselines: Baselines, sample: Sample) -> bool:
    """Whether there is no harm, and any symptoms that the undone change was curing are back."""
    readable = {key for key, baseline in baselines.items() if baseline.reading.value is not None}
    symptoms = [sample.readings.get(key) for key, b in baselines.items() if b.is_symptom]
    back = not symptoms or any(reading and reading.violated for reading in symptoms)
    return back and not harm(baselines, sample) and not readable & set(unreadable(baselines, sample))
