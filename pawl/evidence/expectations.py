"""Decides which replicas, endpoints and ports a namespace needs, as opposed to those that are parked or unused."""

import re

from pawl.domain.objects import Json, Ref, dig, name_of
from pawl.domain.signals import SignalKind
from pawl.evidence.capacity import Expectations
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import earlier_versions_of
from pawl.evidence.managed_by import taken_over_by
from pawl.evidence.networking import mismatched_ports, ports_without_endpoints, routes_to_pods, serving_behind
from pawl.evidence.workloads import wanted_replicas

_SCALED_DOWN = re.compile(r"Scaled down replica set (\S+) (?:from (\d+) to 0|to 0 from (\d+))")


def expectations(evidence: Evidence) -> Expectations:
    """What has to hold for the namespace to be healthy."""
    view = evidence.view
    replicas = [
        (Ref.of(w), wanted_replicas(w) or (usual_replicas(evidence, w)[0] if why_needed(evidence, w) else 0))
        for w in view.workloads
    ]
    services = [service for service in view.all("Service") if routes_to_pods(service)]
    # A Service whose workload is down adds nothing to that workload's own signal.
    without_pods = [s for s in services if not view.workloads_behind(s) and not serving_behind(view, s)]
    endpoints = [Ref.of(s) for s in without_pods if _callers_fail(evidence, s)]
    endpoints += [Ref.of(s) for s in services if _has_lost_a_named_port(evidence, s)]
    suspect = [] if evidence.metric_symptoms else [s for s in services if _port_is_suspect(evidence, s)]
    ports = [ref for ref in map(Ref.of, suspect) if ref not in endpoints]
    return Expectations(replicas=replicas, endpoints=endpoints, ports=ports)


def why_needed(evidence: Evidence, workload: Json) -> list[str]:
    """The evidence that a workload at zero replicas should be running. Empty if it is merely parked."""
    view, ref = evidence.view, Ref.of(workload)
    if workload["kind"] == "DaemonSet" or taken_over_by(view, workload):
        return []
    idle = [service for service in view.services_of(workload) if not serving_behind(view, service)]
    reasons = [str(log_pattern) for service in idle for log_pattern in _callers_fail(evidence, service)[:2]]
    reasons += [r.summary for r in evidence.metric_symptoms if r.subject in (ref, *map(Ref.of, idle))]
    names = "|".join(re.escape(name_of(obj)) for obj in (workload, *idle))
    for signal in evidence.metrics.signal_queries:
        reading = evidence.metrics.readings.get(signal.key)
        if signal.kind is SignalKind.SLO and reading and (reading.violated or reading.value is None):
            selected = " ".join([signal.query, *(f'="{value}"' for value in signal.required.values())])
            if re.search(rf"""(?<!namespace)=~?["']({names})(-?\.[*+])?["']""", selected):
                reasons.append(f"{reading.summary}, and its query names {ref.name}")
            elif reading.value is None and idle and ran_lately(evidence, workload):
                reasons.append(f"{reading.summary} since {ref} went to zero")
    return reasons


def usual_replicas(evidence: Evidence, workload: Json) -> tuple[int, str]:
    """The replica count to return to, and where it comes from. The source is empty for a guess."""
    earlier_versions = [
        (dig(f.obj, "spec", "replicas"), f.source) for f in earlier_versions_of(workload, evidence.history)
    ]
    autoscaler = evidence.view.autoscaler_of(workload)
    candidates = [
        *earlier_versions,
        (dig(autoscaler, "spec", "minReplicas"), "its autoscaler's minimum"),
        (_count_before_scale_down(evidence, workload), "the event of its scale-down"),
    ]
    return next(((count, source) for count, source in candidates if isinstance(count, int) and count > 0), (1, ""))


def _count_before_scale_down(evidence: Evidence, workload: Json) -> int | None:
    events = [event for event in evidence.view.events_of(workload) if event.get("reason") == "ScalingReplicaSet"]
    match = _SCALED_DOWN.match(events[-1].get("message", "")) if events else None
    return int(match[2] or match[3]) if match else None


def ran_lately(evidence: Evidence, workload: Json) -> bool:
    """Whether the snapshot, or else a scale-down event, shows that the workload had replicas."""
    known_good = evidence.history.last_good(Ref.of(workload))
    if known_good:
        return bool(wanted_replicas(known_good))
    return bool(_count_before_scale_down(evidence, workload))


def _callers_fail(evidence: Evidence, service: Json) -> list[object]:
    # Where every SLO is met, a failing call is one that the application can do without.
    return [] if evidence.slos_are_met else list(evidence.dependencies.errors_logged_about(Ref.of(service)))


def _has_lost_a_named_port(evidence: Evidence, service: Json) -> bool:
    empty = ports_without_endpoints(evidence.view, service) if serving_behind(evidence.view, service) else []
    is_empty = bool(empty) and empty == service["spec"]["ports"] and not evidence.slos_are_met
    return is_empty or (bool(empty) and _port_is_suspect(evidence, service))


def _port_is_suspect(evidence: Evidence, service: Json) -> bool:
    wrong = mismatched_ports(evidence.view, service)
    # A pod need not declare the port that it listens on.
    answers = Ref.of(service) in evidence.answering and len(wrong) == len(service["spec"]["ports"])
    if not wrong or answers or evidence.slos_are_met:
        return False
    before = {
        port.get("port"): port.get("targetPort", port.get("port"))
        for earlier_version in earlier_versions_of(service, evidence.history)[:1]
        for port in dig(earlier_version.obj, "spec", "ports", default=[])
    }
    changed = any(before.get(port["port"], port["targetPort"]) != port["targetPort"] for port in wrong)
    return changed or bool(_callers_fail(evidence, service))
