"""The inputs of a conversation with a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pawl.agents.case import Case
from pawl.agents.model.clerk import Clerk
from pawl.agents.model.scope import Scope
from pawl.domain.advice import Exchange
from pawl.domain.errors import ModelError
from pawl.domain.plans import Cause, Plan
from pawl.domain.steering import Steering
from pawl.sensing.senses import Senses
from pawl.tools.model import Model


@dataclass(frozen=True)
class Sitting:
    """All that the model's loop, its tools and the validation of its answers work from. It is not checkpointed."""

    endpoint: Model | None
    """None for an external agent, which uses the tools and the validation, and is asked nothing."""
    senses: Senses
    case: Case
    findings: list[Cause] = field(default_factory=list)
    """The analysers' causes."""
    spent: Sequence[tuple[Plan, str]] = ()
    """The plans that may not be proposed again, each with what came of it."""
    steering: Steering = field(default_factory=Steering)
    exchanges: list[Exchange] = field(default_factory=list)
    """The requests and replies so far, to which the loop appends."""

    @property
    def model(self) -> Model:
        if self.endpoint is None:
            raise ModelError("there is no model to ask")
        return self.endpoint

    @cached_property
    def clerk(self) -> Clerk:
        return Clerk(self.case.evidence)

    @cached_property
    def scope(self) -> Scope:
        return Scope(self.case, self.findings)
