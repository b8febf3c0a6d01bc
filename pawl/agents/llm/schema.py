"""The arguments of the tools with which a model plans and concludes. Docstrings and descriptions are sent to it."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, JsonValue, model_validator

from pawl.actions.action import Structured
from pawl.domain.conversation import Decision
from pawl.domain.plans import MAX_ACTIONS

Quotes = Annotated[Structured[list[str]], Field(description="Lines of evidence, quoted.")]


class Arguments(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        """Some models give null for each argument that they do not use."""
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class Order(Arguments):
    action: str
    target: str
    params: Structured[dict[str, JsonValue]] = {}


Orders = Structured[Annotated[list[Order], Field(max_length=MAX_ACTIONS)]]


class TryOut(Arguments):
    """Show the diff and risk of some actions, or why they are refused. `finish` does this too."""

    actions: Orders


class Suspect(Arguments):
    target: str = Field(description="KIND/NAME")
    summary: str = Field(description="One sentence: the object, and what is wrong with it.")
    confidence: float = Field(ge=0, le=1)
    evidence: Quotes = []
    namespace: str | None = None


class ExpectedAnswer(Arguments):
    target: str = Field(max_length=400)
    port: int | None = None
    path: str = Field(default="/", max_length=2_000)
    status: int = Field(default=200, ge=200, le=399)
    contains: str | None = Field(default=None, max_length=200)


class Finish(Arguments):
    """Conclude. `repair` needs a cause, and `actions` or a `finding`. `hand_over` may have actions for a person."""

    decision: Decision
    summary: str = Field(description="Briefly: what the repair does, what a person should do, or why nothing.")
    causes: Structured[list[Suspect]] = []
    actions: Orders = []
    finding: int | None = Field(default=None, description="The number of a finding whose repair to make as it is.")
    check: Structured[ExpectedAnswer] | None = Field(
        default=None, description="If no symptom can show the gain: a `request` that fails now, and its right answer."
    )
    ruled_out: Structured[list[str]] = Field(default=[], description="KIND/NAME")


class Answer(Arguments):
    """Answer the question, in a few sentences."""

    text: str = Field(min_length=1)
    evidence: Quotes


class WrittenCall(Arguments):
    """A tool call as a person writes it, in a fork's reply."""

    name: str
    arguments: dict[str, JsonValue] = {}
