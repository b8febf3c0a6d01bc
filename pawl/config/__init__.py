"""The configuration file: loaded once, frozen, and passed down."""

from pawl.config.checks import Check
from pawl.config.endpoints import EndpointConfig, ModelConfig, PrometheusConfig
from pawl.config.loader import load, locate, parse
from pawl.config.mistakes import explain
from pawl.config.runbooks import Runbook
from pawl.config.settings import Config
from pawl.config.slos import Slo, valid_promql
from pawl.config.timing import Timing
from pawl.config.writes import Writes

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
