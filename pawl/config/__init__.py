"""The configuration file: loaded once, frozen, and passed down."""

from pawl.config.error_messages import explain
from pawl.config.loader import load, locate, parse
from pawl.config.settings import (
    Check,
    Config,
    EndpointConfig,
    ModelConfig,
    PrometheusConfig,
    RunbookConfig,
    Slo,
    Timing,
    Writes,
    valid_promql,
)

__all__ = [
    "Check",
    "Config",
    "EndpointConfig",
    "ModelConfig",
    "PrometheusConfig",
    "RunbookConfig",
    "Slo",
    "Timing",
    "Writes",
    "explain",
    "load",
    "locate",
    "parse",
    "valid_promql",
]
