"""Notes on each present version the health that it is seen with, and decides when one is proven to work."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pawl.domain.diff import diff
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig, epoch_seconds, name_of
from pawl.domain.signals import Reading
from pawl.evidence.container_settings import addresses_of
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import Version, body_of, is_a_repair
from pawl.evidence.loaded_config import loaded_between, runs_version
from pawl.evidence.networking import (
    declared_ports,
    is_proxied,
    routes_to_pods,
    serving_behind,
    templates_behind,
    unserved_ports,
)
from pawl.evidence.pods import has_succeeded, is_leaving, is_serving, statuses_of
from pawl.evidence.versions import created_at
from pawl.evidence.workloads import pods_on_current_revision, wanted_replicas

NEVER = math.inf
LONGEST_CRASH_CYCLE = 600
"""A container that has run for this many seconds since it last crashed is no longer crashing."""
ADMISSION_KINDS = ("LimitRange", "ResourceQuota", "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
"""The kinds that take effect only when a pod is created."""


@dataclass(frozen=True)
class HealthUpdate:
    versions: list[Version]
    """Those of which something new is known."""
    unproven: list[Ref]
    """The objects whose last good version is not the present one."""
    due_in: float
    """Seconds until a version is proven by time alone. Infinite if none will be."""


def seen_healthy(evidence: Evidence, trial: float) -> HealthUpdate:
    """What a healthy namespace shows about its present versions, which the evidence's history has to hold.

    One is good once pods have run with it for `trial` seconds. An object's first good version needs no trial, and nor
    does a repair of Pawl's, which was measured.
    """
    view, history = evidence.view, evidence.history
    versions, unproven, waits = [], [], []
    for ref, (*_, version) in history.versions.items():
        if version.good_at or (version.obj and ref not in view.objects):
            continue
        earlier = history.last_good(ref)
        wait = _proven_at(evidence, version, earlier, trial) - view.taken_at
        if wait > 0:
            waits.append(wait)
            unproven += [ref] if earlier else []
        if wait <= 0 or not version.healthy_at:
            good_at = view.taken_at if wait <= 0 else None
            versions.append(replace(version, healthy_at=version.healthy_at or view.taken_at, good_at=good_at))
    return HealthUpdate(versions, unproven, min(waits, default=NEVER))


def seen_failing(evidence: Evidence, symptoms: Iterable[Reading]) -> list[Version]:
    """The present versions of the objects with these symptoms, and of the ConfigMaps that their pods have loaded."""
    view, failing = evidence.view, {symptom.subject for symptom in symptoms if symptom.subject}
    pods = [pod for ref in failing if ref in view.objects for pod in view.pods_of(view.objects[ref])]

    def is_run(version: Version) -> bool:
        if version.ref.group_kind == "ConfigMap":
            return any(_has_loaded(pod, version, view.taken_at) for pod in pods)
        if version.ref in failing and version.ref.group_kind in WORKLOAD_KINDS:
            return bool(pods_on_current_revision(view, view.objects[version.ref]))
        return version.ref in failing

    present = (versions[-1] for ref, versions in evidence.history.versions.items() if ref in view.objects)
    return [replace(each, failing_at=view.taken_at) for each in present if not each.failing_at and is_run(each)]


def _proven_at(evidence: Evidence, version: Version, earlier: Json | None, trial: float) -> float:
    """When a present version counts as proven."""
    if version.obj is None:
        return NEVER if _may_be_missed(evidence, version.ref, earlier) else 0
    obj, kind = evidence.view.objects[version.ref], version.ref.group_kind
    if earlier and _on_trial(earlier) == _on_trial(obj):
        return 0
    repaired = earlier is not None and _only_pawl_changed(obj, earlier)
    trial = trial if earlier and not repaired else 0
    if kind in WORKLOAD_KINDS:
        pods = _pods_if_rolled_out(evidence, obj)
        since = min(map(started_at, pods), default=NEVER)
        return max([_after(since, trial), *map(_outlives_its_crashes_at, pods)])
    if kind == "Service":
        return _after(version.written_at, trial) if _leads_to_pods(evidence, obj) else NEVER
    if repaired:
        return 0
    return _after(_loaded_at(evidence, version) if kind == "ConfigMap" else _in_effect_at(evidence, version), trial)


def _in_effect_at(evidence: Evidence, version: Version) -> float:
    """When a version of any other kind took effect. One that shapes new pods waits for a pod that works."""
    view, obj = evidence.view, evidence.view.objects[version.ref]
    if version.ref.group_kind in ADMISSION_KINDS:
        pods = view.all("Pod")
    elif dig(obj, "spec", "jobTemplate") or dig(obj, "spec", "template", "spec", "containers"):
        pods = view.pods_of(obj)
    else:
        return version.written_at
    working = (pod for pod in pods if is_serving(pod, view.taken_at) or dig(pod, "status", "phase") == "Succeeded")
    return min((at for at in map(created_at, working) if at >= version.written_at), default=NEVER)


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


def _loaded_at(evidence: Evidence, version: Version) -> float:
    """When the last of a ConfigMap's readers first started with this version, or else a run passed with it.

    A program may read even a mounted file only when it starts.
    """
    view, now = evidence.view, evidence.view.taken_at
    readers = [view.objects[each.workload] for each in evidence.dependencies.consumers_of(version.ref.name)]

    def runs_it(pod: Json) -> bool:
        if loaded_between(pod, version.ref.name, now) is None:  # It reads the ConfigMap through the API.
            return started_at(pod) >= version.written_at
        return _has_loaded(pod, version, now)

    starts = [
        [started_at(pod) for pod in view.pods_of(reader) if is_serving(pod, now) and runs_it(pod)]
        for reader in readers
        if wanted_replicas(reader)
    ]
    users = (view.objects[each] for each in evidence.dependencies.callers_of(version.ref) & view.objects.keys())
    passed = (created_at(pod) for user in users for pod in view.pods_of(user) if has_succeeded(pod))
    by_a_run = min((at for at in passed if at >= version.written_at), default=NEVER)
    return max((min(each, default=NEVER) for each in starts), default=by_a_run)


def _has_loaded(pod: Json, version: Version, now: float) -> bool:
    return runs_version(pod, version.ref.name, version.written_at, now=now)


def started_at(pod: Json) -> float:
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


def _may_be_missed(evidence: Evidence, ref: Ref, earlier: Json | None) -> bool:
    """Whether a deleted object may still be needed.

    Pods that refer to it may not fail until they restart. Pods that are left with no Service may have callers in
    another namespace.
    """
    view = evidence.view
    if ref.kind == "ConfigMap":
        return bool(evidence.dependencies.consumers_of(ref.name))
    if ref.group_kind != "Service":
        return False
    behind = view.workloads_behind(earlier) if earlier else []
    if any(wanted_replicas(workload) and not view.services_of(workload) for workload in behind):
        return True
    addresses = (address for workload in view.workloads for address in addresses_of(view, workload))
    return any(address.service_in(view.namespace) == ref.name for address in addresses)


def _on_trial(obj: Json) -> object:
    """The part of an object that needs a trial. A replica count is proven by the namespace's health alone."""
    return obj["spec"]["template"] if Ref.of(obj).group_kind in WORKLOAD_KINDS else body_of(obj)
