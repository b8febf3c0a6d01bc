"""The tools' parameters. Their descriptions are the only manual that an agent reads."""

import json
from typing import Annotated

from pydantic import Field, JsonValue, StringConstraints, field_validator

from pawl.actions.registry import registry
from pawl.agents.model.answers import Order
from pawl.config.section import NAMESPACE_PATTERN
from pawl.domain.objects import Json
from pawl.domain.plans import MAX_ACTIONS

MAX_PARAMS = 20_000
MAX_BRACKETS = 200
MAX_REASON = 280
"""So that the reason, with the words that introduce it, fits in one line of a Slack card."""

Namespace = Annotated[str, Field(pattern=NAMESPACE_PATTERN, description="A Kubernetes namespace.")]
Target = Annotated[str, Field(min_length=1, max_length=400, description="KIND/NAME, such as deployment/web.")]
Name = Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9.]{0,252}$")]
Skip = Annotated[int, Field(ge=0, le=100_000, description="Lines to leave out, to read on where an answer was cut.")]
ProposalId = Annotated[str, Field(pattern=r"^prop-[0-9a-f]{1,20}$", description="As `propose` or `proposals` gave it.")]
Reason = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_REASON),
    Field(description="Why this should help, and on what evidence. The person who decides reads it."),
]


class Action(Order):
    action: str = Field(max_length=100, json_schema_extra={"enum": list(registry())})
    target: Target
    params: dict[str, JsonValue] = Field(default={}, description="The `actions` tool has each action's schema.")

    @field_validator("params")
    @classmethod
    def _bounded(cls, params: Json) -> Json:
        text = json.dumps(params, ensure_ascii=False)
        if len(text) > MAX_PARAMS or text.count("[") + text.count("{") > MAX_BRACKETS:
            raise ValueError(f"may have at most {MAX_PARAMS} characters and {MAX_BRACKETS} lists or maps")
        return params


Actions = Annotated[
    list[Action],
    Field(min_length=1, max_length=MAX_ACTIONS, description="Applied in order, and kept or undone as one."),
]
