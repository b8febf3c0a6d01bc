"""Which ports a Service's pods serve."""

import re

from pawl.domain.objects import Json, annotations_of, controller_of, dig, running_containers
from pawl.sensing.view import View

PROBES = ("readinessProbe", "livenessProbe", "startupProbe")
SIDECARS = frozenset(
    {"consul-dataplane", "daprd", "envoy-sidecar", "istio-proxy", "kuma-sidecar", "linkerd-proxy", "vault-agent"}
)
"""Well-known sidecar containers. They are usually injected into the pod, but some tools put them in the template."""


def templates_behind(view: View, service: Json) -> list[Json]:
    """The templates of a Service's pods, or of its workloads if it has none. They lack injected sidecars."""
    templates = [_template_of(view, pod) for pod in view.pods_behind(service)]
    return templates or [workload["spec"]["template"] for workload in view.workloads_behind(service)]


def declared_ports(pods: list[Json]) -> list[Json]:
    """The container ports that the pods declare, without those of sidecars."""
    containers = [c for pod in pods for c in running_containers(pod["spec"]) if c["name"] not in SIDECARS]
    ports = [port for container in containers for port in container.get("ports", [])]
    return list({(port["containerPort"], port.get("protocol")): port for port in ports}.values())


def probed_ports(pods: list[Json]) -> list[int | str]:
    return [
        port
        for pod in pods
        for container in running_containers(pod["spec"])
        if container["name"] not in SIDECARS
        for probe in PROBES
        for handler in ("httpGet", "tcpSocket", "grpc")
        if (port := dig(container, probe, handler, "port"))
    ]


def is_served(target: int | str, pods: list[Json]) -> bool:
    """Whether the pods listen on a target port.

    A container need not declare its ports, so a number also counts if a probe, argument, variable or annotation names
    it as the pod's own.
    """
    declared = [port for pod in pods for c in running_containers(pod["spec"]) for port in c.get("ports", [])]
    if isinstance(target, str):
        return any(port.get("name") == target for port in declared)
    if target in (*(port["containerPort"] for port in declared), *probed_ports(pods)):
        return True
    own = re.compile(rf"(?:^|[\s=]:?|0\.0\.0\.0:|\]:){target}(?:$|\s)")
    return any(own.search(text) for pod in pods for text in _self_descriptions(pod))


def unserved_ports(view: View, service: Json) -> list[Json]:
    """The Service's ports that no pod listens on. Sidecars count here, since a Service may target one."""
    pods = view.pods_behind(service) or templates_behind(view, service)
    return [port for port in service["spec"].get("ports", []) if pods and not is_served(port["targetPort"], pods)]


def _template_of(view: View, pod: Json) -> Json:
    owner = controller_of(pod)
    template = dig(view.find(owner["kind"], owner["name"]), "spec", "template") if owner else None
    if template is None:
        return pod
    if owner and owner["kind"] == "ReplicaSet":
        return dict(template)
    # Any other owner's template may be newer than the pod.
    own = {container["name"] for container in running_containers(template["spec"])}
    return {**pod, "spec": {"containers": [c for c in running_containers(pod["spec"]) if c["name"] in own]}}


def _self_descriptions(pod: Json) -> list[str]:
    texts = [annotations_of(pod).get("prometheus.io/port", "")]
    for container in running_containers(pod["spec"]):
        texts += [*container.get("command", []), *container.get("args", [])]
        texts += [variable.get("value", "") for variable in container.get("env", [])]
    return texts
