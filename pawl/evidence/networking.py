"""Whether a Service has endpoints, and whether its pods serve its target ports."""

import re

from pawl.domain.objects import Json, annotations_of, controller_of, dig, labels_of, name_of, running_containers
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.memo import once_per_namespace
from pawl.evidence.pods import is_serving

SERVICE_NAME = "kubernetes.io/service-name"
PROBES = ("readinessProbe", "livenessProbe", "startupProbe")
AUXILIARY_PORT = re.compile(r"metric|admin|health|debug|prof|prom|mgmt|manage|stat(?!ic)")
SIDECARS = frozenset(
    {"consul-dataplane", "daprd", "envoy-sidecar", "istio-proxy", "kuma-sidecar", "linkerd-proxy", "vault-agent"}
)
"""Well-known sidecar containers. They are usually injected into the pod, but some tools put them in the template."""


def routes_to_pods(service: Json) -> bool:
    return bool(dig(service, "spec", "selector")) and service["spec"].get("type") != "ExternalName"


def is_proxied(service: Json) -> bool:
    """Whether traffic goes through the Service's ports. A headless Service's callers reach its pods directly."""
    return routes_to_pods(service) and service["spec"].get("clusterIP") != "None"


@once_per_namespace
def serving_behind(view: ClusterState, service: Json) -> int:
    """How many of the Service's pods are serving."""
    return sum(is_serving(pod, view.taken_at) for pod in view.pods_behind(service))


def has_no_endpoints(view: ClusterState, service: Json) -> bool:
    """Whether nothing is ready behind a Service. One without a selector is judged by its EndpointSlices."""
    if routes_to_pods(service):
        return view.was_read("Pod") and not serving_behind(view, service)
    has_slices = view.was_read("EndpointSlice") and service["spec"].get("type") != "ExternalName"
    return has_slices and not any(map(is_ready_endpoint, endpoints_of(view, service)))


def endpoints_of(view: ClusterState, service: Json) -> list[Json]:
    slices = [each for each in view.all("EndpointSlice") if labels_of(each).get(SERVICE_NAME) == name_of(service)]
    return [endpoint for each in slices for endpoint in each.get("endpoints") or []]


def is_ready_endpoint(endpoint: Json) -> bool:
    return dig(endpoint, "conditions", "ready") is not False


def ports_without_endpoints(view: ClusterState, service: Json) -> list[Json]:
    """The Service's ports whose named target no serving pod has. Kubernetes gives those no endpoints."""
    serving = [pod for pod in view.pods_behind(service) if is_serving(pod, view.taken_at)]
    named = [port for port in service["spec"].get("ports", []) if isinstance(port.get("targetPort"), str)]
    return [port for port in named if is_proxied(service) and not is_served(port["targetPort"], serving)]


@once_per_namespace
def mismatched_ports(view: ClusterState, service: Json) -> list[Json]:
    """The Service's ports whose target its pods do not serve. Pods that declare no port may serve any number."""
    if not is_proxied(service):
        return []
    declares = bool(declared_ports(templates_behind(view, service)))
    return [port for port in unserved_ports(view, service) if declares or isinstance(port["targetPort"], str)]


@once_per_namespace
def templates_behind(view: ClusterState, service: Json) -> list[Json]:
    """The templates of a Service's pods, or of its workloads if it has none. They lack injected sidecars."""
    templates = list({id(each): each for each in (_template_of(view, p) for p in view.pods_behind(service))}.values())
    return templates or [workload["spec"]["template"] for workload in view.workloads_behind(service)]


def declared_ports(pods: list[Json]) -> list[Json]:
    """The container ports that the pods declare, without those of sidecars."""
    containers = [c for pod in pods for c in running_containers(pod["spec"]) if c["name"] not in SIDECARS]
    ports = [port for container in containers for port in container.get("ports", [])]
    return list({(port["containerPort"], port.get("protocol")): port for port in ports}.values())


def serving_ports(pods: list[Json]) -> list[Json]:
    """The declared ports, without those for metrics and the like. Those answer every request, and serve none."""
    return [port for port in declared_ports(pods) if not AUXILIARY_PORT.search(port.get("name", ""))]


def probed_ports(pods: list[Json]) -> list[int | str]:
    return [
        port
        for pod in pods
        for container in running_containers(pod["spec"])
        if container["name"] not in SIDECARS
        for probe in PROBES
        if probe in container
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
    if any(port["containerPort"] == target for port in declared) or target in probed_ports(pods):
        return True
    own = re.compile(rf"(?:^|[\s=]:?|0\.0\.0\.0:|\]:){target}(?:$|\s)")
    return any(own.search(text) for pod in pods for text in _self_descriptions(pod))


@once_per_namespace
def unserved_ports(view: ClusterState, service: Json) -> list[Json]:
    """The Service's ports that no pod listens on. Sidecars count here, since a Service may target one."""
    pods = view.pods_behind(service) or templates_behind(view, service)
    return [port for port in service["spec"].get("ports", []) if pods and not is_served(port["targetPort"], pods)]


def _template_of(view: ClusterState, pod: Json) -> Json:
    owner = controller_of(pod)
    template: Json | None = dig(view.find(owner["kind"], owner["name"]), "spec", "template") if owner else None
    if template is None:
        return pod
    if owner and owner["kind"] == "ReplicaSet":
        return template
    # Any other owner's template may be newer than the pod.
    own = {container["name"] for container in running_containers(template["spec"])}
    return {**pod, "spec": {"containers": [c for c in running_containers(pod["spec"]) if c["name"] in own]}}


def _self_descriptions(pod: Json) -> list[str]:
    texts = [annotations_of(pod).get("prometheus.io/port", "")]
    for container in running_containers(pod["spec"]):
        texts += [*container.get("command", []), *container.get("args", [])]
        texts += [variable.get("value", "") for variable in container.get("env", [])]
    return texts
