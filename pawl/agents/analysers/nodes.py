"""A node that is down, short of something or starved, and takes its pods with it."""

from collections.abc import Iterator

from pawl.agents.case import Case, cause
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.sensing.pods import is_serving

STALLS_ITS_PODS, MAY_SLOW_THEM = 0.75, 0.45
"""Confidences in a node as the cause. Neither is so high as to rule out a recorded change."""


def analyse_nodes(case: Case) -> Iterator[Cause]:
    """Finds a node that is down, under pressure or starved, and takes its pods with it."""
    view = case.view
    for name, troubles in case.node_troubles.items():
        pods = [
            (Ref.of(w), pod) for w in view.workloads for pod in view.pods_of(w) if pod["spec"].get("nodeName") == name
        ]
        hurt = list(dict.fromkeys(ref for ref, pod in pods if not is_serving(pod, view.taken_at)))
        if hurt or (pods and case.evidence.metric_symptoms):
            node = Ref(kind="Node", name=name)
            yield cause(
                node,
                f"{node} is in trouble: {troubles[0]}",
                STALLS_ITS_PODS if hurt else MAY_SLOW_THEM,
                [*troubles[:3], hurt and f"pods on it that do not serve: those of {', '.join(map(str, hurt[:5]))}"],
                next_step=f"relieve or replace the node: start with `kubectl describe {node}`",
                explains=hurt,
            )
