"""A namespace's Kubernetes objects at one moment, and how they are listed: for one namespace, or for all at once."""

import pickle
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import groupby

from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, controller_of, dig, labels_of, name_of
from pawl.tools.kube.client import KubeReader, retried
from pawl.tools.kube.resources import checked_name

HEALTH_KINDS = (*WORKLOAD_KINDS, "ReplicaSet", "Pod", "Service")
"""Without any one of these, nothing can be said about health."""
EVIDENCE_KINDS = (
    "ConfigMap",
    "ControllerRevision",
    "Event",
    "HorizontalPodAutoscaler",
    "PersistentVolumeClaim",
    "PodDisruptionBudget",
    "ResourceQuota",
)


@dataclass(frozen=True)
class ClusterState:
    """A namespace's objects at one moment, indexed by kind, owner and selector."""

    namespace: str
    objects: dict[Ref, Json]
    taken_at: float = field(default_factory=time.time)
    forbidden: frozenset[str] = frozenset()
    """Kinds that could not be read, which is not the same as having none."""

    def all(self, *kinds: str) -> list[Json]:
        return [obj for kind in kinds for obj in self._by_kind.get(kind, [])]

    def find(self, kind: str, name: str) -> Json | None:
        return self.objects.get(Ref(kind=kind, namespace=self.namespace, name=name))

    @property
    def workloads(self) -> list[Json]:
        return self.all(*WORKLOAD_KINDS)

    def owned_by(self, owner: Json, kind: str) -> list[Json]:
        return [obj for obj in self._by_owner.get(owner["metadata"]["uid"], []) if obj["kind"] == kind]

    def pods_of(self, workload: Json) -> list[Json]:
        parents = [workload, *self.owned_by(workload, "ReplicaSet")]
        return [pod for parent in parents for pod in self.owned_by(parent, "Pod")]

    def workload_of(self, obj: Json) -> Json | None:
        if obj["kind"] in WORKLOAD_KINDS:
            return obj
        owner = controller_of(obj)
        parent = self.find(owner["kind"], owner["name"]) if owner else None
        return self.workload_of(parent) if parent else None

    def pods_behind(self, service: Json) -> list[Json]:
        return self._pods_by_label.selected_by(service)

    def workloads_behind(self, service: Json) -> list[Json]:
        return self._workloads_by_label.selected_by(service)

    def services_of(self, workload: Json) -> list[Json]:
        return list(self._services_for(frozenset(labels_of(workload["spec"]["template"]).items())))

    def autoscaler_of(self, workload: Json) -> Json | None:
        for autoscaler in self.all("HorizontalPodAutoscaler"):
            target = autoscaler["spec"]["scaleTargetRef"]
            if (target["kind"], target["name"]) == (workload["kind"], name_of(workload)):
                return autoscaler
        return None

    def events_of(self, obj: Json) -> list[Json]:
        """The object's events, oldest first."""
        events = self._events.get(obj["metadata"]["uid"], [])
        return sorted(events, key=lambda e: (e.get("lastTimestamp") or "", int(e["metadata"]["resourceVersion"])))

    def including(self, objects: Iterable[Json]) -> "ClusterState":
        return replace(self, objects={**self.objects, **{Ref.of(obj): obj for obj in objects}})

    @cached_property
    def _by_kind(self) -> dict[str, list[Json]]:
        index: dict[str, list[Json]] = {}
        for ref, obj in self.objects.items():
            index.setdefault(ref.kind, []).append(obj)
        return index

    @cached_property
    def _by_owner(self) -> dict[str, list[Json]]:
        index: dict[str, list[Json]] = {}
        for obj in self.objects.values():
            if owner := controller_of(obj):
                index.setdefault(owner["uid"], []).append(obj)
        return index

    @cached_property
    def _events(self) -> dict[str, list[Json]]:
        index: dict[str, list[Json]] = {}
        for event in self.all("Event"):
            index.setdefault(dig(event, "involvedObject", "uid"), []).append(event)
        return index

    @cached_property
    def _pods_by_label(self) -> "_ByLabel":
        return _ByLabel((labels_of(pod), pod) for pod in self.all("Pod"))

    @cached_property
    def _workloads_by_label(self) -> "_ByLabel":
        return _ByLabel((labels_of(workload["spec"]["template"]), workload) for workload in self.workloads)

    @cached_property
    def _services_for(self) -> Callable[[frozenset[tuple[str, str]]], list[Json]]:
        selectors = [(frozenset(dig(s, "spec", "selector", default={}).items()), s) for s in self.all("Service")]
        return cache(lambda labels: [service for selector, service in selectors if selector and selector <= labels])


class _ByLabel:
    def __init__(self, labelled: Iterable[tuple[dict[str, str], Json]]) -> None:
        self._index: dict[tuple[str, str], list[tuple[dict[str, str], Json]]] = {}
        for entry in labelled:
            for label in entry[0].items():
                self._index.setdefault(label, []).append(entry)

    def selected_by(self, service: Json) -> list[Json]:
        selector = dig(service, "spec", "selector", default={}).items()
        fewest = min((self._index.get(label, []) for label in selector), key=len, default=[])
        return [obj for labels, obj in fewest if selector <= labels.items()]


def read_cluster_state(
    kube: KubeReader, namespace: str, kinds: Sequence[str] = (*HEALTH_KINDS, *EVIDENCE_KINDS)
) -> ClusterState:
    """Lists these kinds in a namespace.

    A forbidden kind is recorded as such, unless health cannot be judged without it.
    """

    def list_if_allowed(kind: str) -> list[Json] | None:
        try:
            return kube.list_all(kind, namespace)
        except ClusterError as error:
            if error.status == 403 and kind not in HEALTH_KINDS:
                return None
            raise

    with ThreadPoolExecutor(len(kinds)) as pool:
        lists = dict(zip(kinds, pool.map(list_if_allowed, kinds), strict=True))
    objects = {Ref.of(obj): obj for items in lists.values() for obj in items or []}
    return ClusterState(namespace, objects, forbidden=frozenset(kind for kind, items in lists.items() if items is None))


def cluster_identity(kube: KubeReader) -> str:
    """The uid of kube-system, which is the same in every context. Without the right to read it, the server's URL."""
    try:
        system = kube.get(Ref(kind="Namespace", name="kube-system"))
    except ClusterError as error:
        if error.status != 403:
            raise
        system = None
    return str(dig(system, "metadata", "uid", default=kube.server))


def namespace_uid(kube: KubeReader, namespace: str) -> str:
    """The namespace's uid, or "" without the right to read it. Raises if the namespace does not exist."""
    try:
        found = kube.get(Ref(kind="Namespace", name=checked_name(namespace)))
    except ClusterError as error:
        if error.status == 403:
            return ""
        raise
    if found is None:
        raise UsageError(f"namespace {namespace!r} does not exist in context {kube.context}")
    return str(found["metadata"]["uid"])


def is_gone(kube: KubeReader, namespace: str) -> bool:
    """Whether the namespace has been deleted, or is terminating."""
    try:
        found = kube.get(Ref(kind="Namespace", name=namespace))
    except UsageError:
        return True
    except ClusterError as error:
        if error.status == 403:
            return False
        raise
    return found is None or "deletionTimestamp" in found["metadata"]


class ClusterSurvey:
    """Every namespace's workloads, pods and Services, read with one cluster-wide list per kind.

    That is enough to tell that a namespace is healthy. The objects are kept compressed, since as dictionaries they take
    several times the size of their JSON.
    """

    def __init__(self, kube: KubeReader) -> None:
        self._taken_at = time.time()
        with ThreadPoolExecutor(len(HEALTH_KINDS)) as pool:
            self._packed = list(pool.map(lambda kind: _packed_by_namespace(kube, kind), HEALTH_KINDS))
            allowed = zip(EVIDENCE_KINDS, pool.map(kube.may_list, EVIDENCE_KINDS), strict=True)
            self._forbidden = frozenset(kind for kind, may in allowed if not may)

    def view_of(self, namespace: str) -> ClusterState:
        packs = (pack for kind in self._packed for pack in kind.get(namespace, []))
        objects = {Ref.of(obj): obj for pack in packs for obj in pickle.loads(zlib.decompress(pack))}
        return ClusterState(namespace, objects, self._taken_at, self._forbidden)


@retried
def _packed_by_namespace(kube: KubeReader, kind: str) -> dict[str, list[bytes]]:
    packed: dict[str, list[bytes]] = {}
    for page in kube.pages(kind):
        for namespace, objects in groupby(page, key=lambda obj: obj["metadata"]["namespace"]):
            packed.setdefault(namespace, []).append(zlib.compress(pickle.dumps(list(objects)), level=1))
    return packed
