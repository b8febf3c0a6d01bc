"""Case memory: what Pawl remembers of earlier incidents."""

from datetime import datetime
from enum import StrEnum

from pawl.domain.objects import Ref, Value
from pawl.domain.plans import Cause, DryRun


class RunKind(StrEnum):
    REAL = "real"
    DRILL = "drill"
    REHEARSAL = "rehearsal"

    @property
    def noun(self) -> str:
        return "real" if self is RunKind.REAL else f"a {self}"

    @property
    def prefix(self) -> str:
        """What a notification begins with, such as `[DRILL] `. Empty for a real incident."""
        return "" if self is RunKind.REAL else f"[{self.upper()}] "

    @property
    def meaning(self) -> str:
        return {
            RunKind.REAL: "Pawl will remember its cause and repair",
            RunKind.DRILL: "Pawl will not remember its cause or repair, and it earns no autonomy",
            RunKind.REHEARSAL: "Pawl will remember its cause and repair as injected, and it earns no autonomy",
        }[self]


class RememberedCause(Value):
    """A cause, reduced to what lets it be recognised again."""

    ref: Ref
    summary: str
    actions: list[str] = []
    by: str = ""
    """Who confirmed or refuted it."""

    @classmethod
    def of(cls, cause: Cause) -> "RememberedCause":
        actions = sorted({call.action for plan in cause.repairs for call in plan.calls})
        return cls(ref=cause.ref, summary=cause.summary, actions=actions)


class Resolution(Value):
    """A change that was tried in an earlier incident, and whether it helped."""

    change: DryRun
    held: bool


class PastIncident(Value):
    """An earlier incident with a confirmed or refuted cause, or a change whose result is known."""

    incident: str
    at: datetime
    workload: str
    kind: RunKind
    symptoms: list[str]
    confirmed: RememberedCause | None = None
    refuted: RememberedCause | None = None
    resolutions: list[Resolution] = []

    @property
    def lessons(self) -> list[str]:
        where = f"{self.incident} ({self.at:%Y-%m-%d}{'' if self.kind is RunKind.REAL else ', an injected fault'})"
        verdicts = {"confirmed": self.confirmed, "ruled out": self.refuted}
        return [
            *(f"{where}: {f.by} {word} {f.ref}: {f.summary}" for word, f in verdicts.items() if f),
            *(
                f"{where}: {'this helped' if each.held else 'this did not hold'}: {each.change.plan.summary}"
                for each in self.resolutions
            ),
        ]


class PastCases(Value):
    """Earlier trouble with the same workload."""

    occurrences: int = 0
    drills: int = 0
    """How many of the occurrences were injected."""
    lessons: list[str] = []


class Rationale(Value):
    """Why a change was proposed."""

    causes: list[Cause] = []
    symptoms: list[str] = []
    past_cases: PastCases = PastCases()
    diagnosis: str | None = None
    """The id of the calibration record whose diagnosis this change tests."""
    needs_approval: str = ""
    """Why it needs approval although the autonomy level `auto` is configured or granted."""
