"""Why is the namespace unhealthy?"""

import traceback
from collections.abc import Iterator
from types import ModuleType

from pawl.agents.analysers import (
    addresses,
    admission,
    bad_image,
    bad_rollout,
    config_value,
    containers,
    credentials,
    dns,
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
from pawl.agents.case import Case, cause
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.signals import Reading
from pawl.sensing.evidence import Evidence

SPECIFIC = (
    *(admission, scheduling, storage, bad_image, missing_object, resources, containers, probes, variables),
    *(scaled_to_zero, selector, target_port, dns, addresses, credentials),
)
"""These know a mechanism."""
CIRCUMSTANTIAL = (bad_rollout, config_value, load)
"""These know only that something changed, or that something is slow."""
CONVINCING = 0.8
FALLBACK, BYSTANDER = 0.55, 0.35
A_BUG = "this is a bug in Pawl: please report it"


def diagnose(evidence: Evidence, symptoms: list[Reading]) -> list[Cause]:
    """Likeliest first. One object may have several causes."""
    case = Case(evidence, symptoms)
    known = [cause for analyser in SPECIFIC for cause in _findings(analyser, case)]
    convincing = [cause for cause in known if cause.confidence >= CONVINCING]
    guessed = [_beside(convincing, cause) for analyser in CIRCUMSTANTIAL for cause in _findings(analyser, case)]
    causes = [*known, *guessed]
    return sorted([*causes, *unexplained.analyse(case, causes)], key=lambda cause: -cause.confidence)


def _findings(analyser: ModuleType, case: Case) -> Iterator[Cause]:
    """One object that an analyser did not expect must not cost the findings of all the others."""
    try:
        yield from analyser.analyse(case)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        # The error's own text may quote a credential.
        what = f"{analyser.__name__} failed with {type(error).__name__}, so a cause may be missing here"
        where = traceback.extract_tb(error.__traceback__)[-1]
        place = [f"at line {where.lineno} of {where.name}"]
        yield cause(Ref(kind="Namespace", name=case.view.namespace), what, 0, place, next_step=A_BUG)


def _beside(convincing: list[Cause], guess: Cause) -> Cause:
    """A guess at trouble that is already explained is a fallback, and none at all if the cause is not ours to mend."""
    rivals = [cause for cause in convincing if {*cause.explains} & {*guess.explains}]
    if not rivals:
        return guess
    ceiling = FALLBACK if all(cause.repairs for cause in rivals) else BYSTANDER
    confidence = min(guess.confidence, ceiling)
    repairs = [plan.model_copy(update={"confidence": confidence}) for plan in guess.repairs]
    return guess.model_copy(update={"confidence": confidence, "repairs": repairs})
