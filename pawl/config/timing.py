"""How long Pawl waits."""

from typing import Self

from pydantic import Field, model_validator

from pawl.config.section import Seconds, Section


class Timing(Section):
    hold: Seconds = 20
    deadline: Seconds = 600
    lease: Seconds = 15
    rollout: Seconds | None = Field(
        default=None, description="The longest that a rollout may take. By default, each workload's own times say."
    )
    config_propagation: Seconds = 90
    controller_hold: Seconds = 60
    proposal_expiry: Seconds = 900
    api_patience: Seconds = 60

    @model_validator(mode="after")
    def _hold_fits(self) -> Self:
        if self.hold >= self.deadline:
            raise ValueError("hold must be shorter than deadline, or no change could ever be kept")
        return self
