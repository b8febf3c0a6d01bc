"""Decides which replicas, endpoints and ports a namespace needs, as opposed to those that are parked or unused."""

import re

from pawl.domain.objects import Json, Ref, controller_of, dig, name_of
from pawl.domain.reports import a_few_of
from pawl.domain.signals import SignalKind
from pawl.evidence.capacity import Expectations
from pawl.evidence.conditions import HEALTHY, RUN_MEMORY
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import backends_of, health_of, subjects_of
from pawl.evidence.history import earlier_versions_of, edited_at
from pawl.evidence.managed_by import taken_over_by
from pawl.evidence.networking import (
    has_no_endpoints,
    is_served,
    mismatched_ports,
    ports_without_endpoints,
    routes_to_pods,
    serving_behind,
)
from pawl.evidence.pods import created_at, is_leaving, is_serving, runs_to_completion
from pawl.evidence.reference_fields import Reference
from pawl.evidence.references import calls_of, missing_services_of, owners_behind, pod_subjects, what_a_new_pod_lacks
from pawl.evidence.workloads import live_pods_of, wanted_replicas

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
    without_pods = [s for s in view.all("Service") if not view.workloads_behind(s) and has_no_endpoints(view, s)]
    endpoints = [Ref.of(s) for s in without_pods if why_service_is_needed(evidence, s)]
    endpoints += [Ref.of(s) for s in services if _has_lost_a_named_port(evidence, s)]
    suspect = [] if evidence.metric_symptoms else [s for s in services if _port_is_suspect(evidence, s)]
    ports = [ref for ref in map(Ref.of, suspect) if ref not in endpoints]
    healths = {Ref.of(obj): health_of(view, obj) for obj in subjects_of(view)}
    # Where requests are seen to fail, that is the symptom, and an address is at most its cause.
    callers = [] if evidence.metric_symptoms else [c for c in pod_subjects(view) if not health_of(view, c).is_degraded]
    return Expectations(
        replicas=replicas,
        endpoints=endpoints,
        ports=ports,
        health=[(ref, health.loss if health.is_degraded else 0) for ref, health in healths.items()],
        with_pods=[ref for ref in healths if not all(map(runs_to_completion, live_pods_of(view, view.objects[ref])))],
        addresses=[Ref.of(caller) for caller in callers if needed_addresses(evidence, caller)],
        next_pods=[Ref.of(w) for w in view.workloads if not evidence.metric_symptoms and _cannot_restart(evidence, w)],
    )


def _cannot_restart(evidence: Evidence, workload: Json) -> bool:
    """Whether its pods are well only because they started before something was lost. A paused template makes none."""
    view = evidence.view
    if not what_a_new_pod_lacks(workload, view) or dig(workload, "spec", "paused"):
        return False
    return bool(live_pods_of(view, workload)) and health_of(view, workload) == HEALTHY


def needed_addresses(evidence: Evidence, owner: Json) -> list[Reference]:
    """The owner's addresses that name no Service, without those that its pods seem to do without."""
    return [each for each in missing_services_of(owner, evidence.view) if _is_in_use(evidence, each)]


def unused_address_notes(evidence: Evidence) -> list[str]:
    """A note on the addresses that name no Service, and that their pods seem to do without."""
    missing = (each for owner in pod_subjects(evidence.view) for each in missing_services_of(owner, evidence.view))
    unused = list(dict.fromkeys(str(each.target) for each in missing if not _is_in_use(evidence, each)))
    return (
        [f"settings name what does not exist, and nothing shows that it is needed: {a_few_of(unused)}"]
        if unused
        else []
    )


def why_service_is_needed(evidence: Evidence, service: Json) -> list[str]:
    """The evidence that a Service with no endpoints should have some. Empty if it is merely unused."""
    view, ref = evidence.view, Ref.of(service)
    reasons = [str(log_pattern) for log_pattern in _callers_fail(evidence, service)[:2]]
    if evidence.slos_are_met or owners_behind(view, service):
        return reasons
    # An operator keeps Services for roles that no pod may have at present, such as a replica's or a canary's.
    if controller_of(service) or any(not is_leaving(pod) for pod in view.pods_behind(service)):
        return reasons
    users = evidence.dependencies.callers_of(ref)
    routes = [route for backend, route in backends_of(view).items() if backend == ref]
    calls = [
        each
        for user in users
        if (pods := view.objects.get(user)) and live_pods_of(view, pods)
        for each in calls_of(pods, view)
    ]
    return [
        *reasons,
        *(f"{route} sends requests to it" for route in routes),
        *(
            f"{each.field} of {each.holder} names it"
            for each in calls
            if each.target == ref and _is_in_use(evidence, each)
        ),
        *(f"{owner} serves its port, and no Service selects it" for owner in _unselected_servers(evidence, service)),
    ]


def _unselected_servers(evidence: Evidence, service: Json) -> list[Ref]:
    view, targets = evidence.view, [port["targetPort"] for port in service["spec"].get("ports", [])]

    def could_be_meant(owner: Json) -> bool:
        pods = [p for p in view.pods_of(owner) if is_serving(p, view.taken_at) and not runs_to_completion(p)][:1]
        return bool(pods) and not view.services_of(owner) and any(is_served(target, pods) for target in targets)

    return [Ref.of(owner) for owner in pod_subjects(view) if could_be_meant(owner)]


def _is_in_use(evidence: Evidence, call: Reference) -> bool:
    """Whether an address that leads nowhere matters.

    Charts often set the address of a part that was never installed. So an address is let be if the SLOs are met, or if
    it has stood for a day, was never seen to work, and no logged failure names it.
    """
    if evidence.slos_are_met:
        return False
    holder = evidence.view.objects[call.holder]
    logged = any(call.target.name in each.text for each in evidence.dependencies.errors_logged_by(call.source))
    is_new = evidence.view.taken_at - max(created_at(holder), edited_at(holder, call.path)) < RUN_MEMORY
    return logged or is_new or bool(evidence.history.last_good(call.target))


def why_needed(evidence: Evidence, workload: Json) -> list[str]:
    """The evidence that a workload at zero replicas should be running. Empty if it is merely parked."""
    view, ref = evidence.view, Ref.of(workload)
    if workload["kind"] == "DaemonSet" or taken_over_by(view, workload):
        return []
    idle = [service for service in view.services_of(workload) if not serving_behind(view, service)]
    reasons = [str(log_pattern) for service in idle for log_pattern in _callers_fail(evidence, service)[:2]]
    reasons += [r.summary for r in evidence.metric_symptoms if r.subject in (ref, *map(Ref.of, idle))]
    routes = backends_of(view) if idle and not evidence.slos_are_met and ran_lately(evidence, workload) else {}
    reasons += [f"{routes[each]} sends requests to it" for each in map(Ref.of, idle) if each in routes]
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
    """Whether the known-good version, or else a scale-down event, shows that the workload had replicas."""
    known_good = evidence.history.last_good(Ref.of(workload))
    if known_good:
        return bool(wanted_replicas(known_good))
    return bool(_count_before_scale_down(evidence, workload))


def _callers_fail(evidence: Evidence, service: Json) -> list[object]:
    if caller := evidence.called_from_outside.get(ref := Ref.of(service)):
        return [f"{caller} in the namespace {caller.namespace} fails, and depends on {ref}"]
    # Where every SLO is met, a failing call is one that the application can do without.
    return [] if evidence.slos_are_met else list(evidence.dependencies.errors_logged_about(ref))


def _has_lost_a_named_port(evidence: Evidence, service: Json) -> bool:
    empty = ports_without_endpoints(evidence.view, service) if serving_behind(evidence.view, service) else []
    is_empty = bool(empty) and empty == service["spec"]["ports"] and not evidence.slos_are_met
    return is_empty or (bool(empty) and _port_is_suspect(evidence, service))


def _port_is_suspect(evidence: Evidence, service: Json) -> bool:
    wrong = mismatched_ports(evidence.view, service)
    # A pod need not declare the port that it listens on.
    ref, has_no_other = Ref.of(service), len(wrong) == len(service["spec"].get("ports", []))
    if not wrong or (has_no_other and ref in evidence.answering) or evidence.slos_are_met:
        return False
    before = {
        port.get("port"): port.get("targetPort", port.get("port"))
        for earlier_version in earlier_versions_of(service, evidence.history)[:1]
        for port in dig(earlier_version.obj, "spec", "ports", default=[])
    }
    changed = any(before.get(port["port"], port["targetPort"]) != port["targetPort"] for port in wrong)
    return changed or (has_no_other and ref in evidence.refusing) or bool(_callers_fail(evidence, service))
