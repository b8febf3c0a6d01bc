"""The signals that come from Kubernetes state alone: ready replicas, Service endpoints and target ports."""

import math

from pawl.domain.objects import Ref, Value
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.networking import mismatched_ports, ports_without_endpoints, serving_behind
from pawl.evidence.pods import time_since_last_try
from pawl.evidence.workloads import StartAllowance, status_of

STUCK = 0.25
"""The least loss of capacity that is reported for a workload with a failing pod, even if enough others serve."""


class Expectations(Value):
    """The replicas, endpoints and ports that a namespace should have.

    A transaction fixes these before its first write, so that deleting a failing object never counts as a cure.
    """

    replicas: list[tuple[Ref, int]]
    endpoints: list[Ref] = []
    ports: list[Ref] = []
    new_pods: dict[str, StartAllowance] = {}

    def joined(self, later: "Expectations") -> "Expectations":
        return Expectations(
            replicas=list((dict(later.replicas) | dict(self.replicas)).items()),
            endpoints=list(dict.fromkeys([*self.endpoints, *later.endpoints])),
            ports=list(dict.fromkeys([*self.ports, *later.ports])),
            new_pods=later.new_pods | self.new_pods,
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
        reading = _reading("capacity", ref, max(loss, STUCK), f"{summary}; {status.problems[0]}")
        return reading.model_copy(
            update={"lag": time_since_last_try(view.pods_of(workload), view.taken_at, wary_since)}
        )
    return _reading("capacity", ref, loss, summary)


def _endpoints(view: ClusterState, ref: Ref) -> Reading:
    service = view.objects.get(ref)
    if service is None:
        return _reading("endpoints", ref, 1, f"{ref} is gone")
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


def _reading(what: str, ref: Ref, loss: float, summary: str) -> Reading:
    value = round(float(loss), 4)
    return Reading(
        key=key_of(what, ref), kind=SignalKind.CAPACITY, summary=summary, subject=ref, value=value, instant=value
    )
