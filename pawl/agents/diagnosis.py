"""Finds why a namespace is unhealthy, by running every analyser and ranking their causes."""

import traceback
from collections.abc import Callable, Iterator

from pawl.agents.analysers.addresses import analyse_addresses
from pawl.agents.analysers.admission import analyse_admission
from pawl.agents.analysers.bad_image import analyse_bad_image
from pawl.agents.analysers.bad_rollout import analyse_bad_rollout
from pawl.agents.analysers.config_value import analyse_config_value
from pawl.agents.analysers.containers import analyse_containers
from pawl.agents.analysers.credentials import analyse_credentials
from pawl.agents.analysers.dns import analyse_dns
from pawl.agents.analysers.encryption import analyse_encryption
from pawl.agents.analysers.injected import analyse_injected
from pawl.agents.analysers.load import analyse_load
from pawl.agents.analysers.lone_pod import analyse_lone_pod
from pawl.agents.analysers.missing_object import analyse_missing_object
from pawl.agents.analysers.missing_service import analyse_missing_service
from pawl.agents.analysers.network_policy import analyse_network_policy
from pawl.agents.analysers.nodes import analyse_nodes
from pawl.agents.analysers.pinned_address import analyse_pinned_address
from pawl.agents.analysers.probes import analyse_probes
from pawl.agents.analysers.reloaded_secret import analyse_reloaded_secret
from pawl.agents.analysers.resources import analyse_resources
from pawl.agents.analysers.runbooks import analyse_runbooks, with_runbooks
from pawl.agents.analysers.scaled_to_zero import analyse_scaled_to_zero
from pawl.agents.analysers.scheduling import analyse_scheduling
from pawl.agents.analysers.selector import analyse_selector
from pawl.agents.analysers.storage import analyse_storage
from pawl.agents.analysers.stored_data import analyse_stored_data
from pawl.agents.analysers.target_port import analyse_target_port
from pawl.agents.analysers.unexplained import analyse_unexplained
from pawl.agents.analysers.unreadable_value import analyse_unreadable_value
from pawl.agents.analysers.variables import analyse_variables
from pawl.agents.case import CONVINCING, Case, cause
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.signals import Reading
from pawl.sensing.evidence import Evidence
from pawl.sensing.scrubbing import scrubbed_causes

Analyser = Callable[[Case], Iterator[Cause]]

SPECIFIC: dict[str, Analyser] = {
    "admission": analyse_admission,
    "scheduling": analyse_scheduling,
    "storage": analyse_storage,
    "bad_image": analyse_bad_image,
    "missing_object": analyse_missing_object,
    "resources": analyse_resources,
    "containers": analyse_containers,
    "probes": analyse_probes,
    "variables": analyse_variables,
    "unreadable_value": analyse_unreadable_value,
    "injected": analyse_injected,
    "encryption": analyse_encryption,
    "missing_service": analyse_missing_service,
    "pinned_address": analyse_pinned_address,
    "network_policy": analyse_network_policy,
    "scaled_to_zero": analyse_scaled_to_zero,
    "selector": analyse_selector,
    "target_port": analyse_target_port,
    "dns": analyse_dns,
    "addresses": analyse_addresses,
    "credentials": analyse_credentials,
    "stored_data": analyse_stored_data,
    "nodes": analyse_nodes,
}
"""Analysers that know a mechanism, by the name under which a failure of theirs is reported. Order breaks ties."""
CIRCUMSTANTIAL: dict[str, Analyser] = {
    "runbooks": analyse_runbooks,
    "bad_rollout": analyse_bad_rollout,
    "config_value": analyse_config_value,
    "reloaded_secret": analyse_reloaded_secret,
    "load": analyse_load,
    "lone_pod": analyse_lone_pod,
}
"""Analysers that know only that something changed, is slow, or looks familiar."""
FALLBACK, BYSTANDER = 0.55, 0.35
"""The most confidence that a guess keeps beside a convincing cause that has a repair, and beside one that has none."""
A_BUG = "this is a bug in Pawl: please report it"


def diagnose(evidence: Evidence, symptoms: list[Reading]) -> list[Cause]:
    """Returns the causes of the symptoms, likeliest first. One object may have several."""
    case = Case(evidence, symptoms)
    known = with_runbooks(case, list(_run(SPECIFIC, case)))
    convincing = [cause for cause in known if cause.confidence >= CONVINCING]
    guessed = [_marked_down(convincing, cause) for cause in _run(CIRCUMSTANTIAL, case)]
    causes = [*known, *guessed]
    causes += analyse_unexplained(case, causes)
    # An event or a termination message may quote a spec's credential with no name beside it.
    specs = [*case.view.workloads, *case.view.all("ConfigMap", "Service")]
    causes = scrubbed_causes(causes, [*specs, *(evidence.snapshot.objects if evidence.snapshot else [])])
    return sorted((_with_error_rate(case, cause) for cause in causes), key=lambda cause: -cause.confidence)


def _with_error_rate(case: Case, found: Cause) -> Cause:
    risen = [r for r in case.evidence.error_rates if r.has_risen and r.workload in (found.ref, *found.explains)]
    return found.model_copy(update={"evidence": list(dict.fromkeys([*found.evidence, *map(str, risen[:1])]))})


def _run(analysers: dict[str, Analyser], case: Case) -> Iterator[Cause]:
    """Runs each analyser. One that fails on an unexpected object is reported as a cause, and the others still run."""
    for name, analyse in analysers.items():
        try:
            yield from analyse(case)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # The error's own text may quote a credential.
            what = f"pawl.agents.analysers.{name} failed with {type(error).__name__}, so a cause may be missing here"
            where = traceback.extract_tb(error.__traceback__)[-1]
            place = [f"at line {where.lineno} of {where.name}"]
            yield cause(Ref(kind="Namespace", name=case.view.namespace), what, 0, place, next_step=A_BUG)


def _marked_down(convincing: list[Cause], guess: Cause) -> Cause:
    """Lowers the confidence of a guess at trouble that a convincing cause already explains.

    The guess remains a fallback if that cause has a repair. Otherwise it falls too low to be tried.
    """
    rivals = [cause for cause in convincing if {*cause.explains} & {*guess.explains}]
    if not rivals:
        return guess
    ceiling = FALLBACK if all(cause.repairs for cause in rivals) else BYSTANDER
    confidence = min(guess.confidence, ceiling)
    repairs = [plan.model_copy(update={"confidence": confidence}) for plan in guess.repairs]
    return guess.model_copy(update={"confidence": confidence, "repairs": repairs})
