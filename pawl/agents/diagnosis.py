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
    encryption,
    injected,
    load,
    lone_pod,
    missing_object,
    missing_service,
    network_policy,
    nodes,
    pinned_address,
    probes,
    reloaded_secret,
    resources,
    runbooks,
    scaled_to_zero,
    scheduling,
    selector,
    storage,
    stored_data,
    target_port,
    unexplained,
    unreadable_value,
    variables,
)
from pawl.agents.case import CONVINCING, Case, cause
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.signals import Reading
from pawl.sensing.evidence import Evidence
from pawl.sensing.scrubbing import scrubbed_causes

SPECIFIC = (
    *(admission, scheduling, storage, bad_image, missing_object, resources, containers, probes, variables),
    *(unreadable_value, injected, encryption, missing_service, pinned_address, network_policy),
    *(scaled_to_zero, selector, target_port, dns, addresses, credentials, stored_data, nodes),
)
"""These know a mechanism."""
CIRCUMSTANTIAL = (runbooks, bad_rollout, config_value, reloaded_secret, load, lone_pod)
"""These know only that something changed, is slow, or looks familiar."""
FALLBACK, BYSTANDER = 0.55, 0.35
A_BUG = "this is a bug in Pawl: please report it"


def diagnose(evidence: Evidence, symptoms: list[Reading]) -> list[Cause]:
    """Likeliest first. One object may have several causes."""
    case = Case(evidence, symptoms)
    known = runbooks.with_runbooks(case, [cause for analyser in SPECIFIC for cause in _findings(analyser, case)])
    convincing = [cause for cause in known if cause.confidence >= CONVINCING]
    guessed = [_beside(convincing, cause) for analyser in CIRCUMSTANTIAL for cause in _findings(analyser, case)]
    causes = [*known, *guessed]
    causes += unexplained.analyse(case, causes)
    # An event or a termination message may quote a spec's credential with no name beside it.
    specs = [*case.view.workloads, *case.view.all("ConfigMap", "Service")]
    causes = scrubbed_causes(causes, [*specs, *(evidence.snapshot.objects if evidence.snapshot else [])])
    return sorted((_with_error_rate(case, cause) for cause in causes), key=lambda cause: -cause.confidence)


def _with_error_rate(case: Case, found: Cause) -> Cause:
    risen = [r for r in case.evidence.error_rates if r.has_risen and r.workload in (found.ref, *found.explains)]
    return found.model_copy(update={"evidence": list(dict.fromkeys([*found.evidence, *map(str, risen[:1])]))})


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
