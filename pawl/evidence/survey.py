"""The objects of every namespace, read with one cluster-wide list for each kind."""

import pickle
import time
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby

from pawl.domain.objects import Ref
from pawl.evidence.cluster_state import HEALTH_KINDS, ClusterState, list_each, namespaced_kinds
from pawl.evidence.logs.sources import MOST_LOGS
from pawl.tools.kube.client import KubeReader, retried

LOG_BUDGET = 500
"""The most pods whose logs are read, a request for each, in namespaces that show no other sign of trouble."""


@dataclass
class _Packed:
    """The objects of one kind in one namespace. As dictionaries they take several times the size of their JSON."""

    pages: list[bytes] = field(default_factory=list)
    count: int = 0
    newest: str = ""


class ClusterSurvey:
    def __init__(self, kube: KubeReader) -> None:
        self._taken_at = time.time()
        self._packed, self.forbidden, failed = list_each(namespaced_kinds(kube), lambda kind: _pack(kube, kind))
        self._failed = failed | kube.discovery.catalogue().failing
        self._pods = self._packed.get("Pod", {})

    @property
    def has_core_kinds(self) -> bool:
        return self.forbidden.isdisjoint(HEALTH_KINDS)

    def view_of(self, namespace: str) -> ClusterState:
        pages = (page for kind in self._packed.values() if namespace in kind for page in kind[namespace].pages)
        objects = {Ref.of(obj): obj for page in pages for obj in pickle.loads(zlib.decompress(page))}
        return ClusterState(namespace, objects, self._taken_at, self.forbidden, self._failed, frozenset(self._packed))

    def kinds_in(self, namespace: str) -> list[str]:
        """The kinds of which the namespace may hold an object: all but the custom ones that were listed without one."""
        held = [kind for kind, packed in self._packed.items() if "." not in kind or namespace in packed]
        return [*held, *sorted(self.forbidden)]

    def is_most_of_the_cluster(self, namespace: str) -> bool:
        return 2 * self._pods.get(namespace, _Packed()).count > sum(each.count for each in self._pods.values())

    def within_log_budget(self, namespaces: Iterable[str]) -> set[str]:
        """The namespaces whose logs can be afforded. Those with the newest pods, so the latest changes, go first."""
        chosen, left = set(), LOG_BUDGET
        pods = {namespace: self._pods.get(namespace, _Packed()) for namespace in namespaces}
        for namespace in sorted(pods, key=lambda namespace: pods[namespace].newest, reverse=True):
            if (cost := min(pods[namespace].count, MOST_LOGS)) <= left:
                chosen.add(namespace)
                left -= cost
        return chosen


@retried
def _pack(kube: KubeReader, kind: str) -> dict[str, _Packed]:
    by_namespace: dict[str, _Packed] = {}
    for page in kube.pages(kind):
        for namespace, group in groupby(page, key=lambda obj: obj["metadata"]["namespace"]):
            objects, packed = list(group), by_namespace.setdefault(namespace, _Packed())
            packed.pages.append(zlib.compress(pickle.dumps(objects), level=1))
            packed.count += len(objects)
            packed.newest = max(packed.newest, *(obj["metadata"].get("creationTimestamp") or "" for obj in objects))
    return by_namespace
