"""What an analyser is given: the evidence, the symptoms, and the questions that all analysers ask of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from pawl.domain.objects import Json, Ref
from pawl.domain.plans import Call, Cause, Plan
from pawl.domain.redaction import redact_text
from pawl.domain.signals import Reading
from pawl.sensing.evidence import Evidence
from pawl.sensing.logs import Complaint
from pawl.sensing.view import View

LEAD_TIME = 900
"""A change may take this long to show as a symptom."""
CLOCK_SLACK = 30
RECENT = 3600

Repair = tuple[str, *tuple[Call, ...]]
"""What it does, then its calls."""


@dataclass(frozen=True)
class Case:
    evidence: Evidence
    symptoms: list[Reading]

    @property
    def view(self) -> View:
        return self.evidence.view

    def could_explain(self, ref: Ref) -> bool:
        """Whether some symptom lies downstream of `ref`, as far as anyone can tell."""
        dependencies = self.evidence.dependencies
        reach = dependencies.affected_by({ref, *(dependencies.direct(ref) if ref.kind == "Service" else ())})
        return any(symptom.subject in reach or symptom.subject is None or symptom.alert for symptom in self.symptoms)

    def is_timely(self, changed_at: float) -> bool:
        """Whether a change at that moment fits the start of the symptoms."""
        onset = self.evidence.onset
        if onset is None:
            return self.view.taken_at - changed_at < RECENT
        return onset - LEAD_TIME <= changed_at <= onset + CLOCK_SLACK

    def blame_on(self, workload: Json) -> list[Complaint]:
        """Failures that begin at this workload. One that only passes on a dependency's failure has none."""
        dependencies = self.evidence.dependencies
        own = dependencies.complaints_by(Ref.of(workload))
        passed_on = [c for service in self.view.all("Service") for c in dependencies.complaints_about(Ref.of(service))]
        if any(complaint in passed_on for complaint in own):
            return []
        callers = [c for s in self.view.services_of(workload) for c in dependencies.complaints_about(Ref.of(s))]
        return [*own, *callers]

    @property
    def logs_show_failures(self) -> bool:
        return bool(self.evidence.logs.complaints)


def cause(
    ref: Ref,
    summary: str,
    confidence: float,
    evidence: Iterable[object],
    repairs: Iterable[Repair] = (),
    next_step: str = "",
) -> Cause:
    """`repairs` are alternatives, best first. `next_step` is for when there is none."""
    confidence = round(min(0.97, max(0.05, confidence)), 2)
    plans = [Plan(calls=list(r[1:]), summary=redact_text(r[0]), confidence=confidence, causes=[ref]) for r in repairs]
    distinct = [plan for index, plan in enumerate(plans) if plan.digest not in [p.digest for p in plans[:index]]]
    return Cause(
        kind=ref.kind,
        namespace=ref.namespace,
        name=ref.name,
        summary=redact_text(summary),
        confidence=confidence,
        evidence=list(dict.fromkeys(redact_text(str(item)) for item in evidence if item)),
        next_step="" if distinct else next_step,
        repairs=distinct,
    )
