"""Where no analyser knows the fault, says where it shows, so that a person knows where to start."""

from collections.abc import Iterator

from pawl.agents.case import Case, cause
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.signals import Kind


def analyse_unexplained(case: Case, found: list[Cause]) -> Iterator[Cause]:
    """Names the objects where symptoms show that no analyser explains, so that a person knows where to start."""
    named = {ref for known in found for ref in (known.ref, *(known.explains if known.confidence >= 0.5 else ()))}
    for symptom in case.symptoms:
        if symptom.kind is Kind.CAPACITY and symptom.subject and symptom.subject not in named:
            named.add(ref := symptom.subject)
            dependencies = case.evidence.dependencies
            complaints = [*dependencies.complaints_by(ref), *dependencies.complaints_about(ref)]
            confidence = 0.25 if dependencies.needs(ref) & named else 0.5
            yield cause(ref, symptom.summary, confidence, complaints[:2] or [symptom.summary], next_step=_look_at(ref))
    if not named:
        for workload in case.view.workloads:
            if case.fails_by_itself(workload):
                ref, blame = Ref.of(workload), case.blame_on(workload)
                yield cause(ref, f"the failures seem to begin at {ref}", 0.3, blame[:3], next_step=_look_at(ref))


def _look_at(ref: Ref) -> str:
    return f"Pawl knows no repair for this: start with `kubectl -n {ref.namespace} describe {ref}`"
