"""The rights that Pawl needs under a configuration, and what it loses without each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pawl.config import Config
from pawl.domain.objects import WORKLOAD_KINDS, Json, name_of
from pawl.sensing.capacity import routes_to_pods
from pawl.sensing.owners import CLUSTER_LEASE, WRITER_LEASE
from pawl.sensing.readiness import tcp_ports
from pawl.sensing.surroundings import WEBHOOK_KINDS
from pawl.sensing.view import EVIDENCE_KINDS, HEALTH_KINDS
from pawl.service.duty.lookout import KINDS as WATCHED_KINDS
from pawl.service.namespaces import is_writable
from pawl.tools.access import Right

CLUSTER_WIDE = ("",)
MOST_PORTS = 30
FEWER_WRITES = "Or set `writes: {enabled: false}`, or list only the namespaces to repair in writes.namespaces."


@dataclass(frozen=True)
class Need:
    """The RBAC rights that one feature needs, and in which namespaces."""

    purpose: str
    rights: Sequence[Right]
    namespaces: Sequence[str]
    loss: str = ""
    """What Pawl loses without these rights. Empty if it cannot work without them."""
    way_around: str = ""


def read_needs(config: Config, namespaces: Sequence[str], whole_service: bool) -> Iterator[Need]:
    fewer = "Or name only the namespaces to watch, with -n or in service.namespaces."
    yield Need("diagnose", _each(["list"], HEALTH_KINDS), namespaces, way_around=fewer)
    evidence = [
        *_each(["list"], [*EVIDENCE_KINDS, "NetworkPolicy", "RoleBinding"]),
        Right("get", "Pod", "log"),
        Right("get", "Lease", name=WRITER_LEASE),
    ]
    yield Need("gather evidence", evidence, namespaces, "causes that only these show go unexplained")
    if config.service.watcher.enabled:
        loss = "`pawl serve` lists them over and over instead"
        yield Need("watch", _each(["watch"], WATCHED_KINDS), namespaces, loss)
    outside = _each(["list"], ["Node", "PersistentVolume", "StorageClass", *WEBHOOK_KINDS])
    loss = "a failed node goes unnoticed, and a pod that cannot start may go unexplained"
    yield Need("look beyond a namespace", outside, CLUSTER_WIDE, loss)
    if not config.cluster_id:
        loss = "the cluster is known by its address, which a colleague's kubeconfig may spell differently"
        identity = [Right("get", "Namespace", name="kube-system")]
        yield Need("identify the cluster", identity, CLUSTER_WIDE, loss, "Or set cluster_id.")
    if whole_service and any("*" in pattern for pattern in config.service.namespaces):
        loss = "`pawl diagnose -A` fails, and `pawl serve` watches nothing"
        yield Need("find namespaces", [Right("list", "Namespace")], CLUSTER_WIDE, loss, fewer)
    for section, endpoint in (("prometheus", config.prometheus), ("jaeger", config.jaeger)):
        if endpoint and endpoint.service:
            namespace, name, *_ = endpoint.service.split("/")
            proxy = [Right("get", "Service", "proxy", name)]
            yield Need(f"reach {section}", proxy, [namespace], "", f"Or give {section}.url in place of service.")
    for namespace in namespaces:
        names = {check.proxy_name for check in config.checks if check.namespace == namespace and not check.url}
        if proxy := [Right("get", "Service", "proxy", name) for name in sorted(names)]:
            yield Need(f"send checks in {namespace}", proxy, [namespace], "", "Or give those checks a url.")


def write_needs(config: Config, namespaces: Sequence[str]) -> Iterator[Need]:
    writable = [namespace for namespace in namespaces if is_writable(config.writes, namespace)]
    if not writable:
        return
    repairs = _each(["get", "patch"], [*WORKLOAD_KINDS, "Service", "ConfigMap"])
    yield Need("repair", repairs, writable, way_around=FEWER_WRITES)
    yield Need("hold the Lease", _on_lease(WRITER_LEASE), writable, way_around=FEWER_WRITES)
    if config.lock_scope == "cluster":
        elsewhere = "Or set `lock_scope: namespace`, or point writes.lease_namespace at a namespace of yours."
        yield Need("hold the cluster's Lease", _on_lease(CLUSTER_LEASE), [config.writes.lease_namespace], "", elsewhere)
    rarer = [
        *_each(["get", "patch"], ["HorizontalPodAutoscaler", "Pod"]),
        *_each(["create", "delete"], ["Service", "ConfigMap"]),
        Right("create", "Pod", "eviction"),
    ]
    loss = "a person has to scale under an autoscaler, evict, change a StatefulSet's pods or re-create a lost object"
    yield Need("make rarer repairs", rarer, writable, loss)
    if with_runbooks := [name for name in writable if any(each.namespace == name for each in config.runbooks)]:
        yield Need("run runbooks", _each(["create", "get"], ["Job"]), with_runbooks, "", "Or remove the runbooks.")
    if allowed := config.writes.cluster_objects:
        rights = _each(["get", "patch"], ["Node", "PersistentVolume"] if allowed is True else allowed)
        loss = "a cordoned node or a released volume is left to a person"
        yield Need("repair nodes and volumes", rights, CLUSTER_WIDE, loss, "Or set `writes: {cluster_objects: false}`.")


def inferred_check_needs(config: Config, namespace: str, services: Sequence[Json]) -> Iterator[Need]:
    """The rights to send requests to the Services that no declared check covers."""
    covered = {check.service for check in config.checks if check.namespace == namespace}
    bare = [service for service in services if routes_to_pods(service) and name_of(service) not in covered]
    names = [f"{name_of(service)}:{port['port']}" for service in bare for port in tcp_ports(service)]
    if rights := [Right("get", "Service", "proxy", name) for name in names[:MOST_PORTS]]:
        loss = "a repair that only a request could verify, as of a target port, needs an SLO or is left to a person"
        other = "Or declare checks. In the Helm chart, list the Services in read.services."
        yield Need(f"infer checks in {namespace}", rights, [namespace], loss, other)


def _each(verbs: Iterable[str], kinds: Sequence[str]) -> list[Right]:
    return [Right(verb, kind) for verb in verbs for kind in kinds]


def _on_lease(name: str) -> list[Right]:
    # A create is authorised before its name is known.
    return [Right("create", "Lease"), *(Right(verb, "Lease", name=name) for verb in ("get", "patch", "delete"))]
