"""Updates the known-good snapshot of a healthy namespace with the objects that are proven to work."""

import math
from dataclasses import dataclass

from pawl.domain.diff import diff
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig, epoch_seconds, name_of
from pawl.evidence.container_settings import addresses_of
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import SPEC_KINDS, History, authors_of, edited_at, is_a_repair, snapshot_entry_of
from pawl.evidence.networking import (
    declared_ports,
    is_proxied,
    routes_to_pods,
    serving_behind,
    templates_behind,
    unserved_ports,
)
from pawl.evidence.pods import is_leaving, is_serving, statuses_of
from pawl.evidence.workloads import pods_on_current_revision, wanted_replicas

NEVER = math.inf
LONGEST_CRASH_CYCLE = 600
"""A container that has run for this many seconds since it last crashed is no longer crashing."""


@dataclass(frozen=True)
class SnapshotUpdate:
    history: History
    due_in: float
    """Seconds until something that was held back is proven by time alone. Infinite if nothing will be."""


def updated_snapshot(evidence: Evidence, trial: float) -> SnapshotUpdate:
    """The next snapshot of a healthy namespace.

    An object replaces its stored version once pods have run with it for `trial` seconds. Pawl's own repairs were
    measured, and need no trial.
    """
    view, stored = evidence.view, evidence.history
    objects, held_back, waits = [], {}, []
    for obj in view.all(*SPEC_KINDS):
        ref, present = Ref.of(obj), snapshot_entry_of(obj)
        earlier = stored.last_good(ref)
        wait = _proven_at(evidence, obj, earlier, trial) - view.taken_at
        if wait <= 0:
            objects.append(present)
            continue
        waits.append(wait)
        if earlier:
            objects.append(_with_replicas_of(obj, earlier))
            held_back[str(ref)] = stored.time_of(ref)
    for earlier in stored.objects:
        if (ref := Ref.of(earlier)) not in view.objects and _is_still_referenced(evidence, ref):
            objects.append(earlier)
            held_back[str(ref)] = stored.time_of(ref)
    return SnapshotUpdate(
        History(taken_at=view.taken_at, objects=objects, held_back=held_back), min(waits, default=NEVER)
    )


def _proven_at(evidence: Evidence, obj: Json, earlier: Json | None, trial: float) -> float:
    """When the object's present version counts as proven."""
    if earlier and _content(earlier) == _content(obj):
        return 0
    repaired = earlier is not None and _only_pawl_changed(obj, earlier)
    trial = trial if earlier and not repaired else 0
    if obj["kind"] in WORKLOAD_KINDS:
        pods = _pods_if_rolled_out(evidence, obj)
        since = min(map(_started_at, pods), default=NEVER)
        return max([_after(since, trial), *map(_outlives_its_crashes_at, pods)])
    if obj["kind"] == "Service":
        return _after(edited_at(obj), trial) if _leads_to_pods(evidence, obj) else NEVER
    return 0 if repaired else _after(_loaded_at(evidence, obj, earlier), trial)


def _after(since: float, trial: float) -> float:
    """When a trial ends. Without a trial that is at once, even if the cluster's clock is ahead of ours."""
    return since + trial if trial or since == NEVER else 0


def _only_pawl_changed(obj: Json, earlier: Json) -> bool:
    changes = [change for change in diff(earlier, obj) if change.path != ("spec", "replicas")]
    return bool(changes) and all(is_a_repair(obj, change.path) for change in changes)


def _pods_if_rolled_out(evidence: Evidence, workload: Json) -> list[Json]:
    """The workload's pods, if it has all its replicas and each serves with the present template."""
    view = evidence.view
    pods = [pod for pod in view.pods_of(workload) if not is_leaving(pod)]
    current = set(map(name_of, pods_on_current_revision(view, workload)))
    well = all(name_of(pod) in current and is_serving(pod, view.taken_at) for pod in pods)
    return pods if well and len(pods) >= wanted_replicas(workload) else []


def _leads_to_pods(evidence: Evidence, service: Json) -> bool:
    """Whether the Service works. A target port that its pods do not declare counts only if the SLOs are met."""
    view = evidence.view
    if not routes_to_pods(service):
        return True
    undeclared = [port["targetPort"] for port in unserved_ports(view, service)] if is_proxied(service) else []
    in_doubt = undeclared and declared_ports(templates_behind(view, service)) and not evidence.slos_are_met
    return bool(serving_behind(view, service)) and not in_doubt and all(isinstance(port, int) for port in undeclared)


def _loaded_at(evidence: Evidence, configmap: Json, earlier: Json | None) -> float:
    """When the last of a ConfigMap's readers first started with this version.

    A program may read even a mounted file only when it starts.
    """
    view, stored = evidence.view, evidence.history
    written = max((author.at for author in authors_of(configmap)), default=0)
    # The removal of a key leaves no time behind.
    if earlier and stored:
        written = max(written, int(stored.time_of(Ref.of(configmap))))
    readers = [view.objects[each.workload] for each in evidence.dependencies.consumers_of(name_of(configmap))]
    starts = [
        [_started_at(pod) for pod in view.pods_of(reader) if is_serving(pod, view.taken_at)]
        for reader in readers
        if wanted_replicas(reader)
    ]
    return max((min((at for at in each if at >= written), default=NEVER) for each in starts), default=NEVER)


def _started_at(pod: Json) -> float:
    """When the pod's oldest running container started."""
    starts = filter(None, (dig(status, "state", "running", "startedAt") for status in statuses_of(pod)))
    return min(map(epoch_seconds, starts), default=epoch_seconds(pod["metadata"]["creationTimestamp"]))


def _outlives_its_crashes_at(pod: Json) -> float:
    """When the pod has run long enough to rule out a crash loop, in which it is ready between crashes."""
    moments = [0.0]
    for status in statuses_of(pod):
        last, started = dig(status, "lastState", "terminated", default={}), dig(status, "state", "running", "startedAt")
        if started and last.get("startedAt") and last.get("finishedAt"):
            life = epoch_seconds(last["finishedAt"]) - epoch_seconds(last["startedAt"])
            moments.append(epoch_seconds(started) + min(2 * life, LONGEST_CRASH_CYCLE))
    return max(moments)


def _is_still_referenced(evidence: Evidence, ref: Ref) -> bool:
    """Whether a workload still refers to a deleted object. Its pods may not fail until they restart."""
    view = evidence.view
    if ref.kind == "ConfigMap":
        return bool(evidence.dependencies.consumers_of(ref.name))
    addresses = (address for workload in view.workloads for address in addresses_of(view, workload))
    return ref.kind == "Service" and any(address.service_in(view.namespace) == ref.name for address in addresses)


def _content(obj: Json) -> object:
    """The part of an object that needs a trial. A replica count is proven by the namespace's health alone."""
    if obj["kind"] in WORKLOAD_KINDS:
        return obj["spec"]["template"]
    return [obj.get(key) for key in ("spec", "data", "binaryData")]


def _with_replicas_of(obj: Json, earlier: Json) -> Json:
    """The earlier version with the present replica count, so that a parked workload is not later scaled up."""
    count = dig(obj, "spec", "replicas")
    return earlier if count is None else {**earlier, "spec": {**earlier["spec"], "replicas": count}}
