"""What a run found and did."""

from collections.abc import Sequence
from typing import Self

from pawl.domain.advice import Usage
from pawl.domain.cases import PastCases, RunKind
from pawl.domain.objects import Ref, Value
from pawl.domain.plans import Call, Cause, Plan, Preview
from pawl.domain.signals import Reading
from pawl.domain.states import Outcome, State, Verdict


class Detection(Value):
    """Whether a namespace is healthy, and its symptoms if it is not."""

    outcome: Outcome
    severity: float = 0
    symptoms: list[Reading] = []
    passing: bool = False
    """True if every symptom looks about to end by itself."""
    notes: list[str] = []

    @property
    def measured_severity(self) -> float | None:
        return None if self.outcome is Outcome.UNKNOWN else self.severity


class Result(Value):
    """How a transaction ended."""

    state: State
    verdict: Verdict | None = None
    reason: str = ""
    severity_before: float | None = None
    severity_after: float | None = None
    """The severity with the change in place, when it was judged."""
    severity_peak: float | None = None
    severity_restored: float | None = None
    """The severity after the undo."""
    reverted_by: str = ""
    interrupted: bool = False
    """True if Pawl's process ended before the verdict."""

    @property
    def says_nothing_of_the_plan(self) -> bool:
        """Whether the attempt was cut short or could not be measured, and so says nothing about the plan."""
        unjudged = self.verdict in (None, Verdict.INCONCLUSIVE)
        return unjudged and self.state in (State.NOT_APPLIED, State.UNDONE)


class Attempt(Value):
    """One transaction of a run, with its changes and its result."""

    transaction: str
    previews: list[Preview]
    """More than one if the transaction was extended."""
    result: Result

    @property
    def plans(self) -> list[Plan]:
        return [preview.plan for preview in self.previews]


class Report(Value):
    """What a run found and did."""

    incident: str | None = None
    context: str = ""
    namespace: str = ""
    outcome: Outcome
    reason: str = ""
    severity: float = 0
    symptoms: list[Reading] = []
    causes: list[Cause] = []
    attempts: list[Attempt] = []
    proposal: str | None = None
    preview: Preview | None = None
    """A change that is waiting, was refused, or was only tried as a dry run."""
    notes: list[str] = []
    usage: Usage = Usage()
    kind: RunKind = RunKind.REAL
    past_cases: PastCases = PastCases()

    def overtaken(self, outcome: Outcome, reason: str) -> Self:
        """A copy with an outcome that was decided outside the run, and so with no change waiting any longer."""
        return self.model_copy(update={"outcome": outcome, "reason": reason, "proposal": None, "preview": None})


def merged(causes: list[Cause], kept: Sequence[Call] = ()) -> list[Cause]:
    """One cause for each object, likeliest first. A cause whose repair was measured to help comes first."""

    def is_proven(cause: Cause) -> bool:
        return any(all(call in kept for call in plan.calls) for plan in cause.repairs)

    best: dict[Ref, Cause] = {}
    for cause in sorted(causes, key=lambda cause: (not is_proven(cause), -cause.confidence)):
        best.setdefault(cause.ref, cause)
    return list(best.values())
