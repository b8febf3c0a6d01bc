"""The signals that come from Kubernetes state alone: ready replicas, endpoints, ports, and any object's health."""

import math

from pawl.domain.objects import Ref, Value
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.conditions import STUCK, Status
from pawl.evidence.health import health_of
from pawl.evidence.networking import (
    endpoints_of,
    is_ready_endpoint,
    mismatched_ports,
    ports_without_endpoints,
    routes_to_pods,
    serving_behind,
)
from pawl.evidence.pods import time_since_last_try
from pawl.evidence.reduced_work import has_lost_its_last_run
from pawl.evidence.references import missing_services_of, what_a_new_pod_lacks
from pawl.evidence.runs import has_failed_after, is_a_run, time_since_refusal
from pawl.evidence.workloads import StartAllowance, live_pods_of, status_of


class Expectations(Value):
    """The replicas, endpoints and ports that a namespace should have, and the other objects that should be healthy.

    A transaction fixes these before its first write, so that deleting a failing object never counts as a cure.
    """

    replicas: list[tuple[Ref, int]]
    endpoints: list[Ref] = []
    ports: list[Ref] = []
    new_pods: dict[str, StartAllowance] = {}
    health: list[tuple[Ref, float]] = []
    """Each with its loss at the time, which stands until it is healthy. To be deleted or suspended is no cure."""
    with_pods: list[Ref] = []
    """Those of them that keep pods running. To be left without any is no cure either."""
    kinds: list[str] = []
    """The kinds that have to be read to judge those, beside the core ones."""
    absent: list[Ref] = []
    """What they refer to and did not exist. It stays missing until it is seen, since Secrets are not read again."""
    addresses: list[Ref] = []
    """The owners of pods whose settings should name only Services that exist."""
    next_pods: list[Ref] = []
    """The workloads whose pods run, and could not be replaced for want of something that they refer to."""

    def joined(self, later: "Expectations") -> "Expectations":
        return Expectations(
            replicas=list((dict(later.replicas) | dict(self.replicas)).items()),
            endpoints=list(dict.fromkeys([*self.endpoints, *later.endpoints])),
            ports=list(dict.fromkeys([*self.ports, *later.ports])),
            new_pods=later.new_pods | self.new_pods,
            health=list((dict(later.health) | dict(self.health)).items()),
            with_pods=list(dict.fromkeys([*self.with_pods, *later.with_pods])),
            kinds=sorted({*self.kinds, *later.kinds}),
            absent=list(dict.fromkeys([*self.absent, *later.absent])),
            addresses=list(dict.fromkeys([*self.addresses, *later.addresses])),
            next_pods=list(dict.fromkeys([*self.next_pods, *later.next_pods])),
        )


def capacity_readings(view: ClusterState, expected: Expectations, wary_since: float = math.inf) -> list[Reading]:
    """One reading for each expectation. After the time `wary_since`, one crash counts as a crash loop."""
    return [
        *(
            _replicas(view, ref, wanted, expected.new_pods.get(str(ref)), wary_since)
            for ref, wanted in expected.replicas
        ),
        *(_endpoints(view, ref) for ref in expected.endpoints),
        *(_ports(view, ref) for ref in expected.ports),
        *(_health(view, ref, loss, ref in expected.with_pods, wary_since) for ref, loss in expected.health),
        *(_addresses(view, ref) for ref in expected.addresses),
        *(_next_pod(view, ref) for ref in expected.next_pods),
    ]


def key_of(what: str, ref: Ref) -> str:
    return f"{what} of {ref}"


def _replicas(view: ClusterState, ref: Ref, wanted: int, new_pods: StartAllowance | None, wary_since: float) -> Reading:
    workload = view.objects.get(ref)
    if workload is None:
        return _reading("capacity", ref, min(wanted, 1), f"{ref} is gone")
    status = status_of(view, workload, new_pods, wary_since)
    loss = max(0, 1 - status.serving / wanted) if wanted else 0
    summary = f"{ref} has {status.serving} of {wanted} pods ready"
    if status.problems:
        lead = f"{summary};" if loss else f"{ref} has enough ready pods, but:"
        reading = _reading("capacity", ref, max(loss, STUCK), f"{lead} {status.problems[0]}")
        return reading.model_copy(
            update={"lag": time_since_last_try(view.pods_of(workload), view.taken_at, wary_since)}
        )
    return _reading("capacity", ref, loss, summary)


def _endpoints(view: ClusterState, ref: Ref) -> Reading:
    service = view.objects.get(ref)
    if service is None:
        return _reading("endpoints", ref, 1, f"{ref} is gone")
    if not routes_to_pods(service):
        is_empty = not any(map(is_ready_endpoint, endpoints_of(view, service)))
        return _reading(
            "endpoints", ref, is_empty, f"{ref} has no ready address in its EndpointSlices" if is_empty else ""
        )
    ready = serving_behind(view, service)
    if ready and (empty := ports_without_endpoints(view, service)):
        number, name = empty[0]["port"], empty[0]["targetPort"]
        summary = f"{ref} has no endpoints for port {number}: no ready pod has a port named {name}"
        return _reading("endpoints", ref, len(empty) / len(service["spec"]["ports"]), summary)
    return _reading("endpoints", ref, not ready, f"{ref} has {ready or 'no'} ready pods behind it")


def _ports(view: ClusterState, ref: Ref) -> Reading:
    wrong = mismatched_ports(view, view.objects[ref]) if ref in view.objects else []
    targets = ", ".join(str(port["targetPort"]) for port in wrong)
    return _reading(
        "ports", ref, bool(wrong), f"{ref} targets port {targets}, which its pods don't declare" if wrong else ""
    )


def _health(view: ClusterState, ref: Ref, loss_before: float, needs_pods: bool, wary_since: float) -> Reading:
    obj = view.objects.get(ref)
    if obj is None:
        return _reading("health", ref, loss_before, f"{ref} is gone")
    health = health_of(view, obj)
    if loss_before and not health.is_degraded:
        if needs_pods and not live_pods_of(view, obj):
            return _reading("health", ref, loss_before, f"{ref} has no pods")
        if has_lost_its_last_run(view, obj):
            return _reading("health", ref, loss_before, f"the last run of {ref} is gone, and was not seen to pass")
    loss = health.loss if health.is_degraded else 0 if health.status is Status.HEALTHY else loss_before
    summary = f"{ref} {health.reason or f'is {health.status}'}"
    if is_a_run(obj):
        loss = loss if loss_before or has_failed_after(view, obj, wary_since) else 0
    elif not health.is_degraded and wary_since < math.inf:
        before = status_of(view, obj).problems
        if crashes := [each for each in status_of(view, obj, None, wary_since).problems if each not in before]:
            loss, summary = max(loss, STUCK), f"{ref} has a failing pod: {crashes[0]}"
    lag = time_since_last_try(view.pods_of(obj), view.taken_at, wary_since) or time_since_refusal(view, obj)
    return _reading("health", ref, loss, summary).model_copy(update={"lag": lag if loss else 0})


def _addresses(view: ClusterState, ref: Ref) -> Reading:
    missing = missing_services_of(view.objects[ref], view) if ref in view.objects else []
    return _reading("addresses", ref, STUCK if missing else 0, str(missing[0]) if missing else "")


def _next_pod(view: ClusterState, ref: Ref) -> Reading:
    if ref not in view.objects:
        return _reading("next pod", ref, STUCK, f"{ref} is gone")
    lacking = what_a_new_pod_lacks(view.objects[ref], view)
    summary = f"{ref} cannot start its next pod: {lacking[0]}" if lacking else ""
    return _reading("next pod", ref, STUCK if lacking else 0, summary)


def _reading(what: str, ref: Ref, loss: float, summary: str) -> Reading:
    value = round(float(loss), 4)
    return Reading(
        key=key_of(what, ref), kind=SignalKind.CAPACITY, summary=summary, subject=ref, value=value, instant=value
    )
