"""Why is the namespace unhealthy?"""

from pawl.agents.analysers import bad_image, bad_rollout, config_value, scaled_to_zero, target_port, unexplained
from pawl.agents.case import Case
from pawl.domain.plans import Cause
from pawl.domain.signals import Reading
from pawl.sensing.evidence import Evidence

ANALYSERS = (target_port, scaled_to_zero, bad_image, bad_rollout, config_value)


def diagnose(evidence: Evidence, symptoms: list[Reading]) -> list[Cause]:
    """Likeliest first. One object may have several causes."""
    case = Case(evidence, symptoms)
    causes = [cause for analyser in ANALYSERS for cause in analyser.analyse(case)]
    return sorted([*causes, *unexplained.analyse(case, causes)], key=lambda cause: -cause.confidence)
