"""A running pod may outlive what it was made from. Removing it is then something that no undo takes back."""

from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Ref, name_of
from pawl.domain.plans import Write
from pawl.sensing.dependencies import lost_configmaps
from pawl.sensing.pods import trouble_of
from pawl.sensing.view import View
from pawl.sensing.workloads import pods_in_the_way, refusals_of


def check_successor(view: View, workload: Json) -> None:
    """Refuses a step that stops a serving pod first, if its replacement could not start for lack of a ConfigMap."""
    if lost := lost_configmaps(view, workload):
        raise RefusedError(
            f"this stops a serving pod of {Ref.of(workload)}, and no other could start without configmap/{lost[0]}: "
            "bring that back first"
        )


def guarded(view: View, workload: Json, write: Write, removed: list[Json]) -> Write:
    """Marks a write as having no inverse if it removes pods that the old spec could not create again."""
    if lost := lost_configmaps(view, workload):
        reason = f"it removes serving pods that cannot be re-created without configmap/{lost[0]}, which is gone"
    else:
        reason = "it removes serving pods that the present, stuck spec could not re-create"
        current = pods_in_the_way(view, workload)
        stuck = any(trouble_of(pod, view.taken_at) for pod in current) or refusals_of(view, workload)
        removed = [pod for pod in removed if stuck and pod not in current]
    if not removed:
        return write
    return write.model_copy(update={"no_inverse": reason, "endangered": sorted(map(name_of, removed))})


def final(write: Write, reason: str) -> Write:
    """Marks a write as one that an undo leaves in place."""
    return write.model_copy(update={"no_inverse": reason, "endangered": []})
