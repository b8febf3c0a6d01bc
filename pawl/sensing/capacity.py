"""The signals that Kubernetes state gives by itself."""

from pawl.domain.objects import Json, Ref, Value, dig
from pawl.domain.signals import Kind, Reading
from pawl.sensing.pods import is_serving
from pawl.sensing.ports import declared_ports, templates_behind, unserved_ports
from pawl.sensing.view import View
from pawl.sensing.workloads import status_of

STUCK = 0.25
"""The loss that a workload with pods in trouble counts for, even if enough others serve."""


class Expectations(Value):
    """What the namespace should have. A transaction freezes this, so removing a thing never cures it."""

    replicas: list[tuple[Ref, int]]
    endpoints: list[Ref] = []
    ports: list[Ref] = []


def capacity_readings(view: View, expected: Expectations) -> list[Reading]:
    return [
        *(_replicas(view, ref, wanted) for ref, wanted in expected.replicas),
        *(_endpoints(view, ref) for ref in expected.endpoints),
        *(_ports(view, ref) for ref in expected.ports),
    ]


def routes_to_pods(service: Json) -> bool:
    return bool(dig(service, "spec", "selector")) and service["spec"].get("type") != "ExternalName"


def is_proxied(service: Json) -> bool:
    """A headless Service's callers reach its pods directly, so its target ports mean nothing."""
    return routes_to_pods(service) and service["spec"].get("clusterIP") != "None"


def serving_behind(view: View, service: Json) -> int:
    return sum(is_serving(pod, view.taken_at) for pod in view.pods_behind(service))


def mismatched_ports(view: View, service: Json) -> list[Json]:
    """Pods that declare no port at all may serve any number."""
    if not is_proxied(service):
        return []
    declares = bool(declared_ports(templates_behind(view, service)))
    return [port for port in unserved_ports(view, service) if declares or isinstance(port["targetPort"], str)]


def _replicas(view: View, ref: Ref, wanted: int) -> Reading:
    workload = view.objects.get(ref)
    if workload is None:
        return _reading("capacity", ref, min(wanted, 1), f"{ref} is gone")
    status = status_of(view, workload)
    loss = max(0, 1 - status.serving / wanted) if wanted else 0
    summary = f"{ref} has {status.serving} of {wanted} pods ready"
    if status.troubles:
        return _reading("capacity", ref, max(loss, STUCK), f"{summary}; {status.troubles[0]}")
    return _reading("capacity", ref, loss, summary)


def _endpoints(view: View, ref: Ref) -> Reading:
    service = view.objects.get(ref)
    if service is None:
        return _reading("endpoints", ref, 1, f"{ref} is gone")
    ready = serving_behind(view, service)
    return _reading("endpoints", ref, not ready, f"{ref} has {ready or 'no'} ready pods behind it")


def _ports(view: View, ref: Ref) -> Reading:
    wrong = mismatched_ports(view, view.objects[ref]) if ref in view.objects else []
    targets = ", ".join(str(port["targetPort"]) for port in wrong)
    return _reading(
        "ports", ref, bool(wrong), f"{ref} targets port {targets}, which its pods don't declare" if wrong else ""
    )


def _reading(what: str, ref: Ref, loss: float, summary: str) -> Reading:
    value = round(float(loss), 4)
    return Reading(key=f"{what} of {ref}", kind=Kind.CAPACITY, summary=summary, subject=ref, value=value, instant=value)
