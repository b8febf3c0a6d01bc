"""The top level of the configuration file."""

from collections import Counter
from typing import Literal, Self

from pydantic import Field, model_validator

from pawl.config.checks import Check
from pawl.config.endpoints import EndpointConfig, ModelConfig, PrometheusConfig
from pawl.config.governance import Autonomy, BreakerLimits
from pawl.config.runbooks import Runbook
from pawl.config.section import Section
from pawl.config.service import Service
from pawl.config.slos import Slo
from pawl.config.timing import Timing
from pawl.config.writes import Writes
from pawl.domain.plans import MAX_ACTIONS
from pawl.domain.signals import Weights


class Config(Section):
    prometheus: PrometheusConfig | None = None
    jaeger: EndpointConfig | None = None
    model: ModelConfig | None = None
    slos: list[Slo] = []
    checks: list[Check] = Field(default=[], max_length=1_000)
    lock_scope: Literal["cluster", "namespace"] = "cluster"
    cluster_id: str | None = None
    secret_times: bool | None = None
    runbooks: list[Runbook] = []
    writes: Writes = Writes()
    timing: Timing = Timing()
    weights: Weights = Weights()
    max_actions: int = Field(default=MAX_ACTIONS, ge=1, le=MAX_ACTIONS)
    max_attempts: int = Field(default=5, ge=1, le=20)
    breaker: BreakerLimits = BreakerLimits()
    autonomy: Autonomy = Autonomy()
    service: Service = Service()

    @model_validator(mode="after")
    def _slos_can_be_read(self) -> Self:
        if self.slos and not self.prometheus:
            raise ValueError("slos need a prometheus section")
        return self

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        for plural, entries in (("SLOs", self.slos), ("checks", self.checks), ("runbooks", self.runbooks)):
            counts = Counter((entry.namespace, entry.name) for entry in entries)
            if repeated := [name for (_, name), count in counts.items() if count > 1]:
                raise ValueError(f"two {plural} in one namespace are named {repeated[0]!r}")
        return self

    @model_validator(mode="after")
    def _runbooks_can_be_judged(self) -> Self:
        for runbook in self.runbooks:
            if runbook.timeout + runbook.takes_effect_in + self.timing.hold >= self.timing.deadline:
                raise ValueError(f"the runbook {runbook.name!r} may take longer than timing.deadline allows")
        return self
