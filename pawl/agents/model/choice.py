"""Decides in code when a model is asked."""

from pawl.agents.case import CONVINCING, WELL_FOUNDED
from pawl.config import ModelConfig
from pawl.domain.objects import WORKLOAD_KINDS
from pawl.domain.plans import Cause, Plan
from pawl.domain.states import Outcome

THE_TEAMS_OWN = (*WORKLOAD_KINDS, "ConfigMap", "Pod", "Service")


def wants_review(config: ModelConfig, outcome: Outcome) -> bool:
    """Whether to ask a model if the namespace is healthy. Never if a symptom is measured, which settles that."""
    return outcome is Outcome.UNKNOWN or (outcome is Outcome.HEALTHY and config.consult == "first")


def wants_advice(config: ModelConfig, findings: list[Cause], own: Plan | None) -> bool:
    """Whether to ask a model for a diagnosis. `own` is the analysers' next plan.

    Never if a convincing cause lies in an object that others administer, since that must not be worked around.
    """
    if any(c.confidence >= CONVINCING and not c.repairs and c.kind not in THE_TEAMS_OWN for c in findings):
        return False
    return config.consult == "first" or own is None or own.confidence < WELL_FOUNDED
