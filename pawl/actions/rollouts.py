"""What follows from changing a pod template: the rollout, its blast radius, and whether it can be undone.

A running pod may outlive what it was made from, such as a deleted ConfigMap. No undo brings such a pod back.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from datetime import UTC, datetime

from pawl.actions.action import ActionContext, patch
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Ref, dig, name_of
from pawl.domain.plans import RESTARTED_AT, ActionCall, BlastRadius, Step, Write
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.dependencies import lost_configmaps
from pawl.evidence.pods import is_leaving, is_serving, problem_of
from pawl.evidence.workloads import (
    clean_template,
    pods_blocking_rollout,
    refusals_of,
    replaces_pods_itself,
    revisions_of,
    status_of,
    wanted_replicas,
)

POD_SPEC = "spec.template.spec"
RESTART_PATH = f"spec.template.metadata.annotations.{RESTARTED_AT}"
_PODS_ARE_GONE = "the old pods cannot be brought back"


def container_paths(*fields: str) -> tuple[str, ...]:
    return tuple(f"{POD_SPEC}.{group}[].{field}" for group in ("containers", "initContainers") for field in fields)


def restarted(workload: Json, now: float) -> Json:
    """The workload with the annotation that `kubectl rollout restart` sets."""
    after = deepcopy(workload)
    stamp = datetime.fromtimestamp(now, UTC).isoformat(timespec="milliseconds")
    after["spec"]["template"]["metadata"].setdefault("annotations", {})[RESTARTED_AT] = stamp
    return after


def rollout(context: ActionContext, call: ActionCall, workload: Json, changed: Json) -> Step:
    """The step that gives a workload a new pod template, or lets a held-back one roll out, with its blast radius."""
    view, ref, template = context.view, Ref.of(workload), changed["spec"]["template"]
    if _holds_back(changed):
        raise RefusedError(
            f"{ref} is paused, partitioned or updates on delete, so a new template would not reach its pods"
        )
    replaced = pods_replaced(view, workload, template)
    serving = [pod for pod in replaced if is_serving(pod, view.taken_at)]
    write = mark_irreplaceable_pods(view, workload, patch(workload, changed), serving)
    if replaced and (_holds_back(workload) or _partition(changed) < _partition(workload)):
        write = mark_irreversible(write, "holding the rollout back again would not bring back the pods it replaced")
    down = min(len(serving), _unavailable_allowed(changed))
    if write.endangered and not down and is_a_plain_restart(view, workload, write):
        # No pod goes until one with the same spec is ready, and an undo that fails to roll out leaves that one serving.
        write = write.model_copy(update={"no_inverse": _PODS_ARE_GONE})
    if down and further_pods_down(view, changed):
        check_replacement_can_start(view, changed)
        if lost := lost_configmaps(view, workload):
            write = mark_irreversible(
                write, f"going back would stop a pod for one that needs configmap/{lost[0]}, which is gone"
            )
    return Step(
        call=call,
        writes=[write, *stuck_pod_evictions(changed, replaced, view.taken_at)],
        blast_radius=BlastRadius(
            pods_replaced=len(replaced),
            down_at_once=down,
            pods_added=int(bool(replaced) and not down and replaced == serving),
            callers=context.callers_of(ref),
            last_replica=bool(serving) and status_of(view, workload).serving == 1,
        ),
        rollouts=[ref],
        lands_in=context.rollout_time(workload),
    )


def as_restart(step: Step) -> Step:
    """Marks a rollout whose only effect is new pods as having no inverse."""
    writes = [mark_irreversible(write, _PODS_ARE_GONE) for write in step.writes]
    return step.model_copy(update={"writes": writes})


def is_a_plain_restart(view: ClusterState, workload: Json, write: Write) -> bool:
    """Whether the write only restarts a Deployment, whose serving pods already run its present pod spec.

    While a rollout is stuck, a restart would instead replace them with a spec that has never served.
    """
    if write.target.group_kind != "Deployment" or not write.changes:
        return False
    if not all(change.lies_within([RESTART_PATH]) for change in write.changes):
        return False
    present = clean_template(workload["spec"]["template"])["spec"]
    others = (revision for revision in revisions_of(view, workload) if revision.template["spec"] != present)
    return not any(is_serving(pod, view.taken_at) for revision in others for pod in revision.pods)


def _holds_back(workload: Json) -> bool:
    partition = dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition", default=0)
    return not replaces_pods_itself(workload) or bool(partition >= max(1, wanted_replicas(workload)))


def pods_replaced(view: ClusterState, workload: Json, template: Json) -> list[Json]:
    revisions = [r for r in revisions_of(view, workload) if r.template == clean_template(template)]
    kept = [pod for revision in revisions for pod in revision.pods]
    return [pod for pod in view.pods_of(workload) if pod not in kept and not is_leaving(pod)]


def further_pods_down(view: ClusterState, workload: Json) -> int:
    """How many more pods a rollout may take down. Its controller counts those already down against maxUnavailable."""
    allowed = _unavailable_allowed(workload)
    if workload["spec"].get("podManagementPolicy") == "Parallel":
        return allowed
    return max(0, allowed - max(0, wanted_replicas(workload) - status_of(view, workload).serving))


def stuck_pod_evictions(workload: Json, outdated: list[Json], now: float) -> list[Write]:
    """Evictions of a StatefulSet's unready pods. It would wait for them for ever, even once its template is fixed."""
    if workload["kind"] != "StatefulSet":
        return []
    updatable = [pod for pod in outdated if int(name_of(pod).rpartition("-")[2]) >= _partition(workload)]
    stuck = [pod for pod in updatable if not is_serving(pod, now) and not is_leaving(pod)]
    return [Write(verb="evict", target=Ref.of(pod), uid=pod["metadata"]["uid"], refresh=True) for pod in stuck]


def _partition(workload: Json) -> int:
    """The first ordinal that a StatefulSet updates."""
    first = dig(workload, "spec", "ordinals", "start", default=0)
    return int(first + dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition", default=0))


def _unavailable_allowed(workload: Json) -> int:
    wanted = wanted_replicas(workload)
    strategy = workload["spec"].get("strategy") or workload["spec"].get("updateStrategy", {})
    if strategy.get("type") == "Recreate":
        return wanted
    rolling = strategy.get("rollingUpdate", {})
    if workload["kind"] == "Deployment":
        # The controller's ResolveFenceposts: where both round to zero, one pod goes, or nothing could ever move.
        surge = _pods_in(rolling.get("maxSurge", "25%"), wanted, math.ceil)
        return _pods_in(rolling.get("maxUnavailable", "25%"), wanted, math.floor) or int(not surge)
    if workload["kind"] == "StatefulSet":
        return max(1, _pods_in(rolling.get("maxUnavailable", 1), wanted, math.floor))
    surge = _pods_in(rolling.get("maxSurge", 0), wanted, math.ceil)
    return _pods_in(rolling.get("maxUnavailable", 1), wanted, math.ceil) or int(not surge)


def _pods_in(amount: int | str, wanted: int, rounded: Callable[[float], int]) -> int:
    return amount if isinstance(amount, int) else rounded(wanted * int(amount.rstrip("%")) / 100)


def check_replacement_can_start(view: ClusterState, workload: Json) -> None:
    """Refuses a step that stops a serving pod first, if its replacement could not start for lack of a ConfigMap."""
    if lost := lost_configmaps(view, workload):
        raise RefusedError(
            f"this stops a serving pod of {Ref.of(workload)}, and no other could start without configmap/{lost[0]}: "
            "bring that back first"
        )


def mark_irreplaceable_pods(view: ClusterState, workload: Json, write: Write, removed: list[Json]) -> Write:
    """Marks a write as having no inverse if it removes pods that the old spec could not create again."""
    if lost := lost_configmaps(view, workload):
        reason = f"it removes serving pods that cannot be re-created without configmap/{lost[0]}, which is gone"
    else:
        reason = "it removes serving pods that the present, stuck spec could not re-create"
        current = pods_blocking_rollout(view, workload)
        stuck = any(problem_of(pod, view.taken_at) for pod in current) or refusals_of(view, workload)
        removed = [pod for pod in removed if stuck and pod not in current]
    if not removed:
        return write
    return write.model_copy(update={"no_inverse": reason, "endangered": sorted(map(name_of, removed))})


def mark_irreversible(write: Write, reason: str) -> Write:
    """Marks a write as one that an undo leaves in place."""
    return write.model_copy(update={"no_inverse": reason, "endangered": []})
