"""Keeps informers on the cluster, so that the watcher reads only the namespaces in which something has changed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pawl.domain.errors import ClusterError
from pawl.domain.objects import WORKLOAD_KINDS, Json
from pawl.evidence.cluster_state import HEALTH_KINDS
from pawl.evidence.informer import Informer
from pawl.service.controller.context import log
from pawl.tools.kube.client import KubeReader

KINDS = (*WORKLOAD_KINDS, "Pod", "Service", "ConfigMap")
"""The kinds that health and snapshots depend on. A ReplicaSet's changes show in its Deployment's status."""
EVERYWHERE = ""
FEW = 3
"""Up to this many namespaces are watched one by one. More are watched cluster-wide, if RBAC allows that."""


@dataclass
class InformerSet:
    """The informers for all watched kinds and namespaces."""

    kube: KubeReader
    interval: float
    _feeds: dict[tuple[str, str], Informer] = field(default_factory=dict)
    """By kind and namespace."""
    _lists: dict[str, list[Json]] = field(default_factory=dict)
    _was_down: set[Informer] = field(default_factory=set)
    _has_warned: bool = False

    @property
    def trouble(self) -> str | None:
        return next((trouble for feed in self._feeds.values() if (trouble := feed.trouble)), None)

    def listed(self, kind: str, keep: Callable[[Json], Json]) -> list[Json]:
        """Lists a cluster-wide kind, and caches what `keep` returns for each object until one may have changed."""
        feed = self._feed(kind, EVERYWHERE)
        if feed is None or feed.take_changes() or feed.trouble:
            self._lists.pop(kind, None)
        if kind not in self._lists:
            self._lists[kind] = list(map(keep, self.kube.list_all(kind)))
        return self._lists[kind]

    def changed(self, namespaces: set[str]) -> set[str]:
        """The namespaces that changed since the last call, and those for which no watch can rule that out."""
        before = set(self._feeds.values())
        wide = len(namespaces) > FEW or any((kind, EVERYWHERE) in self._feeds for kind in KINDS)
        narrow = [kind for kind in KINDS if not (wide and self._feed(kind, EVERYWHERE))]
        changed = {namespace for namespace in namespaces if not self._can_watch(namespace, narrow)}
        down = set()
        for (kind, namespace), feed in list(self._feeds.items()):
            if namespace and (namespace not in namespaces or kind not in narrow):
                self._feeds.pop((kind, namespace)).close()
            elif kind in KINDS:
                down |= {feed} if feed.trouble else set()
                # A broken watch has until the next call to recover, which spares a restarted API server a rush.
                if feed not in before or feed in down & self._was_down:
                    changed |= {namespace} if namespace else namespaces
                changed |= feed.take_changes()
        self._was_down = down
        self._warn_of_polling()
        return changed & namespaces

    def namespaces_holding(self, names: set[str]) -> set[str]:
        return {found for feed in self._feeds.values() if names for found in feed.namespaces_holding(names)}

    def _can_watch(self, namespace: str, kinds: list[str]) -> bool:
        try:
            return all(self._feed(kind, namespace) or kind not in HEALTH_KINDS for kind in kinds)
        except Exception:  # noqa: BLE001 - Observing this namespace reports it. It must not hold up the others.
            return False

    def _feed(self, kind: str, namespace: str) -> Informer | None:
        """The informer for a kind and namespace, started if need be. None if Pawl may not list the kind there."""
        key = kind, namespace
        if key not in self._feeds or self._feeds[key].has_ended:
            self._feeds.pop(key, None)
            self._lists.pop(kind, None)
            try:
                self._feeds[key] = Informer(self.kube, kind, namespace, self.interval)
            except ClusterError as error:
                if error.status != 403:
                    raise
        return self._feeds.get(key)

    def _warn_of_polling(self) -> None:
        if not self._has_warned and (kinds := sorted({feed.kind for feed in self._feeds.values() if feed.polls})):
            log.warning("Pawl may not watch %s, so it lists them over and over", ", ".join(kinds))
            self._has_warned = True
