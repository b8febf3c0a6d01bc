"""Disruption budgets and quota. The API server applies them to pods, so a workload's dry run would not show them."""

from decimal import Decimal

from kubernetes.utils import parse_quantity

from pawl.actions.rollouts import further_pods_down
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Ref, dig, labels_of, name_of, pod_spec_of, running_containers, selects
from pawl.domain.plans import Step
from pawl.sensing.view import View


def check_budgets(view: View, step: Step) -> list[str]:
    """Refuses a step that breaks a PodDisruptionBudget or ResourceQuota, and returns what could not be checked.

    The API server applies both to pods, so a workload's dry run would not show them. `view` holds the step's result.
    """
    for workload in (view.objects[ref] for ref in step.rollouts):
        down = pods_taken_down(view, workload, step)
        _check_disruption(view, workload, down)
        _check_quota(view, workload, step.blast_radius.pods_added, down)
    unseen = sorted(view.forbidden & {"PodDisruptionBudget", "ResourceQuota"}) if step.rollouts else []
    return [f"not allowed to read any {kind}, so none was checked" for kind in unseen]


def changes_a_template(step: Step) -> bool:
    """Whether the step changes a pod template, itself or through a controller that restarts a ConfigMap's readers."""
    if step.rollouts and step.call.target.kind == "ConfigMap":
        return True
    return any(change.path[:2] == ("spec", "template") for write in step.writes for change in write.changes)


def pods_taken_down(view: View, workload: Json, step: Step) -> int:
    down = step.blast_radius.down_at_once
    return min(down, further_pods_down(view, workload)) if changes_a_template(step) else down


def budgets_over(view: View, workload: Json) -> list[Json]:
    labels = labels_of(workload["spec"]["template"])
    return [
        budget
        for budget in view.all("PodDisruptionBudget")
        if (selector := budget["spec"].get("selector")) is not None and selects(selector, labels)
    ]


def _check_disruption(view: View, workload: Json, down: int) -> None:
    for budget in budgets_over(view, workload):
        if down > (allowed := dig(budget, "status", "disruptionsAllowed", default=0)):
            raise RefusedError(
                f"this would take {down} of the pods of {Ref.of(workload)} out of service at once, "
                f"and the disruption budget {name_of(budget)} allows {allowed}"
            )


def _check_quota(view: View, workload: Json, pods: int, down: int) -> None:
    # A scoped quota covers only some pods. If it refuses one, the rollout sticks and is undone.
    for quota in (q for q in view.all("ResourceQuota") if not {"scopes", "scopeSelector"} & set(q["spec"])):
        for resource, hard in dig(quota, "status", "hard", default={}).items():
            each, used = _use_of_one_pod(workload, resource), dig(quota, "status", "used", resource, default="0")
            # A quota that was lowered spares running pods, and admits none in the place of one that goes.
            if each and (pods or down) and parse_quantity(used) + pods * each > parse_quantity(hard):
                need = f"would need {pods} more pods' worth of" if pods else "could not get back a stopped pod's"
                raise RefusedError(
                    f"{Ref.of(workload)} {need} {resource}, and the quota {name_of(quota)} has {used} of {hard} in use"
                )


def _use_of_one_pod(workload: Json, resource: str) -> Decimal:
    if resource in ("pods", "count/pods"):
        return Decimal(1)
    bound, _, name = resource.partition(".") if "." in resource else ("requests", "", resource)

    def use(container: Json) -> Decimal:
        limit = dig(container, "resources", "limits", name, default="0") if bound in ("requests", "limits") else "0"
        return Decimal(parse_quantity(dig(container, "resources", bound, name, default=limit)))

    return sum(map(use, running_containers(pod_spec_of(workload))), Decimal(0))
