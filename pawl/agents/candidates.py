"""What an analyser reports: a possible cause, with the facts about it and no confidence."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import StrEnum

from pawl.domain.objects import Ref
from pawl.domain.plans import ActionCall, Basis, Cause, Plan
from pawl.domain.redaction import redact_text

Repair = tuple[str, *tuple[ActionCall, ...]]
"""A repair's summary, followed by its action calls."""


class Finding(StrEnum):
    """What was found about the object, most specific first."""

    BROKEN_REFERENCE = "broken_reference"
    """A name, key, port or selector leads nowhere."""
    STATEMENT = "statement"
    """Kubernetes, or a failing program, says what is wrong with it."""
    RUNBOOK = "runbook"
    """It shows the symptom for which its operators wrote a runbook."""
    CHANGE = "change"
    """It was edited, scaled, created or deleted."""
    LAST_RESORT = "last_resort"
    """Nothing shows what is wrong, and a restart, an eviction or more replicas may help."""
    FAILURE = "failure"
    """It fails, and nothing more is known."""


@dataclass(frozen=True)
class Candidate:
    """One finding about one object. An analyser reports all that it finds, and `ranking` weighs and merges them."""

    ref: Ref
    """The object at fault, which may no longer exist."""
    summary: str
    finding: Finding
    evidence: Sequence[object] = ()
    """Each item is shown as text, redacted. Empty ones are left out."""
    repairs: Sequence[Repair] = ()
    """Alternatives, best first."""
    next_step: str = ""
    """What a person should do, if there is no repair."""
    failing: Collection[Ref] = ()
    """The objects that are seen to fail where the fault lies: the object itself, or those that use it directly."""
    changed_at: float | None = None
    """When the fault's field or object changed. Where only a period is known, its moment nearest to the onset."""
    worked_before: bool = False
    """The value or object that the first repair brings back has been seen to work."""
    quoted: bool = False
    """A log line, an event or a status names the field or value at fault."""
    seldom_harmful: bool = False
    """The change is of a sort that rarely breaks anything, such as a new annotation or a raised limit."""
    loses_intent: bool = False
    """Taking the change back also removes what was meant, such as a new constraint, so a correction comes first."""

    def plans(self, confidence: float) -> list[Plan]:
        return [
            Plan(calls=calls, summary=redact_text(summary), confidence=stated(confidence), causes=[self.ref])
            for summary, *calls in self.repairs
        ]

    def as_cause(self, confidence: float, basis: Basis | None = None) -> Cause:
        """The candidate as it is reported and stored, redacted."""
        return Cause(
            kind=self.ref.kind,
            namespace=self.ref.namespace,
            name=self.ref.name,
            group=self.ref.group,
            summary=redact_text(self.summary),
            confidence=stated(confidence),
            evidence=list(dict.fromkeys(redact_text(str(item)) for item in self.evidence if item)),
            next_step="" if self.repairs else self.next_step,
            repairs=self.plans(confidence),
            explains=sorted(self.failing, key=str),
            basis=basis or (Basis.CHANGE if self.finding is Finding.CHANGE else Basis.OBSERVED),
            is_a_named_change=self.finding is Finding.CHANGE and self.quoted and self.worked_before,
        )


def stated(confidence: float) -> float:
    """A confidence as it is shown. No diagnosis is certain, and 1 marks a plan that a person dictated."""
    return round(min(0.97, max(0.01, confidence)), 2)
