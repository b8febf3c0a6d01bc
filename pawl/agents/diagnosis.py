"""Why is the namespace unhealthy?"""

from pawl.agents.analysers import (
    addresses,
    admission,
    bad_image,
    bad_rollout,
    config_value,
    containers,
    credentials,
    load,
    missing_object,
    probes,
    resources,
    scaled_to_zero,
    scheduling,
    selector,
    storage,
    target_port,
    unexplained,
    variables,
)
from pawl.agents.case import Case
from pawl.domain.plans import Cause
from pawl.domain.signals import Reading
from pawl.sensing.evidence import Evidence

SPECIFIC = (
    *(admission, scheduling, storage, bad_image, missing_object, resources, containers, probes, variables),
    *(scaled_to_zero, selector, target_port, addresses, credentials),
)
"""These know a mechanism."""
CIRCUMSTANTIAL = (bad_rollout, config_value, load)
"""These know only that something changed, or that something is slow."""
CONVINCING = 0.8
FALLBACK, BYSTANDER = 0.55, 0.35


def diagnose(evidence: Evidence, symptoms: list[Reading]) -> list[Cause]:
    """Likeliest first. One object may have several causes."""
    case = Case(evidence, symptoms)
    known = [cause for analyser in SPECIFIC for cause in analyser.analyse(case)]
    convincing = [cause for cause in known if cause.confidence >= CONVINCING]
    guessed = [_beside(convincing, cause) for analyser in CIRCUMSTANTIAL for cause in analyser.analyse(case)]
    causes = [*known, *guessed]
    return sorted([*causes, *unexplained.analyse(case, causes)], key=lambda cause: -cause.confidence)


def _beside(convincing: list[Cause], guess: Cause) -> Cause:
    """A guess at trouble that is already explained is a fallback, and none at all if the cause is not ours to mend."""
    rivals = [cause for cause in convincing if {*cause.explains} & {*guess.explains}]
    if not rivals:
        return guess
    ceiling = FALLBACK if all(cause.repairs for cause in rivals) else BYSTANDER
    confidence = min(guess.confidence, ceiling)
    repairs = [plan.model_copy(update={"confidence": confidence}) for plan in guess.repairs]
    return guess.model_copy(update={"confidence": confidence, "repairs": repairs})
