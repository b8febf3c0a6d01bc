"""Finds why a namespace is unhealthy, by running every analyser and ranking their causes."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice

from pawl.agents.analysers.addresses import (
    analyse_addresses,
    analyse_dns,
    analyse_missing_service,
    analyse_pinned_address,
)
from pawl.agents.analysers.admission import analyse_admission
from pawl.agents.analysers.configmaps import analyse_config_value, analyse_missing_secret_key
from pawl.agents.analysers.containers import analyse_containers, analyse_probes, analyse_resources
from pawl.agents.analysers.credentials import analyse_credentials, analyse_encryption, analyse_reloaded_secret
from pawl.agents.analysers.environment import analyse_injected, analyse_unreadable_value, analyse_variables
from pawl.agents.analysers.failing_objects import analyse_broken_references, analyse_failing_objects
from pawl.agents.analysers.network_policy import analyse_network_policy
from pawl.agents.analysers.recorded_changes import analyse_recorded_changes
from pawl.agents.analysers.replicas import analyse_load, analyse_lone_pod, analyse_scaled_to_zero, analyse_stuck_pods
from pawl.agents.analysers.rollouts import analyse_bad_image, analyse_bad_rollout
from pawl.agents.analysers.runbooks import analyse_runbooks, with_runbooks
from pawl.agents.analysers.scheduling import analyse_nodes, analyse_scheduling
from pawl.agents.analysers.services import analyse_selector, analyse_target_port
from pawl.agents.analysers.storage import analyse_storage, analyse_stored_data
from pawl.agents.context import CONVINCING, WELL_FOUNDED, WORTH_TRYING, DiagnosisContext, cause
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.redaction import redact_text
from pawl.domain.signals import Reading
from pawl.evidence.evidence import Evidence
from pawl.evidence.references import pod_subjects
from pawl.evidence.runs import RUN_KINDS
from pawl.evidence.scrubbing import scrubbed_causes

Analyser = Callable[[DiagnosisContext], Iterator[Cause]]

SPECIFIC: dict[str, Analyser] = {
    "admission": analyse_admission,
    "scheduling": analyse_scheduling,
    "storage": analyse_storage,
    "bad_image": analyse_bad_image,
    "broken_references": analyse_broken_references,
    "missing_secret_key": analyse_missing_secret_key,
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
    context = DiagnosisContext(evidence, symptoms)
    known = with_runbooks(context, list(_run(SPECIFIC, context)))
    convincing = [cause for cause in known if cause.confidence >= CONVINCING]
    guesses = (cause for cause in _run(CIRCUMSTANTIAL, context) if not _adds_nothing(convincing, cause))
    guessed = [_marked_down(convincing, cause) for cause in guesses]
    traced = list(_run({"failing_objects": partial(analyse_failing_objects, found=[*known, *guessed])}, context))
    observed = [cause for cause in traced if cause.confidence >= WELL_FOUNDED]
    causes = [*known, *(_marked_down(observed, cause) for cause in guessed), *traced]
    causes = _merged(causes, _run({"recorded_changes": partial(analyse_recorded_changes, found=causes)}, context))
    restarts = _run({"stuck_pods": partial(analyse_stuck_pods, found=causes)}, context)
    causes = [_with_own_words(context, cause) for cause in _merged(causes, restarts)]
    causes = [_below_its_servers(context, cause, causes) for cause in causes]
    # An event or a termination message may quote a spec's credential with no name beside it.
    specs = [*pod_subjects(context.view), *context.view.all(*RUN_KINDS), *context.view.all("ConfigMap", "Service")]
    causes = scrubbed_causes(causes, [*specs, *evidence.history.objects])
    return sorted((_with_error_rate(context, cause) for cause in causes), key=lambda cause: -cause.confidence)


def _merged(causes: list[Cause], more: Iterable[Cause]) -> list[Cause]:
    """Adds causes. One with a repair joins a cause that has only named the same object, which would hold it up."""
    merged = list(causes)
    for new in more:
        named = next((each for each in merged if each.ref == new.ref and not each.repairs and new.repairs), None)
        if named is None:
            merged.append(new)
            continue
        is_a_finding = named.confidence >= WORTH_TRYING
        joined = {
            "summary": f"{named.summary}; {new.summary}" if is_a_finding else new.summary,
            "evidence": list(dict.fromkeys([*new.evidence, *named.evidence])),
            "explains": list(dict.fromkeys([*named.explains, *new.explains])),
        }
        if new.confidence >= WORTH_TRYING:
            merged[merged.index(named)] = _with_confidence(
                new.model_copy(update=joined), max(named.confidence, new.confidence)
            )
    return merged


def _with_own_words(context: DiagnosisContext, found: Cause) -> Cause:
    """Adds what the failing program says, unless the cause quotes a log already."""
    if any(" logged" in line or "its last line" in line for line in found.evidence):
        return found
    speakers = (obj for ref in (found.ref, *found.explains) if (obj := context.view.objects.get(ref)))
    said = (f"{Ref.of(obj)} logged: {redact_text(words)}" for obj in speakers if (words := context.own_words(obj)))
    return found.model_copy(update={"evidence": [*found.evidence, *islice(said, 1)]})


def _below_its_servers(context: DiagnosisContext, found: Cause, causes: list[Cause]) -> Cause:
    """Ranks a guess at a caller that only logs error statuses below the causes in a server that says what is wrong."""
    callers = found.explains if found.confidence < CONVINCING else []
    behind = [context.servers_that_say_why(ref) for ref in callers]
    servers = set[Ref]().union(*behind) - {*callers} if all(behind) else set()
    theirs = max((each.confidence for each in causes if servers & {each.ref, *each.explains}), default=1)
    # The guess remains a fallback, if it was worth trying.
    floor = WORTH_TRYING if found.confidence >= WORTH_TRYING else 0
    return _with_confidence(found, round(max(floor, theirs - 0.01), 2)) if found.confidence >= theirs else found


def _with_confidence(found: Cause, confidence: float) -> Cause:
    repairs = [plan.model_copy(update={"confidence": confidence}) for plan in found.repairs]
    return found.model_copy(update={"confidence": confidence, "repairs": repairs})


def _with_error_rate(context: DiagnosisContext, found: Cause) -> Cause:
    risen = [r for r in context.evidence.error_rates if r.has_risen and r.workload in (found.ref, *found.explains)]
    return found.model_copy(update={"evidence": list(dict.fromkeys([*found.evidence, *map(str, risen[:1])]))})


def _run(analysers: dict[str, Analyser], context: DiagnosisContext) -> Iterator[Cause]:
    """Runs each analyser. One that fails on an unexpected object is reported as a cause, and the others still run."""
    for name, analyse in analysers.items():
        try:
            yield from analyse(context)
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # The error's own text may quote a credential.
            what = f"pawl.agents.analysers.{name} failed with {type(error).__name__}, so a cause may be missing here"
            where = traceback.extract_tb(error.__traceback__)[-1]
            place = [f"at line {where.lineno} of {where.name}"]
            yield cause(Ref(kind="Namespace", name=context.view.namespace), what, 0, place, next_step=A_BUG)


def _adds_nothing(convincing: list[Cause], guess: Cause) -> bool:
    """Whether it is a weak guess with no repair, at trouble that convincing causes wholly explain."""
    explained = {ref for cause in convincing for ref in cause.explains}
    return (
        not guess.repairs
        and guess.confidence < WORTH_TRYING
        and bool(guess.explains)
        and {*guess.explains} <= explained
    )


def _marked_down(convincing: list[Cause], guess: Cause) -> Cause:
    """Lowers the confidence of a guess at trouble that a convincing cause already explains.

    The guess remains a fallback if that cause has a repair. Otherwise it falls too low to be tried.
    """
    rivals = [cause for cause in convincing if {*cause.explains} & {*guess.explains}]
    if not rivals:
        return guess
    ceiling = FALLBACK if all(cause.repairs for cause in rivals) else BYSTANDER
    return _with_confidence(guess, min(guess.confidence, ceiling))
