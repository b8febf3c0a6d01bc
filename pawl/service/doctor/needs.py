"""The RBAC rights that Pawl needs under a configuration, and what it loses without each."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pawl.config import Config
from pawl.domain.objects import WORKLOAD_KINDS, Json, name_of
from pawl.evidence.checks import tcp_ports
from pawl.evidence.cluster_state import EVIDENCE_KINDS, HEALTH_KINDS
from pawl.evidence.managed_by import CLUSTER_LEASE, WRITER_LEASE
from pawl.evidence.networking import routes_to_pods
from pawl.evidence.references import GATEWAY_API
from pawl.evidence.related_objects import NODE_METRICS, NUMEROUS_KINDS, WEBHOOK_KINDS
from pawl.service.controller.informers import KINDS as WATCHED_KINDS
from pawl.service.doctor.results import CheckStatus
from pawl.service.namespaces import is_writable
from pawl.tools.kube.access_review import Permission
from pawl.tools.kube.discovery import Catalogue
from pawl.tools.kube.resources import RESOURCES
from pawl.transaction.rights import lease_rights

CLUSTER_WIDE = ("",)
MOST_PORTS = 30
FEWER_WRITES = "Or set `writes: {enabled: false}`, or list only the namespaces to repair in writes.namespaces."
_BESIDE_WORKLOADS = ("CronJob", "HorizontalPodAutoscaler", "Ingress", "NetworkPolicy", "PodDisruptionBudget")
RARELY_PATCHED = (*_BESIDE_WORKLOADS, "PersistentVolumeClaim", "ServiceAccount")
CREATED = (*WORKLOAD_KINDS, *_BESIDE_WORKLOADS, "ServiceAccount")
NO_REPAIR = "Pawl prints each repair there, and a person has to apply it"

_DENIED_CALL = "a pod that the API server refuses goes unexplained"
_REFUSED_POD = "a pod that is refused or given defaults may go unexplained"
EVIDENCE_LOSSES = {
    "ConfigMap": "a wrong setting or file goes unexplained",
    "ControllerRevision": "a StatefulSet or DaemonSet has no earlier revision to go back to",
    "EndpointSlice": "a Service's endpoints are inferred from its pods",
    "Event": "what the scheduler, the kubelet and admission say is unknown",
    "HorizontalPodAutoscaler": "a failing autoscaler goes unnoticed",
    "Ingress": "an Ingress that leads nowhere goes unnoticed",
    "LimitRange": _REFUSED_POD,
    "NetworkPolicy": "a blocked connection goes unexplained",
    "PersistentVolumeClaim": "a Pending claim goes unnoticed",
    "PodDisruptionBudget": "a budget that bars an eviction shows only when one is tried",
    "ReplicationController": "its pods are judged without their owner",
    "ResourceQuota": _REFUSED_POD,
    "Role": _DENIED_CALL,
    "RoleBinding": _DENIED_CALL,
    "ServiceAccount": "a missing service account may go unexplained",
    "Pod": "no log is read, and failing calls and a crash's last words go unseen",
    "Lease": "another Pawl's open change can look like a fault",
}
CLUSTER_WIDE_LOSSES = {
    "Node": "a failed or overloaded node goes unnoticed",
    **dict.fromkeys(["PersistentVolume", "StorageClass"], "a Pending claim may go unexplained"),
    "IngressClass": "an Ingress of a class that does not exist goes unnoticed",
    **dict.fromkeys(["ClusterRole", "ClusterRoleBinding"], _DENIED_CALL),
    **dict.fromkeys(
        ["PriorityClass", "RuntimeClass", *WEBHOOK_KINDS],
        "a pod that admission refuses may go unexplained",
    ),
}
GATEWAY_CLASS = f"GatewayClass.{GATEWAY_API}"
DISCOVERED_LOSSES = {
    NODE_METRICS: "a node's load is known only from its pods' requests",
    GATEWAY_CLASS: "a Gateway of a class that does not exist goes unnoticed",
}
"""The cluster-wide kinds that Pawl reads where they are installed."""


@dataclass(frozen=True)
class RbacNeed:
    """The RBAC rights that one feature needs, and in which namespaces."""

    purpose: str
    rights: Sequence[Permission]
    namespaces: Sequence[str]
    loss: str = ""
    """What Pawl loses without these rights."""
    way_around: str = ""
    if_missing: CheckStatus = CheckStatus.WARNING
    """`FAILED` if Pawl cannot do what it is configured to do, and `OFF` if the rights are an opt-in."""
    losses: Mapping[str, str] = field(default_factory=dict)
    """In place of `loss`, what is lost with each kind."""

    def losses_without(self, missing: Iterable[Permission]) -> list[str]:
        return list(dict.fromkeys(self.losses.get(right.kind, self.loss) for right in missing))


def read_needs(config: Config, namespaces: Sequence[str], whole_service: bool) -> Iterator[RbacNeed]:
    fewer = "Or name only the namespaces to watch, with -n or in service.namespaces."
    loss = "a fault in one of those goes unseen, and Pawl never calls the namespace healthy"
    yield RbacNeed("diagnose", _each(["list"], HEALTH_KINDS), namespaces, loss, fewer, CheckStatus.FAILED)
    evidence = [
        *_each(["list"], EVIDENCE_KINDS),
        Permission("get", "Pod", "log"),
        Permission("get", "Lease", name=WRITER_LEASE),
    ]
    yield RbacNeed("gather evidence", evidence, namespaces, losses=EVIDENCE_LOSSES)
    if config.service.watcher.enabled:
        loss = "`pawl serve` lists them over and over instead"
        yield RbacNeed("watch", _each(["watch"], WATCHED_KINDS), namespaces, loss)
    listed = [kind for kind in CLUSTER_WIDE_LOSSES if kind != "ClusterRole"]
    outside = [*_each(["list"], listed), *_each(["get"], ["Node", *NUMEROUS_KINDS])]
    yield RbacNeed("look beyond a namespace", outside, CLUSTER_WIDE, losses=CLUSTER_WIDE_LOSSES)
    loss = "a node's requests are unknown, and a cause in a namespace that Pawl may not read goes unnamed"
    other = "In the Helm chart, leave read.namespaces empty."
    yield RbacNeed("see every pod", [Permission("list", "Pod")], CLUSTER_WIDE, loss, other, CheckStatus.OFF)
    if not config.cluster_id:
        loss = "the cluster is known by its address, which a colleague's kubeconfig may spell differently"
        identity = [Permission("get", "Namespace", name="kube-system")]
        yield RbacNeed("identify the cluster", identity, CLUSTER_WIDE, loss, "Or set cluster_id.")
    if whole_service and any("*" in pattern for pattern in config.service.namespaces):
        loss = "`pawl diagnose -A` fails, and `pawl serve` watches nothing"
        yield RbacNeed("find namespaces", [Permission("list", "Namespace")], CLUSTER_WIDE, loss, fewer)
    rulers = [
        (f"prometheus.rulers.{n}", r) for n, r in enumerate(config.prometheus.rulers if config.prometheus else [])
    ]
    for section, endpoint in (("prometheus", config.prometheus), *rulers, ("jaeger", config.jaeger)):
        if endpoint and endpoint.service:
            namespace, name, *_ = endpoint.service.split("/")
            proxy, other = [Permission("get", "Service", "proxy", name)], f"Or give {section}.url in place of service."
            losses = {"jaeger": "no trace is read", "prometheus": "no SLO or alert has data"}
            loss = losses.get(section, "its alerts go unseen")
            yield RbacNeed(f"reach {section}", proxy, [namespace], loss, other, CheckStatus.FAILED)
    for namespace in namespaces:
        names = {check.proxy_name for check in config.checks if check.namespace == namespace and not check.url}
        if proxy := [Permission("get", "Service", "proxy", name) for name in sorted(names)]:
            loss, other = "those checks have no data", "Or give those checks a url."
            yield RbacNeed(f"send checks in {namespace}", proxy, [namespace], loss, other, CheckStatus.FAILED)


def discovered_needs(config: Config, namespaces: Sequence[str], catalogue: Catalogue) -> Iterator[RbacNeed]:
    """The rights on the kinds that this cluster has beside the built-in ones."""

    def each(verbs: Sequence[str], kinds: Iterable[str]) -> list[Permission]:
        return [Permission(verb, kind, served_as=catalogue.resources[kind]) for verb in verbs for kind in kinds]

    verbs = ["list", "watch"] if config.service.watcher.enabled else ["list"]
    if custom := each(verbs, catalogue.custom_kinds):
        loss = "one of those that fails may go unnoticed, and its pods are judged without their owner"
        other = "In the Helm chart, set read.viewRole, or list them in read.apiGroups or read.extra."
        yield RbacNeed("read custom resources", custom, namespaces, loss, other)
    installed = catalogue.resources.keys()
    if outside := [*each(["get"], {NODE_METRICS} & installed), *each(["list"], {GATEWAY_CLASS} & installed)]:
        yield RbacNeed("read cluster-wide add-ons", outside, CLUSTER_WIDE, losses=DISCOVERED_LOSSES)


def write_needs(config: Config, namespaces: Sequence[str]) -> Iterator[RbacNeed]:
    writable = [namespace for namespace in namespaces if is_writable(config.writes, namespace)]
    if not writable:
        return
    repairs = _each(["get", "patch"], [*WORKLOAD_KINDS, "Service", "ConfigMap"])
    yield RbacNeed("repair", repairs, writable, NO_REPAIR, FEWER_WRITES, CheckStatus.FAILED)
    yield RbacNeed("hold the Lease", lease_rights(WRITER_LEASE), writable, NO_REPAIR, FEWER_WRITES, CheckStatus.FAILED)
    if config.lock_scope == "cluster":
        rights, place = lease_rights(CLUSTER_LEASE), [config.writes.lease_namespace]
        loss = "Pawl prints every repair, and a person has to apply it"
        elsewhere = "Or set `lock_scope: namespace`, or point writes.lease_namespace at a namespace of yours."
        yield RbacNeed("hold the cluster's Lease", rights, place, loss, elsewhere, CheckStatus.FAILED)
    rarer = [
        *_each(["get", "patch"], [*RARELY_PATCHED, "Pod"]),
        *_each(["create", "delete"], ["Service", "ConfigMap"]),
        Permission("create", "Pod", "eviction"),
    ]
    yield RbacNeed("make rarer repairs", rarer, writable, "a person has to apply a repair that takes one of those")
    yield from _opt_ins(writable)
    if with_runbooks := [name for name in writable if any(each.namespace == name for each in config.runbooks)]:
        rights, loss = _each(["create", "get"], ["Job"]), "a person has to run them"
        yield RbacNeed("run runbooks", rights, with_runbooks, loss, "Or remove the runbooks.", CheckStatus.FAILED)
    if allowed := config.writes.cluster_objects:
        kinds = ["Node", "PersistentVolume"] if allowed is True else [kind for kind in allowed if kind in RESOURCES]
        rights = _each(["get", "patch"], kinds)
        loss = "a cordoned node, a released volume or the like is left to a person"
        yield RbacNeed(
            "repair nodes and volumes", rights, CLUSTER_WIDE, loss, "Or set `writes: {cluster_objects: false}`."
        )


def _opt_ins(writable: Sequence[str]) -> Iterator[RbacNeed]:
    def opt_in(purpose: str, rights: list[Permission], loss: str, value: str) -> RbacNeed:
        return RbacNeed(purpose, rights, writable, loss, f"In the Helm chart, set write.{value}.", CheckStatus.OFF)

    creating = [*_each(["create", "delete"], CREATED), Permission("create", "PersistentVolumeClaim")]
    yield opt_in("create objects", creating, "a person has to create a missing one", "create")
    yield opt_in("rerun Jobs", _each(["create", "patch"], ["Job"]), "a person has to rerun a failed Job", "jobs")
    granting = _each(["create", "patch", "delete"], ["Role", "RoleBinding"])
    yield opt_in("repair RBAC", granting, "a person has to give a service account back its rights", "rbac")


def inferred_check_needs(config: Config, namespace: str, services: Sequence[Json]) -> Iterator[RbacNeed]:
    """The rights to send requests to the Services that no declared check covers."""
    covered = {check.service for check in config.checks if check.namespace == namespace}
    bare = [service for service in services if routes_to_pods(service) and name_of(service) not in covered]
    names = [f"{name_of(service)}:{port['port']}" for service in bare for port in tcp_ports(service)]
    if rights := [Permission("get", "Service", "proxy", name) for name in names[:MOST_PORTS]]:
        loss = "a repair that only a request could verify, as of a target port, needs an SLO or is left to a person"
        other = "Or declare checks. In the Helm chart, list the Services in read.services."
        yield RbacNeed(f"infer checks in {namespace}", rights, [namespace], loss, other)


def _each(verbs: Iterable[str], kinds: Sequence[str]) -> list[Permission]:
    return [Permission(verb, kind) for verb in verbs for kind in kinds]
