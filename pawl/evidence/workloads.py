"""A workload's revisions, and how far its rollout has come."""

import math
from dataclasses import dataclass

from pawl.domain.objects import (
    Json,
    Value,
    annotations_of,
    containers_of,
    dig,
    epoch_seconds,
    labels_of,
    name_of,
    pod_spec_of,
)
from pawl.domain.signals import OUTLAST
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.pods import (
    PodProblem,
    is_initialising,
    is_leaving,
    is_ready,
    is_recovering,
    is_serving,
    least_time_to_start,
    problem_of,
    time_taken_to_start,
)

REVISION = "deployment.kubernetes.io/revision"
PROGRESS_DEADLINE, GRACE_PERIOD = 600, 30
"""Kubernetes's defaults."""


@dataclass(frozen=True)
class Revision:
    name: str
    number: int
    template: Json
    created_at: float
    pods: list[Json]


@dataclass(frozen=True)
class WorkloadStatus:
    """A workload's replica counts, what keeps its pods from serving, and whether a rollout is in progress."""

    wanted: int
    serving: int
    problems: list[str]
    """What keeps pods from serving, beyond the time it takes to start."""
    rolling: bool


class StartAllowance(Value):
    """How long the pods created after `since` get to start.

    It is fixed before a change, because the change replaces the pods that the time is learned from.
    """

    since: float
    time_to_start: float


def wanted_replicas(workload: Json) -> int:
    if workload["kind"] == "DaemonSet":
        return int(dig(workload, "status", "desiredNumberScheduled", default=0))
    return int(workload["spec"].get("replicas", 1))


def status_of(
    view: ClusterState, workload: Json, new_pods: StartAllowance | None = None, wary_since: float = math.inf
) -> WorkloadStatus:
    """The workload's status.

    A transaction passes `new_pods`, and as `wary_since` the time after which any crash counts.
    """
    now = view.taken_at
    pods = [pod for pod in view.pods_of(workload) if not is_leaving(pod)]
    serving = sum(is_serving(pod, now, wary_since) for pod in pods)
    wanted = wanted_replicas(workload)

    def problem_with(pod: Json) -> PodProblem | None:
        if is_ready(pod):
            return problem_of(pod, now, 0, wary_since)
        if new_pods and epoch_seconds(pod["metadata"]["creationTimestamp"]) >= int(new_pods.since):
            return problem_of(pod, now, new_pods.time_to_start, wary_since)
        usual = _usual_time_to_start(view, workload, pod["spec"])
        patience = _progress_deadline(workload) if usual is None and is_initialising(pod) else usual
        return problem_of(pod, now, patience or 0, wary_since)

    problems = [str(problem) for pod in pods if (problem := problem_with(pod))]
    problems += refusals_of(view, workload)
    seen = dig(workload, "status", "observedGeneration", default=0) >= workload["metadata"].get("generation", 0)
    done = serving == len(pods) == wanted and _updated(workload, wanted)
    # Pods of an earlier revision may be in trouble while their replacements come up well.
    current = [pod for pod in pods_on_current_revision(view, workload) if not is_leaving(pod)]
    stuck = [pod for pod in current if problem_with(pod)]
    starting = any(not is_ready(pod) and pod not in stuck for pod in current)
    if workload["kind"] == "StatefulSet" and (starting or not _updated(workload, wanted)):
        # It moves on to the next pod as soon as this one is ready, however lately it crashed.
        stuck = [pod for pod in stuck if not is_ready(pod)]
    blocked = bool(stuck or refusals_of(view, workload))
    return WorkloadStatus(wanted, serving, problems, rolling=not seen or not (done or blocked))


def time_to_start(view: ClusterState, workload: Json) -> float:
    """Seconds that a new pod gets to become ready. With no serving pod to learn from, the progress deadline."""
    spec = pod_spec_of(workload)
    usual = _usual_time_to_start(view, workload, spec)
    return max(least_time_to_start(spec), _progress_deadline(workload) if usual is None else usual)


def rollout_time(view: ClusterState, workload: Json) -> float:
    """The longest that a sound rollout takes, if it replaces one pod at a time."""
    grace = pod_spec_of(workload).get("terminationGracePeriodSeconds", GRACE_PERIOD)
    each = time_to_start(view, workload) + workload["spec"].get("minReadySeconds", 0) + grace
    return float(each * max(1, wanted_replicas(workload)))


def recovers_by_itself(view: ClusterState, workload: Json) -> bool:
    """Whether the workload's only problem is a crash loop that seems to be over."""
    pods = [pod for pod in view.pods_of(workload) if not is_leaving(pod)]
    down = [pod for pod in pods if not is_serving(pod, view.taken_at)]
    return bool(down) and len(pods) >= wanted_replicas(workload) and all(is_recovering(p, view.taken_at) for p in down)


def is_draining(view: ClusterState, workload: Json) -> bool:
    """Whether a terminating pod may still serve its connections. `deletionTimestamp` is the end of its grace period."""
    return any(
        (end := pod["metadata"].get("deletionTimestamp"))
        and epoch_seconds(end) > view.taken_at
        and dig(pod, "status", "phase") == "Running"
        for pod in view.pods_of(workload)
    )


def _usual_time_to_start(view: ClusterState, workload: Json, spec: Json) -> float | None:
    """The start time of the quickest ready pod with the same containers, with a margin. Others may have flapped."""
    names = [container["name"] for container in containers_of(spec)]
    alike = [pod for pod in view.pods_of(workload) if {*names} <= {c["name"] for c in containers_of(pod["spec"])}]
    times = [seconds for pod in alike if (seconds := time_taken_to_start(pod)) is not None]
    return min(OUTLAST * min(times), _progress_deadline(workload)) if times else None


def _progress_deadline(workload: Json) -> float:
    return float(workload["spec"].get("progressDeadlineSeconds", PROGRESS_DEADLINE))


def revisions_of(view: ClusterState, workload: Json) -> list[Revision]:
    """The workload's ReplicaSets or ControllerRevisions, newest first."""
    pods = view.pods_of(workload)
    if workload["kind"] == "Deployment":
        found = [
            _revision(rs, int(annotations_of(rs).get(REVISION, 0)), rs["spec"]["template"], view.owned_by(rs, "Pod"))
            for rs in view.owned_by(workload, "ReplicaSet")
        ]
    else:
        found = [
            _revision(record, record["revision"], record["data"]["spec"]["template"], _pods_on(record, pods))
            for record in view.owned_by(workload, "ControllerRevision")
        ]
    return sorted(found, key=lambda revision: -revision.number)


def pods_on_current_revision(view: ClusterState, workload: Json) -> list[Json]:
    pods = view.pods_of(workload)
    if workload["kind"] == "StatefulSet":
        revision = dig(workload, "status", "updateRevision")
        return [pod for pod in pods if labels_of(pod).get("controller-revision-hash") == revision]
    if workload["kind"] == "DaemonSet":
        generation = annotations_of(workload).get("deprecated.daemonset.template.generation")
        return [pod for pod in pods if labels_of(pod).get("pod-template-generation") == generation]
    template = clean_template(workload["spec"]["template"])
    return [pod for revision in revisions_of(view, workload) if revision.template == template for pod in revision.pods]


def pods_blocking_rollout(view: ClusterState, workload: Json) -> list[Json]:
    """The pods that a rollout waits on. A StatefulSet also waits on an earlier revision's, if they run its images."""
    current = pods_on_current_revision(view, workload)
    if workload["kind"] != "StatefulSet":
        return current
    images = [container["image"] for container in containers_of(pod_spec_of(workload))]
    alike = [pod for pod in view.pods_of(workload) if [c["image"] for c in containers_of(pod["spec"])] == images]
    return [*current, *(pod for pod in alike if pod not in current and not is_serving(pod, view.taken_at))]


def clean_template(template: Json) -> Json:
    """A pod template without what controllers add to their copies of it. It shares the rest with the original."""
    metadata = _without("creationTimestamp", template.get("metadata", {}))
    if "labels" in metadata:
        metadata["labels"] = _without("pod-template-hash", metadata["labels"])
    return {**_without("$patch", template), "metadata": metadata}


def _without(unwanted: str, fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key != unwanted}


def replaces_pods_itself(workload: Json) -> bool:
    return dig(workload, "spec", "updateStrategy", "type") != "OnDelete" and not dig(workload, "spec", "paused")


def _revision(record: Json, number: int, template: Json, pods: list[Json]) -> Revision:
    created_at = epoch_seconds(record["metadata"]["creationTimestamp"])
    return Revision(name_of(record), number, clean_template(template), created_at, pods)


def _pods_on(record: Json, pods: list[Json]) -> list[Json]:
    names = (name_of(record), labels_of(record).get("controller-revision-hash", name_of(record)))
    return [pod for pod in pods if labels_of(pod).get("controller-revision-hash") in names]


def _updated(workload: Json, wanted: int) -> bool:
    status = workload.get("status", {})
    held_back = dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition", default=0)
    updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
    return bool(updated >= wanted - held_back) or not replaces_pods_itself(workload)


def refusals_of(view: ClusterState, workload: Json) -> list[str]:
    """Why the workload's pods could not be created: quota, admission, a missing service account."""
    conditions = dig(workload, "status", "conditions", default=[])
    failures = [c for c in conditions if c["type"] == "ReplicaFailure" and c["status"] == "True"]
    short = sum(not is_leaving(pod) for pod in view.pods_of(workload)) < wanted_replicas(workload)
    if workload["kind"] != "Deployment" and short:
        failures = [event for event in view.events_of(workload)[-1:] if event.get("reason") == "FailedCreate"]
    return [f"pods are refused: {failure.get('message', '')[:600]}" for failure in failures]
