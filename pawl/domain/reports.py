"""What a run reports: its findings and attempts, its progress events, and the data for an incident's charts.

The chart data is stored, so that an incident can still be drawn after the cluster has changed.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from pydantic import Field

from pawl.domain.cases import PastCases, RunKind
from pawl.domain.conversation import Usage
from pawl.domain.git import PullRequestStatus
from pawl.domain.objects import Ref, Value
from pawl.domain.plans import ActionCall, Cause, DryRun, Plan
from pawl.domain.signals import Reading
from pawl.domain.states import Outcome, State, Verdict

FEW = 5


class Gap(Value):
    """Something that could not be examined."""

    what: list[str]
    """Kinds, API groups or objects."""
    why: str
    bars_health: bool = False
    """True if the namespace cannot be called healthy without it."""
    bars_resolved: bool = Field(default=False, exclude_if=lambda bars: not bars)
    """True if it is ordinary by itself, and may hide a second part of a fault that was just repaired."""

    def __str__(self) -> str:
        return f"{self.why}: {a_few_of(self.what)}"


class Coverage(Value):
    """What a report examined, and what it could not."""

    objects: dict[str, int] = {}
    """How many objects of each kind were examined. A custom resource's kind is written `Kind.group`."""
    kinds: int = 0
    """How many kinds were listed, including those with no objects."""
    namespaces: list[str] = []
    logs: bool = False
    """Whether pods' logs were read."""
    signals: int = 0
    """How many SLOs, alerts and checks were read."""
    gaps: list[Gap] = []
    selected: list[Ref] = Field(default=[], exclude_if=lambda refs: not refs)
    """The objects that a person named. The outcome is then only about them and what they depend on."""
    other_symptoms: list[str] = Field(default=[], exclude_if=lambda others: not others)
    """What has symptoms outside that selection."""

    @property
    def why_unknown(self) -> str:
        """Why the namespace cannot be called healthy. Empty if nothing that bears on health was missed."""
        return "; ".join(str(gap) for gap in self.gaps if gap.bars_health)

    @property
    def why_unresolved(self) -> str:
        """Why a repair that ended the symptoms is not known to have ended the fault. Empty if nothing casts doubt."""
        return "; ".join(str(gap) for gap in self.gaps if gap.bars_health or gap.bars_resolved)

    @property
    def summary(self) -> str:
        """One sentence on what was examined. Empty for a report that recorded no coverage."""
        if not self.kinds:
            return ""
        where = a_few_of(self.namespaces) if len(self.namespaces) <= FEW else f"{len(self.namespaces)} namespaces"
        parts = [
            f"{sum(self.objects.values())} objects in {where} ({self.kinds} kinds listed)",
            *(["pods' logs"] if self.logs else []),
            *([f"{self.signals} SLOs, alerts or checks"] if self.signals else []),
        ]
        callers = " Calls from other namespaces were not examined." if self._may_have_unseen_callers else ""
        return f"Examined {', '.join(parts)}.{callers}"

    @property
    def _may_have_unseen_callers(self) -> bool:
        return len(self.namespaces) == 1 and "Service" in self.objects

    @classmethod
    def merged(cls, parts: Sequence["Coverage"]) -> "Coverage":
        """The coverage of several namespaces together."""
        objects: Counter[str] = Counter()
        missed: dict[tuple[str, bool, bool], set[str]] = {}
        for part in parts:
            objects.update(part.objects)
            for gap in part.gaps:
                missed.setdefault((gap.why, gap.bars_health, gap.bars_resolved), set()).update(gap.what)
        return cls(
            objects=dict(sorted(objects.items())),
            kinds=max((part.kinds for part in parts), default=0),
            namespaces=list(dict.fromkeys(namespace for part in parts for namespace in part.namespaces)),
            logs=any(part.logs for part in parts),
            signals=sum(part.signals for part in parts),
            gaps=[
                Gap(what=sorted(what), why=why, bars_health=bars_health, bars_resolved=bars_resolved)
                for (why, bars_health, bars_resolved), what in missed.items()
            ],
            selected=list(dict.fromkeys(ref for part in parts for ref in part.selected)),
            other_symptoms=[each for part in parts for each in part.other_symptoms],
        )


def a_few_of(names: Sequence[str], most: int = FEW) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


class Detection(Value):
    """Whether a namespace is healthy, and its symptoms if it is not."""

    outcome: Outcome
    severity: float = 0
    symptoms: list[Reading] = []
    passing: bool = False
    """True if every symptom looks about to end by itself."""
    notes: list[str] = []
    coverage: Coverage = Coverage()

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

    @property
    def may_stay(self) -> bool:
        """Whether its verdict lets the change stay, even if it has been taken back since."""
        return self.verdict is not None and self.verdict.keeps

    @property
    def helped(self) -> bool:
        """Whether the change was measured to help, even if it has been taken back since."""
        return self.verdict in (Verdict.RECOVERED, Verdict.IMPROVED)

    @property
    def may_be_offered_again(self) -> bool:
        """Whether nothing was measured against the plan. A person who undid a repair can still reject it for good."""
        return self.deserves_retry or (self.helped and self.state is State.UNDONE)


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
    pull_requests: list[PullRequestStatus] = []
    proposal: str | None = None
    preview: DryRun | None = None
    """A change that is waiting, was refused, or was only tried as a dry run."""
    notes: list[str] = []
    usage: Usage = Usage()
    kind: RunKind = RunKind.REAL
    past_cases: PastCases = PastCases()
    coverage: Coverage = Coverage()
    covered: bool = False
    """True if the remaining symptoms belong to the namespace's other incidents."""
    blocked_by: str = ""
    """The halt or the breaker that keeps Pawl from writing, as of the report."""

    @property
    def proven(self) -> list[ActionCall]:
        """The calls that were measured to help."""
        return [call for each in self.attempts if each.result.helped for plan in each.plans for call in plan.calls]

    def overtaken(self, outcome: Outcome, reason: str) -> Self:
        """A copy with an outcome that was decided outside the run, and so with no change waiting any longer."""
        nothing_waits = {"proposal": None, "preview": None, "covered": False}
        return self.model_copy(update={"outcome": outcome, "reason": reason, **nothing_waits})


def rank_causes(causes: list[Cause], kept: Sequence[ActionCall] = ()) -> list[Cause]:
    """One cause for each object, likeliest first. One whose repair was measured to help leads, and then a model's."""
    best: dict[Ref, Cause] = {}
    for cause in sorted(
        causes, key=lambda cause: (not cause.is_repaired_by(kept), not cause.by_model, -cause.confidence)
    ):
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
