"""The graph's state. It is checkpointed as plain JSON, so that later releases can read it."""

from typing import Any, Self

from pawl.domain.cases import PastCases
from pawl.domain.conversation import Advice
from pawl.domain.forks import Steering
from pawl.domain.objects import Ref, Value
from pawl.domain.plans import Cause, DryRun, Plan
from pawl.domain.reports import Detection
from pawl.domain.states import Outcome


class Refusal(Value):
    """A plan that could not be proposed, and why."""

    reason: str
    preview: DryRun
    by_request: bool = False
    """True if a snooze or `observe` refused it."""


class Investigation(Value):
    """The state of one run, which each node takes and returns."""

    request: Plan | None = None
    """A plan that a person or an external agent chose. Pawl adds nothing to it."""
    ask: str = ""
    """The complaint with which a person started the run."""
    selected: list[Ref] = []
    """The objects to which a person narrowed the run. Empty for the whole namespace."""
    futile: bool = False
    """True if an external agent's plan had no symptom to cure, and its proposal says that it will be undone."""
    edge: str = ""
    """The name of the edge by which the last node left."""
    incident: str | None = None
    detection: Detection = Detection(outcome=Outcome.UNKNOWN)
    last_change: float = 0
    """When a transaction had last ended in the namespace, as of the evidence."""
    causes: list[Cause] = []
    """The causes of the latest diagnosis."""
    earlier_causes: list[Cause] = []
    diagnosis: str = ""
    """The id of the latest calibration record."""
    past_cases: PastCases = PastCases()
    advice: Advice = Advice()
    consulted_after: list[int] = []
    """For each time that a model was asked for a plan, how many had been proposed by then."""
    plan: Plan | None = None
    joint_plan: Plan | None = None
    """Repairs for faults that hide each other, to be proposed as one."""
    proposal: str = ""
    transactions: list[str] = []
    """The ids of the run's transactions. The last is the present one, which may not have been opened yet."""
    extending: bool = False
    """True while a further plan is being added to the open transaction."""
    refusals: list[Refusal] = []
    covered: bool = False
    """True if the remaining symptoms belong to the namespace's other incidents."""
    fresh_looks: int = 0
    """How often a stale proposal has sent the run back to `detect`."""
    steering: Steering = Steering()
    steering_notes: list[str] = []
    outcome: Outcome = Outcome.UNHEALTHY
    reason: str = ""

    @property
    def by_person(self) -> bool:
        return self.request is not None and self.request.outsider is None

    @property
    def needs_no_symptom(self) -> bool:
        return self.by_person or self.futile

    def then(self, edge: str, **changes: Any) -> Self:
        """A copy with these changes, which leaves the node by `edge`."""
        return self.model_copy(update={"edge": edge, **changes})
