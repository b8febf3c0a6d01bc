"""The base class of actions. An action returns its writes as data, and never sends them."""

import json
import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, TypeVar

import jsonpatch
from pydantic import BaseModel, BeforeValidator, ConfigDict

from pawl.config import Timing
from pawl.domain.diff import apply, full_diff
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import ActionCall, BlastRadius, Step, Write
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.reference_fields import as_seen_from
from pawl.evidence.workloads import rollout_time

MAX_VALUE_LENGTH = 100_000
MAX_NESTING = 40
ANY_KIND = "*"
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


def without_nulls(value: Any, depth: int = 0) -> Any:
    """A copy of a JSON value without the null fields, which the API server takes as absent."""
    if depth > MAX_NESTING or (isinstance(value, float) and not math.isfinite(value)):
        raise ValueError("is too deeply nested, or holds a number that JSON does not have")
    if isinstance(value, dict):
        return {key: without_nulls(item, depth + 1) for key, item in value.items() if item is not None}
    return [without_nulls(item, depth + 1) for item in value] if isinstance(value, list) else value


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
        users, namespace = self.evidence.dependencies.affected_by([ref]), self.view.namespace
        users |= {caller for called, caller in self.evidence.called_from_outside.items() if called in users}
        not_callers = ("Service", "HorizontalPodAutoscaler", "PodDisruptionBudget")
        return sorted(as_seen_from(namespace, user) for user in users - {ref} if user.kind not in not_callers)

    def step_without_rollout(self, call: ActionCall, write: Write, seconds: float) -> Step:
        """A step that replaces no pod, and reaches the target's users within `seconds`."""
        return Step(
            call=call,
            writes=[write],
            blast_radius=BlastRadius(callers=self.callers_of(call.target)),
            propagation=seconds,
            lands_in=seconds,
            lands_early=True,
        )


class BaseAction(BaseModel):
    """The base of every action. A subclass's fields are its parameters, and its docstring is shown to users."""

    model_config = ConfigDict(frozen=True, defer_build=True, extra="forbid", str_max_length=1_048_576)

    action: ClassVar[str]
    kinds: ClassVar[tuple[str, ...]]
    paths: ClassVar[tuple[str, ...] | None]
    """The fields it may change, with all below them. `[]` stands for any list item. None allows any field."""
    reversible: ClassVar[bool] = True
    requires_approval: ClassVar[bool] = True
    executable: ClassVar[bool] = True
    has_dry_run: ClassVar[bool] = True

    @abstractmethod
    def step(self, context: ActionContext, target: Ref) -> Step: ...

    def on(self, target: Ref) -> ActionCall:
        """The call of this action, with its parameters, on a target."""
        return ActionCall(action=self.action, target=target, params=self.model_dump(mode="json", exclude_unset=True))


def patch(before: Json, after: Json) -> Write:
    """The write that turns `before` into `after`."""
    changes = full_diff(before, after)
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
