"""Which ports a Service's pods serve."""

import re

from pawl.domain.objects import Json, annotations_of, dig, running_containers
from pawl.sensing.view import View

PROBES = ("readinessProbe", "livenessProbe", "startupProbe")


def templates_behind(view: View, service: Json) -> list[Json]:
    """Pods, or for a workload that has none, the pods it would make."""
    return view.pods_behind(service) or [workload["spec"]["template"] for workload in view.workloads_behind(service)]


def declared_ports(pods: list[Json]) -> list[Json]:
    ports = [
        port for pod in pods for container in running_containers(pod["spec"]) for port in container.get("ports", [])
    ]
    return list({(port["containerPort"], port.get("protocol")): port for port in ports}.values())


def probed_ports(pods: list[Json]) -> list[int | str]:
    return [
        port
        for pod in pods
        for container in running_containers(pod["spec"])
        for probe in PROBES
        for handler in ("httpGet", "tcpSocket", "grpc")
        if (port := dig(container, probe, handler, "port"))
    ]


def is_served(target: int | str, pods: list[Json]) -> bool:
    """A container need not declare its ports, so a number counts if the pod names it as its own anywhere."""
    declared = declared_ports(pods)
    if isinstance(target, str):
        return any(port.get("name") == target for port in declared)
    if target in (*(port["containerPort"] for port in declared), *probed_ports(pods)):
        return True
    own = re.compile(rf"(?:^|[\s=]:?|0\.0\.0\.0:|\]:){target}(?:$|\s)")
    return any(own.search(text) for pod in pods for text in _self_descriptions(pod))


def unserved_ports(view: View, service: Json) -> list[Json]:
    pods = templates_behind(view, service)
    return [port for port in service["spec"].get("ports", []) if pods and not is_served(port["targetPort"], pods)]


def _self_descriptions(pod: Json) -> list[str]:
    texts = [annotations_of(pod).get("prometheus.io/port", "")]
    for container in running_containers(pod["spec"]):
        texts += [*container.get("command", []), *container.get("args", [])]
        texts += [variable.get("value", "") for variable in container.get("env", [])]
    return texts
