"""How the pods of any owner are doing: their counts and problems, their revisions, and how far a rollout has come.

Only Deployments, StatefulSets and DaemonSets have revisions. Any other owner is judged by the pods that it has.
"""

import math
from dataclasses import dataclass

from pawl.domain.objects import (
    WORKLOAD_KINDS,
    Json,
    Value,
    annotations_of,
    containers_of,
    controller_of,
    dig,
    epoch_seconds,
    group_kind_of,
    labels_of,
    name_of,
    pod_spec_of,
)
from pawl.domain.signals import OUTLAST
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.memo import once_per_view
from pawl.evidence.pods import (
    PodProblem,
    condition_of,
    created_at,
    failure_of,
    has_condition,
    has_succeeded,
    is_initialising,
    is_leaving,
    is_ready,
    is_recovering,
    is_serving,
    least_time_to_start,
    problem_of,
    runs_to_completion,
    time_taken_to_start,
)

REVISION = "deployment.kubernetes.io/revision"
PROGRESS_DEADLINE, GRACE_PERIOD = 600, 30
"""Kubernetes's defaults."""
REPLICATED_KINDS = ("Deployment", "StatefulSet", "ReplicaSet", "ReplicationController")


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
    """The pods that a built-in controller is asked to keep running. 0 for any other kind, such as a Job."""
    if group_kind_of(workload) == "DaemonSet":
        return int(dig(workload, "status", "desiredNumberScheduled", default=0))
    return int(workload["spec"].get("replicas", 1)) if group_kind_of(workload) in REPLICATED_KINDS else 0


@once_per_view
def pod_specs_of(view: ClusterState, owner: Json) -> list[Json]:
    """The specs from which an owner's pods are made.

    A custom resource has no template that Pawl can rely on, so each different set of containers that it runs counts,
    as its newest pod has it.
    """
    if group_kind_of(owner) == "CronJob":
        return [pod_spec_of(owner["spec"]["jobTemplate"])]
    if group_kind_of(owner) in (*REPLICATED_KINDS, "DaemonSet", "Job") and dig(owner, "spec", "template", "spec"):
        return [pod_spec_of(owner)]
    pods = [owner] if group_kind_of(owner) == "Pod" else sorted(view.pods_of(owner), key=created_at)
    return list({_container_names(pod["spec"]): pod["spec"] for pod in pods}.values())


@once_per_view
def live_pods_of(view: ClusterState, owner: Json) -> list[Json]:
    """The owner's pods that are neither terminating nor finished."""
    return [pod for pod in view.pods_of(owner) if not is_leaving(pod)]


@once_per_view
def failed_pods_of(view: ClusterState, owner: Json) -> list[Json]:
    """The owner's failed pods that nothing has made up for since, newest first.

    A later pod makes up for one by succeeding or serving, unless both are of one Job that has failed as a whole.
    """
    if group_kind_of(owner) in WORKLOAD_KINDS:
        return []  # Their controllers replace a failed pod at once, and the replacement tells the rest.
    pods = view.pods_of(owner)
    last_success = group_kind_of(owner) == "CronJob" and dig(owner, "status", "lastSuccessfulTime")
    went_well = {"": epoch_seconds(last_success)} if last_success else {}
    for pod in pods:
        if has_succeeded(pod) or (is_ready(pod) and not runs_to_completion(pod)):
            maker = dig(controller_of(pod), "name", default=name_of(pod))
            went_well[maker] = max(created_at(pod), went_well.get(maker, 0))
    latest = sorted(went_well.items(), key=lambda each: each[1])[-2:]

    def is_made_up_for(pod: Json) -> bool:
        maker = controller_of(pod) or {}
        job = (view.find("Job", maker["name"]) if maker.get("kind") == "Job" else None) or {}
        own = name_of(job) if has_condition(job, "Failed") else None
        is_complete = has_condition(job, "Complete")
        return is_complete or any(at >= created_at(pod) for name, at in latest if name != own)

    return sorted((pod for pod in pods if failure_of(pod) and not is_made_up_for(pod)), key=created_at, reverse=True)


def status_of(
    view: ClusterState, owner: Json, new_pods: StartAllowance | None = None, wary_since: float = math.inf
) -> WorkloadStatus:
    """The status of any owner's live pods. Those that run to completion can have problems, and count as no replicas.

    A transaction passes `new_pods`, and as `wary_since` the time after which any crash counts.
    """
    if new_pods is None and wary_since == math.inf:
        return _plain_status_of(view, owner)
    return _status_of(view, owner, new_pods, wary_since)


@once_per_view
def _plain_status_of(view: ClusterState, owner: Json) -> WorkloadStatus:
    return _status_of(view, owner, None, math.inf)


def _status_of(view: ClusterState, owner: Json, new_pods: StartAllowance | None, wary_since: float) -> WorkloadStatus:
    now, pods, refusals = view.taken_at, live_pods_of(view, owner), refusals_of(view, owner)
    declared = {name for spec in pod_specs_of(view, owner) for name in _container_names(spec)}

    def problem_with(pod: Json) -> PodProblem | None:
        if is_ready(pod):
            return problem_of(pod, now, 0, wary_since)
        injected = _container_names(pod["spec"]) - declared
        if new_pods and created_at(pod) >= int(new_pods.since):
            return problem_of(pod, now, new_pods.time_to_start, wary_since, injected)
        usual = _usual_time_to_start(view, owner, pod["spec"])
        patience = _progress_deadline(owner) if usual is None and is_initialising(pod) else usual
        return problem_of(pod, now, patience or 0, wary_since, injected)

    down = [pod for pod in pods if not is_serving(pod, now, wary_since)]
    failing = {name_of(pod): problem for pod in down if (problem := problem_with(pod))}
    problems = [*map(str, failing.values()), *refusals]
    if group_kind_of(owner) not in WORKLOAD_KINDS:
        replicas = sum(not runs_to_completion(pod) for pod in pods)
        serving = replicas - sum(not runs_to_completion(pod) for pod in down)
        wanted = wanted_replicas(owner) if group_kind_of(owner) in REPLICATED_KINDS else replicas
        return WorkloadStatus(wanted, serving, problems, rolling=serving < wanted and not problems)
    wanted, serving = wanted_replicas(owner), len(pods) - len(down)
    seen = dig(owner, "status", "observedGeneration", default=0) >= owner["metadata"].get("generation", 0)
    done = serving == len(pods) == wanted and _updated(owner, wanted)
    # Pods of an earlier revision may be in trouble while their replacements come up well.
    current = [pod for pod in pods_on_current_revision(view, owner) if not is_leaving(pod)] if failing else []
    stuck = [pod for pod in current if name_of(pod) in failing]
    starting = any(not is_ready(pod) and name_of(pod) not in failing for pod in current)
    if group_kind_of(owner) == "StatefulSet" and (starting or not _updated(owner, wanted)):
        # It moves on to the next pod as soon as this one is ready, however lately it crashed.
        stuck = [pod for pod in stuck if not is_ready(pod)]
    return WorkloadStatus(wanted, serving, problems, rolling=not seen or not (done or stuck or refusals))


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
    pods = live_pods_of(view, workload)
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


def _usual_time_to_start(view: ClusterState, owner: Json, spec: Json) -> float | None:
    """The start time of the quickest ready pod with the same containers, with a margin. Others may have flapped.

    Injected containers are left out of the comparison, since older pods may not have them.
    """
    names = _container_names(spec)
    if group_kind_of(owner) in WORKLOAD_KINDS:
        names = (names & _container_names(pod_spec_of(owner))) or names
    times = [seconds for theirs, seconds in _quickest_starts(view, owner).items() if names <= theirs]
    return min(OUTLAST * min(times), _progress_deadline(owner)) if times else None


@once_per_view
def _quickest_starts(view: ClusterState, owner: Json) -> dict[frozenset[str], float]:
    quickest: dict[frozenset[str], float] = {}
    for pod in view.pods_of(owner):
        if (seconds := time_taken_to_start(pod)) is not None:
            names = _container_names(pod["spec"])
            quickest[names] = min(seconds, quickest.get(names, math.inf))
    return quickest


def _container_names(spec: Json) -> frozenset[str]:
    return frozenset(container["name"] for container in containers_of(spec))


def _progress_deadline(owner: Json) -> float:
    seconds = dig(owner, "spec", "progressDeadlineSeconds")
    return float(seconds if isinstance(seconds, int) else PROGRESS_DEADLINE)


@once_per_view
def revisions_of(view: ClusterState, workload: Json) -> list[Revision]:
    """The workload's ReplicaSets or ControllerRevisions, newest first."""
    if group_kind_of(workload) not in WORKLOAD_KINDS:
        return []
    pods = view.pods_of(workload)
    if group_kind_of(workload) == "Deployment":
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


@once_per_view
def pods_on_current_revision(view: ClusterState, workload: Json) -> list[Json]:
    pods = view.pods_of(workload)
    if group_kind_of(workload) not in WORKLOAD_KINDS:
        return pods
    if group_kind_of(workload) == "StatefulSet":
        revision = dig(workload, "status", "updateRevision")
        return [pod for pod in pods if labels_of(pod).get("controller-revision-hash") == revision]
    if group_kind_of(workload) == "DaemonSet":
        generation = annotations_of(workload).get("deprecated.daemonset.template.generation")
        return [pod for pod in pods if labels_of(pod).get("pod-template-generation") == generation]
    template = clean_template(workload["spec"]["template"])
    return [pod for revision in revisions_of(view, workload) if revision.template == template for pod in revision.pods]


@once_per_view
def pods_blocking_rollout(view: ClusterState, workload: Json) -> list[Json]:
    """The pods that a rollout waits on. A StatefulSet also waits on an earlier revision's, if they run its images."""
    current = pods_on_current_revision(view, workload)
    if group_kind_of(workload) != "StatefulSet":
        return current
    images = {container["image"] for container in containers_of(pod_spec_of(workload))}
    alike = [pod for pod in view.pods_of(workload) if images <= {c["image"] for c in containers_of(pod["spec"])}]
    names = set(map(name_of, current))
    return [*current, *(pod for pod in alike if name_of(pod) not in names and not is_serving(pod, view.taken_at))]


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
    return Revision(name_of(record), number, clean_template(template), created_at(record), pods)


def _pods_on(record: Json, pods: list[Json]) -> list[Json]:
    names = (name_of(record), labels_of(record).get("controller-revision-hash", name_of(record)))
    return [pod for pod in pods if labels_of(pod).get("controller-revision-hash") in names]


def _updated(workload: Json, wanted: int) -> bool:
    status = workload.get("status", {})
    held_back = dig(workload, "spec", "updateStrategy", "rollingUpdate", "partition", default=0)
    updated = status.get("updatedReplicas", status.get("updatedNumberScheduled", 0))
    return bool(updated >= wanted - held_back) or not replaces_pods_itself(workload)


@once_per_view
def refusals_of(view: ClusterState, owner: Json) -> list[str]:
    """Why the owner's pods could not be created: quota, admission, a missing service account."""
    kind = group_kind_of(owner)
    if kind in ("Deployment", "ReplicaSet", "ReplicationController"):
        failures = [each for each in [condition_of(owner, "ReplicaFailure")] if each.get("status") == "True"]
    elif kind in ("StatefulSet", "DaemonSet", "Job"):
        is_short = len(live_pods_of(view, owner)) < (int(_is_due_to_run(owner)) or wanted_replicas(owner))
        failures = [e for e in view.events_of(owner)[-1:] if e.get("reason") == "FailedCreate"] if is_short else []
    else:
        makers = [each for kind in (*WORKLOAD_KINDS, "ReplicaSet", "Job") for each in view.owned_by(owner, kind)]
        return list(dict.fromkeys(refusal for maker in makers for refusal in refusals_of(view, maker)))
    return [f"pods are refused: {failure.get('message', '')[:600]}" for failure in failures]


def _is_due_to_run(obj: Json) -> bool:
    """Whether it is a Job that has neither ended nor been suspended."""
    states = ("Complete", "Failed", "Suspended")
    return group_kind_of(obj) == "Job" and not any(has_condition(obj, state) for state in states)
