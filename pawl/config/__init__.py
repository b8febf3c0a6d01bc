"""The configuration file: loaded once, frozen, and passed down."""

import os
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from pawl.config.endpoints import EndpointConfig, ModelConfig
from pawl.config.files import read_text
from pawl.config.governance import Autonomy, BreakerLimits
from pawl.config.mistakes import explain, explain_by_line, yaml_problem
from pawl.config.runbooks import Runbook
from pawl.config.section import Section
from pawl.config.service import Service
from pawl.config.slos import Slo, valid_promql
from pawl.config.timing import Timing
from pawl.config.writes import Writes
from pawl.domain.errors import UsageError
from pawl.domain.plans import MAX_ACTIONS
from pawl.domain.signals import Weights

__all__ = [
    "Config",
    "EndpointConfig",
    "ModelConfig",
    "Runbook",
    "Slo",
    "Timing",
    "Writes",
    "explain",
    "load",
    "locate",
    "parse",
    "valid_promql",
]


class Config(Section):
    prometheus: EndpointConfig | None = None
    jaeger: EndpointConfig | None = None
    model: ModelConfig | None = None
    slos: list[Slo] = []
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
        names = [(slo.namespace, slo.name) for slo in self.slos]
        if repeated := [name for namespace, name in names if names.count((namespace, name)) > 1]:
            raise ValueError(f"two SLOs in one namespace are named {repeated[0]!r}")
        return self

    @model_validator(mode="after")
    def _runbooks_can_be_judged(self) -> Self:
        names = [(runbook.namespace, runbook.name) for runbook in self.runbooks]
        for runbook in self.runbooks:
            if names.count((runbook.namespace, runbook.name)) > 1:
                raise ValueError(f"two runbooks in one namespace are named {runbook.name!r}")
            if runbook.timeout + runbook.takes_effect_in + self.timing.hold >= self.timing.deadline:
                raise ValueError(f"the runbook {runbook.name!r} may take longer than timing.deadline allows")
        return self


def locate(path: Path | None) -> Path | None:
    chosen = path or os.environ.get("PAWL_CONFIG")
    return Path(chosen).expanduser().absolute() if chosen else None


def load(path: Path | None) -> Config:
    return Config() if path is None else parse(read_text(path), str(path))


def parse(text: str, name: str) -> Config:
    reader = YAML(typ="safe", pure=True)
    try:
        tree = reader.compose(text)
        document = reader.constructor.construct_document(tree) if tree else None
        return Config.model_validate({} if document is None else document)
    except RecursionError as error:
        raise UsageError(f"{name} is nested too deeply") from error
    except ValidationError as error:
        raise UsageError(f"{name}: {explain_by_line(error, tree, Config)}") from error
    except (YAMLError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise UsageError(f"{name} is not valid YAML: {yaml_problem(error)}") from error
