"""What a run reports: its findings and attempts, its progress events, and the data for an incident's charts.

The chart data is stored, so that an incident can still be drawn after the cluster has changed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pawl.domain.cases import PastCases, RunKind
from pawl.domain.conversation import Usage
from pawl.domain.objects import Ref, Value
from pawl.domain.plans import ActionCall, Cause, DryRun, Plan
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


class TransactionResult(Value):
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
    def deserves_retry(self) -> bool:
        """Whether the attempt was cut short or could not be measured, and so says nothing about the plan."""
        unjudged = self.verdict in (None, Verdict.INCONCLUSIVE)
        return unjudged and self.state in (State.NOT_APPLIED, State.UNDONE)


class Attempt(Value):
    """One transaction of a run, with its changes and its result."""

    transaction: str
    previews: list[DryRun]
    """More than one if the transaction was extended."""
    result: TransactionResult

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
    preview: DryRun | None = None
    """A change that is waiting, was refused, or was only tried as a dry run."""
    notes: list[str] = []
    usage: Usage = Usage()
    kind: RunKind = RunKind.REAL
    past_cases: PastCases = PastCases()

    def overtaken(self, outcome: Outcome, reason: str) -> Self:
        """A copy with an outcome that was decided outside the run, and so with no change waiting any longer."""
        return self.model_copy(update={"outcome": outcome, "reason": reason, "proposal": None, "preview": None})


def rank_causes(causes: list[Cause], kept: Sequence[ActionCall] = ()) -> list[Cause]:
    """One cause for each object, likeliest first. A cause whose repair was measured to help comes first."""

    def is_proven(cause: Cause) -> bool:
        return any(all(call in kept for call in plan.calls) for plan in cause.repairs)

    best: dict[Ref, Cause] = {}
    for cause in sorted(causes, key=lambda cause: (not is_proven(cause), -cause.confidence)):
        best.setdefault(cause.ref, cause)
    return list(best.values())


@dataclass(frozen=True)
class ProgressEvent:
    """One line of a run's progress, for whoever is watching it."""

    stage: str
    text: str
    cause: Cause | None = None
    preview: DryRun | None = None
    routine: bool = False
    """True for one of a series of measurements. A display may show only the latest."""


ProgressListener = Callable[[ProgressEvent], None]


def ignore_progress(event: ProgressEvent) -> None:
    """The listener for a run that nobody watches."""


class SeveritySample(Value):
    at: datetime
    severity: float | None
    """None where it could not be measured."""


class DependencyGraph(Value):
    """The objects around an incident, and their dependencies, as the console draws them."""

    nodes: list[Ref] = []
    edges: list[tuple[Ref, Ref]] = []
    """Each goes from an object to one that it depends on."""
    ailing: list[Ref] = []
    causes: list[Ref] = []
    """Likeliest first."""
    left_out: int = 0
    """How many objects were too far from the unhealthy ones to be drawn."""
