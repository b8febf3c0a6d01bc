"""The dependency graph: who calls whom, and who reads which ConfigMap.

It comes from specs, logs and traces. Traces show the calls whose address is built in, or kept in a Secret.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

from pawl.domain.objects import Json, Ref, containers_of, dig, name_of, pod_spec_of
from pawl.domain.reports import DependencyGraph
from pawl.evidence.alert_attribution import subject_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.container_settings import settings_of
from pawl.evidence.logs import LogPattern, Logs
from pawl.evidence.networking import is_proxied, mismatched_ports, routes_to_pods, serving_behind
from pawl.tools.jaeger import Jaeger, Span

TRACE_LOOK_BACK = 3600
"""Seconds of traces to read: enough to include calls that the fault has since stopped."""
TRACES = 20
MAX_SERVICES = 24
PEER_TAGS = ("server.address", "net.peer.name", "peer.service")


@dataclass(frozen=True)
class TracedCall:
    caller: Ref
    callee: Ref
    count: int
    failed: int

    def __str__(self) -> str:
        return f"{self.caller} called {self.callee} in {self.count} sampled spans, of which {self.failed} failed"


def read_calls(jaeger: Jaeger, view: ClusterState) -> tuple[list[TracedCall], list[str]]:
    """The calls between workloads that Jaeger's traces show, and notes on what could not be read."""
    names = sorted(name for name in jaeger.services() if subject_of({"service": _local(name, view)}, view))
    with ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda name: jaeger.spans(name, view.taken_at - TRACE_LOOK_BACK, TRACES), names[:MAX_SERVICES])
        spans = {span.id: span for listed in found for span in listed}
    owners = {key: _owner(span, view) for key, span in spans.items()}
    answered = {span.parent for span in spans.values()}
    seen: Counter[tuple[Ref, Ref, bool]] = Counter()
    for key, span in spans.items():
        # A callee that is down, or is a database, adds no span. The caller's own then names it.
        pairs = [(owners.get(span.parent) if span.parent else None, owners[key])]
        pairs += [] if key in answered else [(owners[key], _peer(span, view))]
        seen.update((one, other, span.tags.get("error") in (True, "true")) for one, other in pairs if one and other)
    calls = [
        TracedCall(caller, callee, seen[caller, callee, False] + seen[caller, callee, True], seen[caller, callee, True])
        for caller, callee in dict.fromkeys((caller, callee) for caller, callee, _ in seen)
        if caller != callee
    ]
    cut = f"traces were read for only {MAX_SERVICES} of {len(names)} services" if len(names) > MAX_SERVICES else ""
    gaps = [cut if names else f"Jaeger knows no service that is named after anything in {view.namespace}"]
    return calls, list(filter(None, gaps))


def _owner(span: Span, view: ClusterState) -> Ref | None:
    if span.tags.get("k8s.namespace.name", view.namespace) != view.namespace:
        return None
    pod = str(span.tags.get("k8s.pod.name", span.tags.get("host.name", "")))
    return subject_of({"pod": pod, "service": _local(span.service, view)}, view)


def _peer(span: Span, view: ClusterState) -> Ref | None:
    services = (view.find("Service", _local(str(span.tags[tag]), view)) for tag in PEER_TAGS if tag in span.tags)
    return next((Ref.of(service) for service in services if service), None)


def _local(name: str, view: ClusterState) -> str:
    """A service's name without the namespace. A mesh names a service NAME.NAMESPACE."""
    return name.partition(".svc")[0].removesuffix(f".{view.namespace}")


MAX_DRAWN = 30
_HOST = re.compile(r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?")
_POD_PREFIX = re.compile(r"^[a-z0-9-]+-\d+\.")
_NOT_REACHED = re.compile(r"connection refused|ECONNREFUSED|no route to host|not known|no such host", re.IGNORECASE)
_AN_ADDRESS = re.compile(r"//\w|[a-z]:\d{2,5}\b|\b\d{1,3}(\.\d{1,3}){3}\b|host=|lookup \w")
_ABOUT_A_CALL = re.compile(
    r"//|[a-z]:\d{2,5}\b|\.svc\b|\b5\d\d\b|connect|dial|refused|reset|lookup|resolv|upstream|backend|timed? ?out"
    r"|unavailable|reach|\bcall|request|no such host|not known|\bg?rpc",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ConfigMapConsumer:
    """A workload's use of a ConfigMap."""

    workload: Ref
    keys: frozenset[str] | None
    """The keys that it reads. None means every key."""
    live: bool
    """It sees edits without a restart, as with a mounted file. Variables and subPath mounts are read once."""
    required: bool = False
    """No pod starts without the ConfigMap."""

    def reads(self, key: str) -> bool:
        return self.keys is None or key in self.keys


class Dependencies:
    """The dependency graph of a namespace's workloads, Services and ConfigMaps."""

    def __init__(self, view: ClusterState, logs: Logs, calls: Sequence[TracedCall] = ()) -> None:
        self._view = view
        self._logs = logs
        self._calls = calls

    def consumers_of(self, configmap: str) -> list[ConfigMapConsumer]:
        return [consumer for name, consumer in self._consumers if name == configmap]

    def callers_of(self, service: Ref) -> set[Ref]:
        return self._reversed.get(service, set())

    def errors_logged_about(self, service: Ref) -> list[LogPattern]:
        """Failures that other workloads log about this Service."""
        behind = self.direct(service)
        return [c for c, named in self._log_patterns if service in named and c.workload not in behind]

    def errors_logged_by(self, workload: Ref) -> list[LogPattern]:
        return [log_pattern for log_pattern in self._logs.log_patterns if log_pattern.workload == workload]

    def direct(self, ref: Ref) -> set[Ref]:
        return self._edges.get(ref, set())

    def needs(self, ref: Ref) -> set[Ref]:
        """Everything that `ref` depends on, however indirectly."""
        return self.needed_by([ref]) - {ref}

    def needed_by(self, refs: Iterable[Ref]) -> set[Ref]:
        """These objects, and everything that they depend on."""
        return _reachable(set(refs), self._edges)

    def affected_by(self, refs: Iterable[Ref]) -> set[Ref]:
        """These objects, and everything that depends on them."""
        return _reachable(set(refs), self._reversed)

    def around(self, causes: list[Ref], ailing: list[Ref]) -> DependencyGraph:
        """The part of the graph that is nearest to the causes and the failing objects, for drawing."""
        near = list(dict.fromkeys([*causes, *ailing]))
        for ref in near:
            near += sorted((self.direct(ref) | self.callers_of(ref)) - set(near), key=str)
        nodes = near[:MAX_DRAWN]
        edges = [(user, used) for user in nodes for used in nodes if used in self.direct(user)]
        return DependencyGraph(nodes=nodes, edges=edges, ailing=ailing, causes=causes, left_out=len(near) - len(nodes))

    @cached_property
    def _edges(self) -> dict[Ref, set[Ref]]:
        view = self._view
        edges = {Ref.of(s): set(map(Ref.of, view.workloads_behind(s))) for s in view.all("Service")}
        edges |= {workload: set(used) for workload, used in self._configured.items()}
        for log_pattern, named in self._log_patterns:
            edges.setdefault(log_pattern.workload, set()).update(named)
        for workload in view.workloads:
            edges[Ref.of(workload)] -= set(map(Ref.of, view.services_of(workload)))
        return edges

    @cached_property
    def _configured(self) -> dict[Ref, set[Ref]]:
        view = self._view
        used = {Ref.of(workload): self._services_named(" ".join(_settings(workload))) for workload in view.workloads}
        for name, consumer in self._consumers:
            data = dig(view.find("ConfigMap", name), "data", default={})
            named = self._services_named(" ".join(value for key, value in data.items() if consumer.reads(key)))
            used[consumer.workload] |= {Ref(kind="ConfigMap", namespace=view.namespace, name=name), *named}
        for call in (call for call in self._calls if call.caller in used):
            fronts = view.services_of(view.objects[call.callee]) if call.callee in used else []
            used[call.caller] |= set(map(Ref.of, fronts)) or {call.callee}
        return used

    @cached_property
    def _reversed(self) -> dict[Ref, set[Ref]]:
        users: dict[Ref, set[Ref]] = {}
        for user, used in self._edges.items():
            for ref in used:
                users.setdefault(ref, set()).add(user)
        return users

    @cached_property
    def _consumers(self) -> list[tuple[str, ConfigMapConsumer]]:
        view = self._view
        return [use for w in view.workloads for use in (*_configmap_uses(w), *_read_through_the_api(view, w))]

    @cached_property
    def _log_patterns(self) -> list[tuple[LogPattern, set[Ref]]]:
        return [(log_pattern, self._called_in(log_pattern)) for log_pattern in self._logs.log_patterns]

    def _called_in(self, log_pattern: LogPattern) -> set[Ref]:
        """The Services whose calls a logged error is about.

        A Service's name may also be an ordinary word, so it counts only in a line about a call, or if the workload is
        configured to call it.
        """
        named, configured = self._services_named(log_pattern.text), self._configured.get(log_pattern.workload, set())
        if named:
            named = {service for service in named if not self._is_wrong_port(service, log_pattern.text)}
            return named if _ABOUT_A_CALL.search(log_pattern.text) else named & configured
        if not _NOT_REACHED.search(log_pattern.text) or _AN_ADDRESS.search(log_pattern.text):
            return set()
        # The line does not say who refused. If just one of the caller's Services leads nowhere, it was that one.
        dead_ends = {
            ref for ref in configured if ref.kind == "Service" and self._leads_nowhere(self._view.objects[ref])
        }
        return dead_ends if len(dead_ends) == 1 else set()

    def _is_wrong_port(self, service: Ref, text: str) -> bool:
        """Whether the line shows a call to a port that the Service lacks, which is the caller's fault."""
        found = self._view.objects[service]
        dialled = set(re.findall(rf"(?<![\w.-]){re.escape(service.name)}(?:\.[a-z0-9.-]+)?:(\d{{2,5}})\b", text))
        offered = {str(port["port"]) for port in found["spec"].get("ports", [])}
        return is_proxied(found) and bool(dialled) and not dialled & offered

    def _leads_nowhere(self, service: Json) -> bool:
        empty = routes_to_pods(service) and not serving_behind(self._view, service)
        return empty or bool(mismatched_ports(self._view, service))

    @cached_property
    def _addresses(self) -> dict[str, Ref]:
        addresses: dict[str, Ref] = {}
        for service in self._view.all("Service"):
            name, namespace = name_of(service), self._view.namespace
            ips = [ip for ip in service["spec"].get("clusterIPs", []) if ip != "None"]
            addresses |= dict.fromkeys([name, f"{name}.{namespace}", *ips], Ref.of(service))
        return addresses

    def _services_named(self, text: str) -> set[Ref]:
        # A word after a single slash is part of a path, not a host.
        hosts = [
            m[0]
            for m in _HOST.finditer(text)
            if not re.search(r"(?<!/)/$|\w$", text[max(0, m.start() - 2) : m.start()])
        ]
        names = [host.partition(".svc")[0] for host in hosts]
        # A StatefulSet's pod is addressed as POD-N.SERVICE.
        known = (self._addresses.get(name) or self._addresses.get(_POD_PREFIX.sub("", name)) for name in names)
        return {service for service in known if service}


def _reachable(start: set[Ref], edges: dict[Ref, set[Ref]]) -> set[Ref]:
    seen, frontier = set(start), set(start)
    while frontier:
        frontier = {after for ref in frontier for after in edges.get(ref, set())} - seen
        seen |= frontier
    return seen


def _settings(workload: Json) -> Iterator[str]:
    for container in containers_of(pod_spec_of(workload)):
        yield from container.get("command", [])
        yield from container.get("args", [])
        yield from (variable.get("value", "") for variable in container.get("env", []))


def lost_configmaps(view: ClusterState, workload: Json) -> list[str]:
    """The missing ConfigMaps that a new pod needs.

    One that is only planned has no uid and counts as missing, since an undo would delete it again.
    """
    stored = {name_of(each) for each in view.all("ConfigMap") if "uid" in each["metadata"]}
    needed = {name for name, use in _configmap_uses(workload) if use.required}
    return [] if "ConfigMap" in view.forbidden else sorted(needed - stored)


def _configmap_uses(workload: Json) -> Iterator[tuple[str, ConfigMapConsumer]]:
    ref, spec = Ref.of(workload), pod_spec_of(workload)
    volumes = {volume["name"]: volume for volume in spec.get("volumes", [])}
    for container in containers_of(spec):
        for variable in container.get("env", []):
            if source := dig(variable, "valueFrom", "configMapKeyRef"):
                yield (
                    source["name"],
                    ConfigMapConsumer(ref, frozenset([source["key"]]), False, not source.get("optional")),
                )
        for bulk in container.get("envFrom", []):
            if source := bulk.get("configMapRef"):
                yield source["name"], ConfigMapConsumer(ref, None, False, not source.get("optional"))
        for mount in container.get("volumeMounts", []):
            volume = volumes.get(mount["name"], {})
            live = container in spec.get("containers", []) and not (mount.get("subPath") or mount.get("subPathExpr"))
            for holder in [volume, *dig(volume, "projected", "sources", default=[])]:
                if source := holder.get("configMap"):
                    keys = _keys_mounted(source, mount.get("subPath"))
                    yield source["name"], ConfigMapConsumer(ref, keys, live, not source.get("optional"))


def _read_through_the_api(view: ClusterState, workload: Json) -> Iterator[tuple[str, ConfigMapConsumer]]:
    """ConfigMaps that a workload probably fetches itself: it has its own service account, and names them."""
    if pod_spec_of(workload).get("serviceAccountName", "default") == "default":
        return
    values = {text.rpartition("=")[2] for text in _settings(workload)} | {s.value for s in settings_of(view, workload)}
    mounted = {name for name, _ in _configmap_uses(workload)}
    for name in sorted((values & set(map(name_of, view.all("ConfigMap")))) - mounted):
        yield name, ConfigMapConsumer(Ref.of(workload), None, live=True)


def _keys_mounted(source: Json, sub_path: str | None) -> frozenset[str] | None:
    if items := source.get("items"):
        return frozenset(i["key"] for i in items if not sub_path or f"{i['path']}/".startswith(f"{sub_path}/"))
    return frozenset([sub_path]) if sub_path else None
