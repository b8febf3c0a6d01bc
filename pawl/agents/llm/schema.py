"""The schemas of a model's replies.

The classes' names and docstrings are part of the JSON schema that a model is sent, and that checkpoints hash.
"""

from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from pawl.domain.plans import MAX_ACTIONS

MAX_LOOKS = 6


class Shape(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Look(Shape):
    tool: Literal["get", "describe", "logs", "promql", "changes"]
    target: str
    namespace: str | None = None
    container: str | None = None
    previous: bool | None = None
    skip: int | None = Field(default=None, ge=0)


class Citation(Shape):
    exhibit: str
    quote: str


class Assessment(Shape):
    outcome: Literal["healthy", "unhealthy", "unknown"]
    reason: str
    evidence: list[Citation] = Field(default=[], max_length=8)


class Suspect(Shape):
    target: str
    summary: str
    confidence: float = Field(ge=0, le=1)
    evidence: list[Citation] = Field(min_length=1, max_length=8)
    next_step: str | None = None


class Suspects(Shape):
    causes: list[Suspect] = Field(max_length=5)


class Order(Shape):
    action: str
    target: str
    params: dict[str, JsonValue] = {}


class Remedy(Shape):
    summary: str
    actions: list[Order] = Field(max_length=MAX_ACTIONS)
    evidence: list[Citation] = Field(default=[], max_length=MAX_ACTIONS)


Answer = TypeVar("Answer", Assessment, Suspects, Remedy)


class Move(Shape, Generic[Answer]):
    """Either further looks, or the answer."""

    look: list[Look] | None = Field(default=None, max_length=MAX_LOOKS)
    answer: Answer | None = None
