"""Works out a plan's writes and their risks, with no request to the cluster."""

from collections.abc import Iterator
from dataclasses import replace

from pawl.actions.action import ActionContext
from pawl.actions.registry import action_for
from pawl.actions.risk_table import risk_of
from pawl.config import Timing
from pawl.domain.diff import apply
from pawl.domain.plans import Plan, Step, Write
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence


def steps_of(plan: Plan, evidence: Evidence, timing: Timing) -> Iterator[Step]:
    for call in plan.calls:
        yield (step := action_for(call).step(ActionContext(evidence, timing), call.target))
        evidence = replace(evidence, view=view_after(evidence.view, step.writes))


def with_risks(evidence: Evidence, steps: list[Step]) -> list[Step]:
    """The steps, with each write's class of risk."""
    classified = []
    for step in steps:
        writes = []
        for write in step.writes:
            writes.append(write.model_copy(update={"risk": risk_of(evidence, step, write)}))
            evidence = replace(evidence, view=view_after(evidence.view, [write]))
        classified.append(step.model_copy(update={"writes": writes}))
    return classified


def view_after(view: ClusterState, writes: list[Write]) -> ClusterState:
    for write in writes:
        view = view.including([write.body or apply(view.objects[write.target], write.changes)])
    return view
