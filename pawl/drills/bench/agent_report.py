"""What an agent reports of its own work: the JSON of `pawl run`, of which every part is optional."""

from pydantic import Field, ValidationError

from pawl.config import explain
from pawl.domain.conversation import Usage
from pawl.domain.objects import Value

DETECTED_OUTCOMES = ("unhealthy", "resolved", "improved", "awaiting_approval", "escalated")


class ReportedCause(Value):
    kind: str
    name: str
    namespace: str | None = None
    summary: str = ""
    confidence: float | None = Field(default=None, ge=0, le=1)

    @property
    def target(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


class ReportedSymptom(Value):
    summary: str = ""


class ReportedChange(Value):
    actions: list[object] = []
    diff: list[object] = []
    state: str | None = None
    by_model: bool = False

    @property
    def size(self) -> int:
        return max(len(self.actions), len(self.diff))


class AgentReport(Value):
    outcome: str | None = None
    reason: str = ""
    symptoms: list[ReportedSymptom] = []
    causes: list[ReportedCause] = []
    attempts: list[ReportedChange] = []
    change: ReportedChange | None = None
    tokens: int | None = Field(default=None, ge=0)
    model: Usage = Usage()
    broke_down: bool = False
    """The agent crashed, ran out of time, or printed something unreadable that may have been an alarm."""

    def about(self, namespace: str) -> "AgentReport":
        """What a report on the whole cluster says of this namespace and of those named after it."""
        causes = [cause for cause in self.causes if (cause.namespace or cause.name).startswith(namespace)]
        symptoms = [symptom for symptom in self.symptoms if namespace in symptom.summary]
        only_elsewhere = self.outcome == "unhealthy" and not causes and not symptoms
        outcome = "healthy" if only_elsewhere else self.outcome
        return self.model_copy(update={"outcome": outcome, "causes": causes, "symptoms": symptoms})


def read_report(output: bytes, otherwise: str, ended_well: bool = True) -> AgentReport:
    """Parses an agent's standard output.

    If it is empty or unreadable, the report gives `otherwise` as its reason, and the agent is still judged on what it
    did.
    """
    if not output.strip():
        return AgentReport(reason=otherwise, broke_down=not ended_well)
    try:
        return AgentReport.model_validate_json(output)
    except ValidationError as error:
        return AgentReport(reason=f"{otherwise}; its output is not a report: {explain(error)}", broke_down=True)
