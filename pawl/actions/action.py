"""The base class of actions. An action returns its writes as data, and never sends them."""

import json
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar

import jsonpatch
from pydantic import BaseModel, BeforeValidator, ConfigDict

from pawl.config import Timing
from pawl.domain.diff import apply, diff
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import ActionCall, BlastRadius, Step, Write
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.workloads import rollout_time

MAX_VALUE_LENGTH = 100_000
T = TypeVar("T")


def _from_json(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if len(value) > MAX_VALUE_LENGTH or value.count("[") + value.count("{") > 200:
        raise ValueError("is too long or too deeply nested")
    try:
        return json.loads(value)
    except ValueError as error:
        raise ValueError(f"is not valid JSON: {error}") from error


Structured = Annotated[T, BeforeValidator(_from_json)]
"""A list or map, which the command line gives as JSON."""


@dataclass(frozen=True)
class ActionContext:
    """What an action plans against: the namespace as the plan's earlier steps leave it, and the timing settings."""

    evidence: Evidence
    timing: Timing

    @property
    def view(self) -> ClusterState:
        return self.evidence.view

    def get(self, ref: Ref) -> Json:
        if ref not in self.view.objects:
            raise UsageError(f"{ref} does not exist" + (f" in namespace {ref.namespace}" if ref.namespace else ""))
        return self.view.objects[ref]

    def rollout_time(self, workload: Json) -> float:
        return self.timing.rollout or rollout_time(self.view, workload)

    def callers_of(self, ref: Ref) -> list[str]:
        users = self.evidence.dependencies.affected_by([ref]) - {ref}
        not_callers = ("Service", "HorizontalPodAutoscaler", "PodDisruptionBudget")
        return sorted(str(user) for user in users if user.kind not in not_callers)


class BaseAction(BaseModel):
    """The base of every action. A subclass's fields are its parameters, and its docstring is shown to users."""

    model_config = ConfigDict(frozen=True, extra="forbid", str_max_length=1_048_576)

    action: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]
    paths: ClassVar[tuple[str, ...]]
    """The fields it may change, with all that lies below them. `[]` stands for any item of a list."""
    reversible: ClassVar[bool] = True
    requires_approval: ClassVar[bool] = True
    executable: ClassVar[bool] = True
    has_dry_run: ClassVar[bool] = True

    @abstractmethod
    def step(self, context: ActionContext, target: Ref) -> Step: ...

    def on(self, target: Ref) -> ActionCall:
        """The call of this action, with its parameters, on a target."""
        return ActionCall(action=self.action, target=target, params=self.model_dump(mode="json", exclude_unset=True))

    def step_without_rollout(self, context: ActionContext, target: Ref, write: Write, seconds: float) -> Step:
        """A step that replaces no pod, and reaches the target's users within `seconds`."""
        return Step(
            call=self.on(target),
            writes=[write],
            blast_radius=BlastRadius(callers=context.callers_of(target)),
            propagation=seconds,
            lands_in=seconds,
            lands_early=True,
        )


def patch(before: Json, after: Json) -> Write:
    """The write that turns `before` into `after`."""
    changes = diff(before, after)
    operations = jsonpatch.make_patch(before, apply(before, changes)).patch
    return Write(
        verb="patch", target=Ref.of(before), uid=before["metadata"]["uid"], changes=changes, json_patch=operations
    )


def assign(obj: Json, values: Json) -> None:
    """Sets each key, or removes it where the value is None."""
    for key, value in values.items():
        if value is None:
            obj.pop(key, None)
        else:
            obj[key] = value
