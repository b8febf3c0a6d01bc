"""Request bodies and parameters, and the responses that only the API has. The others are the service's views."""

from typing import Annotated, Any, TypeVar

from fastapi import Path, Query
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from pawl.actions.registry import registry
from pawl.config.settings import NAMESPACE_PATTERN, Namespace
from pawl.domain.objects import Value
from pawl.domain.redaction import printable
from pawl.interfaces.web import MAX_REMARK
from pawl.ledger.holds import Halt
from pawl.service.governance import AutonomyView
from pawl.service.oncall import LONGEST_SNOOZE
from pawl.service.views import AlertView, IncidentView, Paginated, ProposalView

Listed = TypeVar("Listed", AlertView, IncidentView, ProposalView)


def _printable(value: Any) -> Any:
    return printable(value) if isinstance(value, str) else value


Text = Annotated[str, BeforeValidator(_printable)]
Remark = Annotated[str, Field(max_length=MAX_REMARK), BeforeValidator(_printable)]
NamespaceInPath = Annotated[str, Path(pattern=NAMESPACE_PATTERN)]
InNamespace = Annotated[str | None, Query(pattern=NAMESPACE_PATTERN)]
Id = Annotated[str, Path(max_length=100)]
ActionName = Annotated[str, Path(max_length=100, json_schema_extra={"enum": list(registry())})]
Limit = Annotated[int, Query(ge=1, le=500)]
Before = Annotated[str | None, Query(pattern=r"^[a-z]+-[0-9a-f]{1,20}$", description="The `next` of the last page.")]


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


class Why(RequestBody):
    reason: Remark = ""


class Grant(RequestBody):
    reason: Remark


class Snoozing(Why):
    seconds: float | None = Field(default=None, ge=1, le=LONGEST_SNOOZE, description="Default: service.take_over_for.")


class Mark(RequestBody):
    right: bool
    cause: Remark | None = Field(default=None, description="The true cause, as KIND/NAME, if it was wrong.")
    note: Remark = ""


class NewDrill(RequestBody):
    namespace: Namespace
    seconds: float = Field(default=1_200, ge=1, le=86_400)
    learn: bool = Field(default=False, description="Write to case memory, marked as injected.")
    stands_for: Remark | None = Field(default=None, max_length=100, description="Whose cases it counts toward.")
    cluster: Remark | None = Field(default=None, description="Refuse unless the service watches this cluster.")


class Ruling(RequestBody):
    cause: Remark | None
    confidence: float | None = Field(ge=0, le=1)
    correct: bool


class DrillEnd(RequestBody):
    problem: Remark | None = None
    ruling: Ruling | None = None


class ErrorResponse(Value):
    detail: str


class AlertCounts(Value):
    received: int
    new: int


class QueuedUndo(Value):
    transactions: list[str]


class HaltList(Value):
    halts: list[Halt]
    already_stopped: bool = Field(description="The red button had been pressed before, and that halt stays as it is.")


class ProbeStatus(Value):
    status: str = "ok"


class AutonomyList(AutonomyView):
    next: None = None


def page_of(items: list[Listed], limit: int) -> Paginated[Listed]:
    """One page of a list. If it is full, `next` is the id of its last item."""
    return Paginated(items=items, next=str(items[-1].id) if len(items) == limit else None)
