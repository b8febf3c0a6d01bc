"""Undoing a StatefulSet's bad template takes an eviction. No serving pod is risked unless that would be allowed."""

from pawl.domain.errors import ClusterError, RefusedError
from pawl.domain.objects import Json, Ref, dig, name_of
from pawl.domain.plans import Step
from pawl.sensing.pods import is_serving
from pawl.sensing.view import View
from pawl.transaction.budgets import budgets_over, changes_a_template, pods_taken_down
from pawl.transaction.writer import Writer

RISK = "if the new pod of {} never became ready, an undo would have to evict it"


def check_way_back(writer: Writer, view: View, step: Step) -> None:
    """Refuses to risk a StatefulSet's serving pod if the undo would be blocked.

    Undoing a bad template takes an eviction, which has to be allowed. `view` holds the step's result.
    """
    if not (changes_a_template(step) and any(write.inverse for write in step.writes)):
        return
    for ref in (ref for ref in step.rollouts if ref.kind == "StatefulSet"):
        workload = view.objects[ref]
        serving = [pod for pod in view.pods_of(workload) if is_serving(pod, view.taken_at)]
        if serving and (down := pods_taken_down(view, workload, step)):
            for budget in budgets_over(view, workload):
                _check_eviction_budget(ref, budget, down)
            _try_eviction(writer, ref, serving[0])


def _check_eviction_budget(ref: Ref, budget: Json, down: int) -> None:
    # An unready pod may go while its budget is met, but the API server never counts a minimum of zero as met.
    status = budget.get("status", {})
    nothing_left = not status.get("desiredHealthy") and status.get("currentHealthy", 0) <= down
    if nothing_left and dig(budget, "spec", "unhealthyPodEvictionPolicy") != "AlwaysAllow":
        raise RefusedError(
            f"{RISK.format(ref)}, which the disruption budget {name_of(budget)} would forbid. "
            "Make the change by hand, or give that budget `unhealthyPodEvictionPolicy: AlwaysAllow`"
        )


def _try_eviction(writer: Writer, ref: Ref, pod: Json) -> None:
    """Dry-runs an eviction, which shows a missing right, an admission policy, or two budgets over one pod."""
    try:
        writer.try_evict(pod)
    except ClusterError as error:
        if error.status is None or error.status == 401:
            raise
        raise RefusedError(f"{RISK.format(ref)}, and a dry run of that failed: {error}") from error
