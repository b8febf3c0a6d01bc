"""A namespace's Kubernetes objects at one moment, and how they are listed."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any, TypeVar

from pawl.domain.errors import ClusterError, UsageError, suppress_status
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, controller_of, dig, group_kind_of, labels_of, name_of
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.resources import checked_name

HEALTH_KINDS = (*WORKLOAD_KINDS, "ReplicaSet", "Pod", "Service", "Job", "CronJob")
"""The core kinds. Without any one of these, a namespace is never called healthy."""
EVIDENCE_KINDS = (
    "ConfigMap",
    "ControllerRevision",
    "EndpointSlice",
    "Event",
    "HorizontalPodAutoscaler",
    "Ingress",
    "LimitRange",
    "NetworkPolicy",
    "PersistentVolumeClaim",
    "PodDisruptionBudget",
    "ReplicationController",
    "ResourceQuota",
    "Role",
    "RoleBinding",
    "ServiceAccount",
)
"""The other built-in kinds that are listed in every namespace. Custom kinds come from API discovery."""
CONCURRENCY = 8

T = TypeVar("T")


@dataclass(frozen=True)
class NodeLoad:
    """A node's CPU in cores and memory in bytes. A figure that could not be read is left out."""

    allocatable: Mapping[str, float]
    requested: Mapping[str, float]
    """The sum of the requests of its pods, in every namespace."""
    used: Mapping[str, float]
    """From metrics.k8s.io."""

    def __str__(self) -> str:
        def describe(resource: str, unit: str, size: int) -> str:
            figures = {"allocatable": self.allocatable, "requested": self.requested, "in use": self.used}
            known = [f"{of[resource] / size:.1f} {label}" for label, of in figures.items() if resource in of]
            return f"{unit}: {', '.join(known) or 'not known'}"

        return f"{describe('cpu', 'cores', 1)}; {describe('memory', 'GiB of memory', 2**30)}"


@dataclass(frozen=True)
class ClusterState:
    """A namespace's objects of every kind at one moment, with the cluster-wide objects that they refer to.

    A kind is named as in `Ref.group_kind`: `Job`, or `Rollout.argoproj.io`.
    """

    namespace: str
    objects: dict[Ref, Json]
    taken_at: float = field(default_factory=time.time)
    forbidden: frozenset[str] = frozenset()
    """Kinds that Pawl may not read, which is not the same as having none."""
    failed: Mapping[str, str] = field(default_factory=dict)
    """Custom kinds, or whole API groups, that the cluster failed to serve, each with the reason."""
    listed: frozenset[str] | None = None
    """The kinds that were listed in full. None stands for every kind that is neither forbidden nor failed."""
    absent: frozenset[Ref] = frozenset()
    """Objects that were asked for by name, and do not exist."""
    node_loads: Mapping[str, NodeLoad] = field(default_factory=dict)
    """By the node's name. Read only when something is failing."""

    def all(self, *kinds: str) -> list[Json]:
        found: list[Json] = []
        for kind in kinds:
            found += self._by_kind.get(kind, [])  # Many times faster than a comprehension, over thousands of objects.
        return found

    def find(self, kind: str, name: str) -> Json | None:
        return self.objects.get(Ref.to(kind, self.namespace, name))

    def was_read(self, kind: str) -> bool:
        """Whether this holds every object of the kind, so that one which is not here does not exist."""
        return kind in self.listed if self.listed is not None else not self.could_not_read(kind)

    def could_not_read(self, kind: str) -> bool:
        return kind in self.forbidden or kind in self.failed or kind.partition(".")[2] in self.failed

    def lacks(self, ref: Ref) -> bool:
        """Whether the object is known not to exist."""
        covered = ref.namespace in ("", self.namespace) and self.was_read(ref.group_kind)
        return ref not in self.objects and (covered or ref in self.absent)

    @property
    def kinds(self) -> list[str]:
        """The kinds of which there is an object."""
        return list(self._by_kind)

    @property
    def workloads(self) -> list[Json]:
        return self.all(*WORKLOAD_KINDS)

    @cached_property
    def pod_owners(self) -> list[Json]:
        """Each pod's top owner, and every workload, Job and CronJob that has no owner. A bare pod is its own."""
        unowned = [obj for obj in self.all(*WORKLOAD_KINDS, "CronJob", "Job") if self.owner_of(obj) is None]
        return list({id(obj): obj for obj in (*unowned, *map(self.top_owner, self.all("Pod")))}.values())

    def owner_of(self, obj: Json) -> Json | None:
        """The object's controller, if that is in the namespace and was read. A static pod's node is none."""
        owner = controller_of(obj)
        if owner and owner["kind"] == "ReplicaSet" and "ReplicaSet" in self.forbidden:
            # A Deployment names each ReplicaSet after itself and the hash with which it labels the pods.
            return self.find("Deployment", owner["name"].removesuffix(f"-{labels_of(obj).get('pod-template-hash')}"))
        return self._by_uid.get(owner["uid"]) if owner else None

    def owners_of(self, obj: Json) -> list[Json]:
        """The object's controller, that one's controller, and so on."""
        if (chain := self._chains.get(id(obj))) is None:
            chain = [obj]
            # Nothing keeps owner references from forming a circle.
            while (owner := self.owner_of(chain[-1])) and not any(owner is each for each in chain):
                chain.append(owner)
            self._chains[id(obj)] = chain
        return chain[1:]

    def top_owner(self, obj: Json) -> Json:
        return [obj, *self.owners_of(obj)][-1]

    def owned_by(self, owner: Json, kind: str) -> list[Json]:
        return [obj for obj in self._by_owner.get(owner["metadata"]["uid"], []) if group_kind_of(obj) == kind]

    def pods_of(self, obj: Json) -> list[Json]:
        """The pods under an object, through any chain of owners. For a pod, that includes itself."""
        return list(self._pods_under.get(obj["metadata"].get("uid", ""), []))

    def workload_of(self, obj: Json) -> Json | None:
        """The nearest Deployment, StatefulSet or DaemonSet among the object and its owners."""
        return next((each for each in (obj, *self.owners_of(obj)) if group_kind_of(each) in WORKLOAD_KINDS), None)

    def pods_behind(self, service: Json) -> list[Json]:
        return self._pods_by_label.selected_by(service)

    def workloads_behind(self, service: Json) -> list[Json]:
        return self._workloads_by_label.selected_by(service)

    def services_of(self, workload: Json) -> list[Json]:
        """The Services that select a workload's template. For an owner that has none, those that select its pods."""
        template = dig(workload, "spec", "template", "metadata", "labels")
        if not (isinstance(template, dict) and all(isinstance(value, str) for value in template.values())):
            template = None  # A custom resource may keep anything there.
        label_sets = {
            frozenset(each.items()) for each in ([template] if template else map(labels_of, self.pods_of(workload)))
        }
        return list({id(service): service for labels in label_sets for service in self._services_for(labels)}.values())

    def autoscaler_of(self, workload: Json) -> Json | None:
        return self._autoscalers.get((workload["kind"], name_of(workload)))

    def events_of(self, obj: Json) -> list[Json]:
        """The object's events, oldest first."""
        events = self._events.get(obj["metadata"]["uid"], [])
        return sorted(events, key=lambda e: (e.get("lastTimestamp") or "", int(e["metadata"]["resourceVersion"])))

    def joined(self, other: "ClusterState") -> "ClusterState":
        """This state and a reading of further kinds, which replaces what this one holds of them."""
        relisted = other.listed or frozenset()
        kept = {ref: obj for ref, obj in self.objects.items() if ref.group_kind not in relisted}
        return replace(
            self,
            objects=kept | other.objects,
            forbidden=(self.forbidden - relisted) | other.forbidden,
            failed={kind: why for kind, why in self.failed.items() if kind not in relisted} | dict(other.failed),
            listed=None if self.listed is None else (self.listed - other.forbidden - set(other.failed)) | relisted,
            absent=self.absent | other.absent,
        )

    def including(self, objects: Iterable[Json]) -> "ClusterState":
        return replace(self, objects={**self.objects, **{Ref.of(obj): obj for obj in objects}})

    def remembering(self, narrower: "ClusterState") -> "ClusterState":
        """Takes over what was worked out from a state that differs from this one only outside the namespace."""
        kept = ("own_memos", "_chains", "_by_uid", "_pods_under", "_pods_by_label", "_workloads_by_label")
        vars(self).update({name: vars(narrower)[name] for name in kept if name in vars(narrower)})
        return self

    @cached_property
    def own_memos(self) -> dict[str, Any]:
        """What is remembered of the namespace at this moment, as by `once_per_namespace`."""
        return {}

    @cached_property
    def _by_kind(self) -> dict[str, list[Json]]:
        index: dict[str, list[Json]] = {}
        for ref, obj in self.objects.items():
            index.setdefault(ref.group_kind, []).append(obj)
        return index

    @cached_property
    def _chains(self) -> dict[int, list[Json]]:
        """Each object that was asked about, then its owners. Holding the object keeps its id from being reused."""
        return {}

    @cached_property
    def _by_uid(self) -> dict[str, Json]:
        own = (obj for ref, obj in self.objects.items() if ref.namespace)
        return {obj["metadata"]["uid"]: obj for obj in own if "uid" in obj["metadata"]}

    @cached_property
    def _pods_under(self) -> dict[str, list[Json]]:
        index: dict[str, list[Json]] = {}
        for pod in self.all("Pod"):
            for each in (pod, *self.owners_of(pod)):
                index.setdefault(each["metadata"]["uid"], []).append(pod)
        return index

    @cached_property
    def _autoscalers(self) -> dict[tuple[str, str], Json]:
        targets = ((each["spec"]["scaleTargetRef"], each) for each in reversed(self.all("HorizontalPodAutoscaler")))
        return {(target["kind"], target["name"]): autoscaler for target, autoscaler in targets}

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
        # A selector can only match a set of labels that holds its rarest label.
        counts = Counter(label for selector, _ in selectors for label in selector)
        by_rarest: dict[tuple[str, str], list[int]] = {}
        for place, (selector, _) in enumerate(selectors):
            if selector:
                by_rarest.setdefault(min(selector, key=counts.__getitem__), []).append(place)

        def services_for(labels: frozenset[tuple[str, str]]) -> list[Json]:
            places = sorted(place for label in labels for place in by_rarest.get(label, ()))
            return [service for selector, service in map(selectors.__getitem__, places) if selector <= labels]

        return cache(services_for)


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


def namespaced_kinds(kube: KubeReader) -> list[str]:
    """Every kind that is listed in a namespace: the built-in ones, and the custom ones that the cluster serves now."""
    return [*HEALTH_KINDS, *EVIDENCE_KINDS, *kube.discovery.catalogue().custom_kinds]


def read_cluster_state(kube: KubeReader, namespace: str, kinds: Sequence[str] | None = None) -> ClusterState:
    """Lists these kinds in a namespace, or else every kind. One that cannot be read is recorded as such."""
    wanted = namespaced_kinds(kube) if kinds is None else kinds
    lists, forbidden, failed = list_each(wanted, lambda kind: kube.list_all(kind, namespace))
    failed |= kube.discovery.catalogue().failing if kinds is None else {}
    objects = {Ref.of(obj): obj for items in lists.values() for obj in items}
    return ClusterState(namespace, objects, forbidden=forbidden, failed=failed, listed=frozenset(lists))


def list_each(kinds: Sequence[str], read: Callable[[str], T]) -> tuple[dict[str, T], frozenset[str], dict[str, str]]:
    """Reads each kind. Returns the results, the forbidden kinds, and why each custom kind that failed did.

    A built-in kind that fails for any reason but a missing right means that the cluster is failing, and that raises.
    """
    results: dict[str, T] = {}
    forbidden: set[str] = set()
    failed: dict[str, str] = {}
    silent: dict[str, str] = {}

    def attempt(kind: str) -> None:
        group = kind.partition(".")[2]
        if group in silent:  # Its other kinds would each wait for the same timeout.
            failed[kind] = silent[group]
            return
        try:
            results[kind] = read(kind)
        except ClusterError as error:
            if error.status == 403:
                forbidden.add(kind)
            elif not group or error.status == 401:
                raise
            elif error.status is None:
                failed[kind] = silent[group] = "the request was not answered"
            elif error.status != 404:  # Its definition was deleted, and its objects with it.
                failed[kind] = str(error)

    with ThreadPoolExecutor(CONCURRENCY) as pool:
        list(pool.map(attempt, kinds))
    return {kind: results[kind] for kind in kinds if kind in results}, frozenset(forbidden), failed


def reread(kube: KubeReader, view: ClusterState, also: Sequence[str] = ()) -> ClusterState:
    """The namespace as it is now, for a caller that samples often. Health is judged as on a full reading.

    It lists the core kinds, `also`, and the kinds of which `view` holds an object. ConfigMaps can be large, so they
    are listed only if their metadata shows a change. Nodes and other objects that were got by name stay as they were.
    """
    kinds = {*HEALTH_KINDS, *also, *(kind for kind in view.kinds if view.was_read(kind) and kind != "Secret")}

    def read(kind: str) -> list[Json]:
        if kind == "ConfigMap":
            held = {
                (view.namespace, name_of(each)): dig(each, "metadata", "resourceVersion") for each in view.all(kind)
            }
            if kube.versions(kind, view.namespace)[0] == held:
                return view.all(kind)
        return kube.list_all(kind, view.namespace)

    lists, forbidden, failed = list_each(sorted(kinds), read)
    if lost := sorted(kind for kind in (*forbidden, *failed) if view.was_read(kind) and kind in view.kinds):
        # What could be seen a moment ago would otherwise look deleted, or stay as it was.
        raise ClusterError(f"cannot read {', '.join(lost)} any longer", 403 if lost[0] in forbidden else None)
    objects = {Ref.of(obj): obj for items in lists.values() for obj in items}
    fresh = ClusterState(view.namespace, objects, forbidden=forbidden, failed=failed, listed=frozenset(lists))
    return replace(view.joined(fresh), taken_at=fresh.taken_at)


def cluster_identity(kube: KubeReader, configured: str | None) -> str:
    """`cluster_id`, or else the uid of kube-system, or without the right to read that the server's URL."""
    with suppress_status(403):
        system = Ref(kind="Namespace", name="kube-system")
        return configured or str(dig(kube.get(system), "metadata", "uid", default=kube.server))
    return kube.server


def namespace_uid(kube: KubeReader, namespace: str) -> str:
    """The namespace's uid, or "" without the right to read it. Raises if the namespace does not exist."""
    with suppress_status(403):
        if found := kube.get(Ref(kind="Namespace", name=checked_name(namespace))):
            return str(found["metadata"]["uid"])
        raise UsageError(f"namespace {namespace!r} does not exist in context {kube.context}")
    return ""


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
