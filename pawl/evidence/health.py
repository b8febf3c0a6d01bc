"""The health of an object of any kind. `diagnose`, the watcher and the verifier all ask here."""

from collections.abc import Callable
from dataclasses import replace

from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, annotations_of, dig, epoch_seconds, group_kind_of, name_of
from pawl.domain.reports import FEW, a_few_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.conditions import (
    HEALTHY,
    PROVISIONING_DEADLINE,
    STUCK,
    Health,
    Status,
    conditions_of,
    reported_health,
    reports_its_health,
    reports_nothing,
    spelt,
)
from pawl.evidence.memo import once_per_view
from pawl.evidence.networking import has_no_endpoints, mismatched_ports, routes_to_pods
from pawl.evidence.nodes import problems_by_node
from pawl.evidence.pods import START_GRACE, condition_of, created_at, failure_of, has_succeeded, runs_to_completion
from pawl.evidence.reference_fields import Reference, Resolution, subject_for
from pawl.evidence.references import (
    GATEWAY,
    ROUTES,
    missing_services_of,
    pod_spec_in,
    references_of,
    what_a_new_pod_lacks,
)
from pawl.evidence.runs import RUN_KINDS, cronjob_health, finite_pod_health, has_passed_since, job_health
from pawl.evidence.scrubbing import scrubber
from pawl.evidence.workloads import PROGRESS_DEADLINE, failed_pods_of, live_pods_of, status_of

ROUTING_KINDS = ("Ingress", *ROUTES)
"""The kinds that send requests from outside on to Services."""


@once_per_view
def health_of(view: ClusterState, obj: Json) -> Health:
    """How the object is, by itself. Whether a parked workload or an idle Service is needed is for `expectations`."""
    if "deletionTimestamp" in obj["metadata"]:
        return _being_deleted(view, obj)
    health = _BY_KIND.get(group_kind_of(obj), _any_resource)(view, obj)
    if health.status is Status.PROGRESSING and (refusal := just_refused_a_node(view, obj)):
        return Health(Status.DEGRADED, f"has no pod running: {refusal}")
    # A condition or a termination message may quote the spec's credential with no name beside it.
    return replace(health, reason=scrubber([obj])(health.reason)) if ": " in health.reason else health


def just_refused_a_node(view: ClusterState, obj: Json) -> str:
    """The scheduler's words, if it has only just refused every pod of the object. A node may yet be found."""
    scheduled = [condition_of(pod, "PodScheduled") for pod in live_pods_of(view, obj)]
    if not scheduled or any(each.get("reason") != "Unschedulable" for each in scheduled):
        return ""
    return "" if status_of(view, obj).problems else f"Unschedulable: {scheduled[0].get('message', '')[:400]}"


def subjects_of(view: ClusterState) -> list[Json]:
    """The objects whose health makes up the namespace's, apart from its workloads and Services.

    A resource is left to its owner if that reports its own health, since an owner may keep failed or idle parts.
    """

    def is_left_to_its_owner(obj: Json) -> bool:
        owner = view.owner_of(obj)
        return bool(owner and "." in group_kind_of(obj) and reports_its_health(owner) and not view.pods_of(obj))

    kinds = [kind for kind in view.kinds if "." in kind or kind in _JUDGED]
    objects = (obj for obj in view.all(*kinds) if obj["metadata"].get("namespace") and subject_for(view, obj) is obj)
    return [obj for obj in objects if not is_left_to_its_owner(obj)]


def looks_suspect(view: ClusterState) -> bool:
    """Whether Kubernetes state alone shows something that may be failing."""
    if any(has_no_endpoints(view, service) or mismatched_ports(view, service) for service in view.all("Service")):
        return True
    statuses = (status_of(view, workload) for workload in view.workloads)
    if any(status.problems or status.rolling or status.serving < status.wanted for status in statuses):
        return True
    if any(what_a_new_pod_lacks(workload, view) for workload in view.workloads):
        return True
    subjects = subjects_of(view)
    # What is on its way may turn into a fault by time alone, which no watch would show.
    if any(health_of(view, obj).status in (Status.DEGRADED, Status.PROGRESSING) for obj in subjects):
        return True
    return any(missing_services_of(obj, view) for obj in (*view.workloads, *subjects))


def health_notes(view: ClusterState) -> list[str]:
    """What is neither well nor a symptom: an object that cannot be judged, is on its way, or failed long ago."""
    healths = ((Ref.of(obj), health_of(view, obj)) for obj in subjects_of(view))
    notes = [f"{ref} {health.reason}" for ref, health in healths if health.reason and not health.is_degraded]
    return notes[:FEW] + (
        [f"{len(notes) - FEW} more objects are unjudged, on their way or long over"] if notes[FEW:] else []
    )


def kinds_behind_health(view: ClusterState, obj: Json) -> set[str]:
    """The kinds that have to be listed again to see a change in the object's health."""
    kind, pods = group_kind_of(obj), view.pods_of(obj)
    kinds = {kind, *(group_kind_of(owner) for pod in pods for owner in view.owners_of(pod))}
    if not pods and not pod_spec_in(obj)[1]:
        kinds |= {each.target.group_kind for each in references_of(obj, view) if each.target.namespace}
    kinds |= {each.target.group_kind for each in health_of(view, obj).broken if each.target.namespace}
    kinds |= {"Event"} if kind in (*RUN_KINDS, "PersistentVolumeClaim") else set()
    kinds |= {"EndpointSlice"} if kind == "Service" and not routes_to_pods(obj) else set()
    return set(filter(view.was_read, kinds - {"Secret"}))


def _being_deleted(view: ClusterState, obj: Json) -> Health:
    since, finalizers = obj["metadata"]["deletionTimestamp"], obj["metadata"].get("finalizers")
    hangs = finalizers and view.taken_at - epoch_seconds(since) > PROVISIONING_DEADLINE
    return Health(
        Status.PROGRESSING, f"has waited since {since} to be deleted, for {a_few_of(finalizers)}" if hangs else ""
    )


def _pods(view: ClusterState, owner: Json) -> Health:
    status = status_of(view, owner)
    counted = f"has {status.serving} of {status.wanted} pods ready"
    if status.problems:
        loss = max(STUCK, 1 - status.serving / status.wanted) if status.wanted else STUCK
        said = f"{counted}; {status.problems[0]}" if status.wanted else f"has a failing pod: {status.problems[0]}"
        return Health(Status.DEGRADED, said, loss)
    return Health(Status.PROGRESSING, counted) if status.rolling else HEALTHY


def _pod(view: ClusterState, pod: Json) -> Health:
    if runs_to_completion(pod) or has_succeeded(pod) or failure_of(pod):
        return finite_pod_health(view, pod)
    problems = status_of(view, pod).problems
    return Health(Status.DEGRADED, f"is not serving: {problems[0]}") if problems else _pods(view, pod)


def _any_resource(view: ClusterState, obj: Json) -> Health:
    """What its controller reports, and how the pods are that no workload or Job answers for."""
    reported = reported_health(obj, view.taken_at)
    pods = view.pods_of(obj)
    has_own = any(subject_for(view, pod) is obj for pod in pods) or (not pods and view.owned_by(obj, "ReplicaSet"))
    own = _pods(view, obj) if has_own else HEALTHY
    if own.is_degraded:
        return own
    if has_own and reports_nothing(obj):
        failed = (
            finite_pod_health(view, pod) for pod in failed_pods_of(view, obj)[:1] if subject_for(view, pod) is obj
        )
        return next(failed, own)
    if reported.is_degraded and has_passed_since(view, obj):
        return HEALTHY
    if reported.is_degraded:
        serves = has_own and status_of(view, obj).serving
        return Health(Status.DEGRADED, reported.reason, STUCK if serves else 1)
    # Its controller may go on saying that it is on its way, while it waits for something that does not exist.
    is_waiting = reported.status is Status.PROGRESSING and not has_own
    if is_waiting and (broken := tuple(each for each in references_of(obj, view) if each.is_broken)):
        return Health(Status.DEGRADED, f"{reported.reason}; {broken[0]}", 1, broken)
    return own if reported.status is Status.HEALTHY else reported


def _service(view: ClusterState, service: Json) -> Health:
    why = "" if routes_to_pods(service) else ": it has no selector, and no EndpointSlice lists a ready address for it"
    return Health(Status.DEGRADED, f"has no ready endpoints{why}") if has_no_endpoints(view, service) else HEALTHY


def _route(view: ClusterState, route: Json) -> Health:
    """An Ingress, a Gateway or a route. Few controllers of an Ingress report anything, so its references decide."""
    references = [each for each in references_of(route, view) if not each.optional]
    broken = tuple(each for each in references if each.is_broken and not _is_excused(view, route, each))
    backends = [each for each in references if each.target.group_kind == "Service"]
    if broken:
        # Without its certificate it still serves, under the controller's own.
        fatal = [each for each in broken if each.target.group_kind != "Secret"]
        share = len(fatal) / len(backends) if backends and all(each in backends for each in fatal) else len(fatal) > 0
        return Health(Status.DEGRADED, f"leads nowhere: {broken[0]}", max(STUCK, float(share)), broken)
    reported = reported_health(route, view.taken_at)
    services = filter(None, (view.objects.get(each.target) for each in backends))
    # An empty Service is that Service's own symptom. Until it is filled, the route is not shown to work.
    is_waiting = any(has_no_endpoints(view, service) for service in services)
    return Health(Status.PROGRESSING) if is_waiting and not reported.is_degraded else reported


def _is_excused(view: ClusterState, route: Json, reference: Reference) -> bool:
    if reference.target.kind == "IngressClass":
        # Some controllers go by the bare name of the class, and have then given the Ingress an address.
        return bool(dig(route, "status", "loadBalancer", "ingress"))
    is_issued = any(key.startswith("cert-manager.io/") for key in annotations_of(route))
    return (
        reference.target.group_kind == "Secret"
        and is_issued
        and view.taken_at - created_at(route) < PROVISIONING_DEADLINE
    )


def _claim(view: ClusterState, claim: Json) -> Health:
    phase = dig(claim, "status", "phase", default="Pending")
    if phase != "Pending":
        return HEALTHY if phase == "Bound" else Health(Status.DEGRADED, f"is {phase}: its volume is gone")
    references, age = references_of(claim, view), view.taken_at - created_at(claim)
    event = next(reversed(view.events_of(claim)), {})
    said = f"is Pending: {event['reason']}: {event.get('message', '')[:400]}" if event.get("reason") else "is Pending"
    # A class that does not exist provisions nothing, and no volume made by hand has matched.
    if broken := tuple(each for each in references if each.resolution is Resolution.BROKEN and not each.reverse):
        return Health(Status.DEGRADED, f"is Pending: {broken[0]}", 1, broken)
    if event.get("type") == "Warning" or event.get("reason") == "FailedBinding":
        return Health(Status.DEGRADED, said)
    classes = [view.objects.get(each.target) for each in references if each.target.kind == "StorageClass"]
    waits = any(dig(each, "volumeBindingMode") == "WaitForFirstConsumer" for each in classes)
    waits = waits or event.get("reason") in ("WaitForFirstConsumer", "WaitForPodScheduled")
    if waits and "volume.kubernetes.io/selected-node" not in annotations_of(claim):
        return HEALTHY  # If a pod wants it and cannot be scheduled, that pod shows it.
    if not event and None in classes:
        return Health(Status.UNKNOWN, "is Pending, and neither its events nor its storage class could be read")
    is_late = age > (PROGRESS_DEADLINE if classes else START_GRACE) and not (waits and event)
    return Health(Status.DEGRADED if is_late else Status.PROGRESSING, said)


_NO_METRICS_API = ("unable to fetch metrics", "no metrics returned", "did not receive metrics")


def _autoscaler(view: ClusterState, autoscaler: Json) -> Health:
    """`ScalingLimited` is no fault: an autoscaler at its maximum is doing what it was told."""
    if broken := tuple(each for each in references_of(autoscaler, view) if each.is_broken):
        return Health(Status.DEGRADED, f"scales nothing: {broken[0]}", STUCK, broken)
    for condition in conditions_of(autoscaler):
        if condition["type"] not in ("AbleToScale", "ScalingActive") or condition["status"] != "False":
            continue
        if condition.get("reason") == "ScalingDisabled":
            return Health(Status.SUSPENDED)
        # Metrics go missing whenever pods are replaced, and their API is no part of this namespace.
        if any(words in condition.get("message", "") for words in _NO_METRICS_API):
            return Health(Status.UNKNOWN, spelt(condition))
        return Health(Status.DEGRADED, spelt(condition), STUCK)
    return HEALTHY


def _node(view: ClusterState, node: Json) -> Health:
    problems = problems_by_node(view).get(name_of(node))
    return Health(Status.DEGRADED, f"is in trouble: {'; '.join(problems[:3])}") if problems else HEALTHY


_BY_KIND: dict[str, Callable[[ClusterState, Json], Health]] = {
    **dict.fromkeys((*WORKLOAD_KINDS, "ReplicaSet", "ReplicationController"), _pods),
    **dict.fromkeys((*ROUTING_KINDS, GATEWAY), _route),
    "CronJob": cronjob_health,
    "HorizontalPodAutoscaler": _autoscaler,
    "Job": job_health,
    "Node": _node,
    "PersistentVolumeClaim": _claim,
    "Pod": _pod,
    "Service": _service,
}
"""Any other kind is judged by what it reports."""
_JUDGED = frozenset(_BY_KIND) - {*WORKLOAD_KINDS, "Service"}


def backends_of(view: ClusterState) -> dict[Ref, Ref]:
    """The Services that requests from outside are sent to, each with one Ingress or route that does so."""
    references = (each for route in view.all(*ROUTING_KINDS) for each in references_of(route, view))
    return {
        each.target: each.source for each in references if each.target.group_kind == "Service" and not each.optional
    }
