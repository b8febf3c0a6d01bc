"""What is known for and against each candidate, in terms that mean the same in any application."""

from collections.abc import Sequence
from dataclasses import dataclass

from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import Ref
from pawl.domain.signals import SignalKind
from pawl.evidence.health import health_of

Features = dict[str, float]
"""Each lies between 0 and 1."""

VAGUE = (Finding.LAST_RESORT, Finding.FAILURE)

PRIOR_WEIGHTS: Features = {
    "broken_reference": 1,
    "statement": 1,
    "runbook": 1,
    "change": 0,
    "last_resort": -1.5,
    "failure": -1.5,
    "at_a_degraded_object": 1.5,
    "nothing_explains_it": 1,
    "failure_lies_elsewhere": -3,
    "failure_lies_deeper": -1.5,
    "either_end_may_be_wrong": -1,
    "a_change_explains_it": -2,
    "changed_what_it_uses": 0.3,
    "misses_the_onset": -3,
    "follows_the_onset": -1,
    "worked_before": 1,
    "quoted": 1.5,
    "seldom_harmful": -2.5,
}
"""Where a fit starts, by judgement. A feature that no mutant shows keeps its weight."""


@dataclass(frozen=True)
class Suspect:
    """An object, with all the candidates that name it."""

    ref: Ref
    candidates: Sequence[Candidate]
    features: Sequence[Features]
    """One for each candidate."""
    rivals: Sequence[Ref]
    """The suspects whose fault would account for all that fails at this one, but for those that its change explains."""


def suspects_among(context: DiagnosisContext, candidates: Sequence[Candidate]) -> list[Suspect]:
    named: dict[Ref, list[Candidate]] = {}
    for candidate in candidates:
        named.setdefault(candidate.ref, []).append(candidate)
    failing = {ref: {each for candidate in own for each in candidate.failing} for ref, own in named.items()}
    reach = {ref: context.evidence.dependencies.affected_by({ref, *failing[ref]}) for ref in named}

    def is_rival(other: Ref, ref: Ref) -> bool:
        is_explained = all(any(_explains(context, change, each) for change in named[ref]) for each in named[other])
        return other != ref and failing[ref] <= reach[other] and not is_explained

    features = {ref: [_features_of(context, each, candidates) for each in own] for ref, own in named.items()}
    return [Suspect(ref, own, features[ref], [e for e in named if is_rival(e, ref)]) for ref, own in named.items()]


def is_a_change_at_the_failure(context: DiagnosisContext, candidate: Candidate) -> bool:
    """Whether it is a change in what fails, or in what that uses, which fits the onset or is quoted."""
    fits = candidate.quoted or not _misses_the_onset(context, candidate)
    return candidate.finding is Finding.CHANGE and bool(candidate.failing) and fits


def _explains(context: DiagnosisContext, change: Candidate, other: Candidate) -> bool:
    """Whether another finding may be only an effect of this change, having no date of its own."""
    if other.finding is Finding.CHANGE or other.changed_at or {*change.failing}.isdisjoint(other.failing):
        return False
    is_likely = bool(change.repairs) and not change.seldom_harmful and change.ref != other.ref
    return (other.finding in VAGUE or is_likely) and is_a_change_at_the_failure(context, change)


def _features_of(context: DiagnosisContext, candidate: Candidate, candidates: Sequence[Candidate]) -> Features:
    changed_at, onset = candidate.changed_at, context.evidence.onset
    is_degraded = any(_is_degraded(context, ref) for ref in candidate.failing)
    at_itself = candidate.ref in candidate.failing
    at_it = [each for each in candidates if candidate.ref in each.failing]
    return {
        candidate.finding.value: 1,
        "at_a_degraded_object": is_degraded,
        "nothing_explains_it": is_degraded and all(each.finding in VAGUE for each in (candidate, *at_it)),
        "failure_lies_elsewhere": not (candidate.failing or candidate.quoted) and any(c.failing for c in candidates),
        "failure_lies_deeper": _lies_deeper(context, candidate),
        "either_end_may_be_wrong": candidate.finding is Finding.BROKEN_REFERENCE and not candidate.repairs,
        "a_change_explains_it": any(_explains(context, each, candidate) for each in candidates),
        "changed_what_it_uses": is_a_change_at_the_failure(context, candidate) and not at_itself,
        "misses_the_onset": _misses_the_onset(context, candidate),
        "follows_the_onset": changed_at is not None and onset is not None and changed_at > onset,
        "worked_before": candidate.worked_before and (candidate.quoted or not _misses_the_onset(context, candidate)),
        "quoted": candidate.quoted,
        "seldom_harmful": candidate.seldom_harmful,
    }


def _misses_the_onset(context: DiagnosisContext, candidate: Candidate) -> bool:
    return candidate.changed_at is not None and context.is_untimely(candidate.changed_at)


def _lies_deeper(context: DiagnosisContext, candidate: Candidate) -> bool:
    """Whether something that the object needs is degraded, or says what is wrong while this logs only statuses."""
    graph = context.evidence.dependencies
    needed = graph.needs(candidate.ref) - {*candidate.failing}
    return any(_is_degraded(context, ref) for ref in needed) or bool(context.servers_that_say_why(candidate.ref))


def _is_degraded(context: DiagnosisContext, ref: Ref) -> bool:
    obj = context.view.objects.get(ref)
    lacks_pods = any(symptom.subject == ref and symptom.kind is SignalKind.CAPACITY for symptom in context.symptoms)
    return lacks_pods or (obj is not None and health_of(context.view, obj).is_degraded)
