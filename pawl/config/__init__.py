"""The configuration file: loaded once, frozen, and passed down."""

import os
import warnings
from collections import Counter
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError

from pawl.config.checks import Check
from pawl.config.endpoints import EndpointConfig, ModelConfig, PrometheusConfig
from pawl.config.files import expanded, read_text
from pawl.config.governance import Autonomy, BreakerLimits
from pawl.config.mistakes import explain, explain_by_line, yaml_problem
from pawl.config.runbooks import Runbook
from pawl.config.section import Section
from pawl.config.service import Service
from pawl.config.slos import Slo, valid_promql
from pawl.config.timing import Timing
from pawl.config.writes import Writes
from pawl.config.yaml_limits import check_limits
from pawl.domain.errors import UsageError
from pawl.domain.plans import MAX_ACTIONS
from pawl.domain.signals import Weights

__all__ = [
    "Check",
    "Config",
    "EndpointConfig",
    "ModelConfig",
    "PrometheusConfig",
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


def locate(path: Path | None) -> Path | None:
    chosen = path or os.environ.get("PAWL_CONFIG")
    return expanded(chosen).absolute() if chosen else None


def load(path: Path | None) -> Config:
    return Config() if path is None else parse(read_text(path), str(path))


class _Constructor(SafeConstructor):
    """No setting is a time, and Kubernetes too reads a bare date as text."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


def parse(text: str, name: str) -> Config:
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _Constructor
    try:
        check_limits(YAML(typ="safe", pure=True).parse(text), name)
        with warnings.catch_warnings(action="ignore"):  # They quote the file's lines.
            tree = reader.compose(text)
            document = reader.constructor.construct_document(tree) if tree else None
        return Config.model_validate({} if document is None else document)
    except RecursionError as error:
        raise UsageError(f"{name} is nested too deeply") from error
    except ValidationError as error:
        raise UsageError(f"{name}: {explain_by_line(error, tree, Config)}") from error
    except (YAMLError, ValueError, TypeError, LookupError, AttributeError, AssertionError, OverflowError) as error:
        raise UsageError(f"{name} is not valid YAML: {yaml_problem(error)}") from error
