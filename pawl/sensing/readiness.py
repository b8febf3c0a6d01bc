"""The checks that a Service and its pods suggest: above all, their HTTP readiness probe, asked through the Service."""

from pawl.config.checks import DEFAULT_TIMEOUT, Check, stays_below_the_proxy
from pawl.domain.objects import Json, dig, name_of, running_containers
from pawl.sensing.pods import is_serving
from pawl.sensing.ports import templates_behind, unserved_ports
from pawl.sensing.view import View

MAX_TIMEOUT = 10


def readiness_checks(view: View, service: Json, known_port: str | None = None) -> list[Check]:
    """One check for each distinct HTTP readiness probe behind a Service. A rollout may leave several.

    `known_port` is a port of the Service that led to the probe earlier, and so is meant to speak HTTP.
    """
    ports = tcp_ports(service)
    serving = [pod for pod in view.pods_behind(service) if is_serving(pod, view.taken_at)]
    # A port that leads to some other program, such as a database beside its exporter, must not be sent HTTP.
    misdirected = [port for port in ports if str(port["port"]) == known_port]
    misdirected += [port for port in unserved_ports(view, service) if port in ports] if ports else []
    found = {}
    for pod in serving or templates_behind(view, service):
        probes = _http_probes(pod)
        pairs = [(port, p) for port in ports for p in probes if _same(pod, port["targetPort"], p["httpGet"]["port"])]
        pairs += [(port, probe) for port in misdirected for probe in probes]
        if pairs:
            check = _check(view, service, *pairs[0])
            found[check.proxy_name, check.path] = check
    return list(found.values())


def tcp_ports(service: Json) -> list[Json]:
    return [port for port in dig(service, "spec", "ports", default=[]) if port.get("protocol", "TCP") == "TCP"]


def root_check(view: View, service: Json, port: Json) -> Check:
    return Check(name=name_of(service), namespace=view.namespace, service=name_of(service), port=str(port["port"]))


def _http_probes(pod: Json) -> list[Json]:
    probes = [dig(container, "readinessProbe", default={}) for container in running_containers(pod["spec"])]
    return [
        probe
        for probe in probes
        if (request := dig(probe, "httpGet")) and not request.get("host")
        if stays_below_the_proxy(path := request.get("path", "")) and len(path) < 2_000
    ]


def _same(pod: Json, one: int | str, other: int | str) -> bool:
    containers = running_containers(pod["spec"])
    numbers = {port.get("name"): port["containerPort"] for each in containers for port in each.get("ports", [])}
    return bool(numbers.get(one, one) == numbers.get(other, other))


def _check(view: View, service: Json, port: Json, probe: Json) -> Check:
    request = probe["httpGet"]
    return Check(
        name=name_of(service),
        namespace=view.namespace,
        service=name_of(service),
        port=str(port["port"]),
        path="/" + request.get("path", "").removeprefix("/"),
        scheme="https" if request.get("scheme") == "HTTPS" else "http",
        timeout=min(max(DEFAULT_TIMEOUT, probe.get("timeoutSeconds", 1)), MAX_TIMEOUT),
    )
