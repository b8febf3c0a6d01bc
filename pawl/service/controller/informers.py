"""Keeps informers on the cluster, so that the watcher reads only the namespaces in which something has changed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from pawl.domain.objects import Json
from pawl.evidence.cluster_state import EVIDENCE_KINDS, HEALTH_KINDS, list_each
from pawl.evidence.informer import Informer
from pawl.service.controller.context import log
from pawl.tools.kube.client import KubeReader

KINDS = tuple(kind for kind in (*HEALTH_KINDS, *EVIDENCE_KINDS) if kind not in ("ControllerRevision", "Event"))
"""The built-in kinds that are watched. The other two only record what happens to these."""
ALL_NAMESPACES = ""
FEW_NAMESPACES = 3
"""Up to this many namespaces are watched one by one. More are watched cluster-wide, if RBAC allows that."""
MAX_INFORMERS = 400
"""Each takes a thread and a connection. Beyond this many, only the core kinds get one for a single namespace."""
RETRY_PERIOD = 300
"""Seconds before Pawl tries again to follow a kind that it could not list, unless that is a core kind."""
SLOW_POLL = 60
"""Seconds between the lists of a kind that may not be watched, unless that is a core kind."""

Key = tuple[str, str]
"""A kind and a namespace."""


@dataclass
class InformerSet:
    """The informers for all watched kinds and namespaces. Custom kinds come and go with API discovery."""

    kube: KubeReader
    interval: float
    _readable: dict[str, list[str]] = field(default_factory=dict)
    """For each namespace, the kinds that could be listed there. Those of which it has an object come first."""
    _informers: dict[Key, Informer] = field(default_factory=dict)
    _retry_at: dict[Key, float] = field(default_factory=dict)
    _changed: set[str] = field(default_factory=set)
    """The namespaces that are yet to be reported. They are kept here, so that a call which fails loses none."""
    _cluster_wide: dict[str, Informer] = field(default_factory=dict)
    """The informers of `listed`, by kind."""
    _lists: dict[str, list[Json]] = field(default_factory=dict)
    _was_down: set[Informer] = field(default_factory=set)
    _warned_of: set[str] = field(default_factory=set)

    @property
    def trouble(self) -> str | None:
        """Why changes to a built-in kind may be going unseen. A custom kind's outage is no outage of Pawl."""
        built_in = (informer for informer in self._all() if "." not in informer.kind)
        return next((trouble for informer in built_in if (trouble := informer.trouble)), None)

    def listed(self, kind: str, keep: Callable[[Json], Json]) -> list[Json]:
        """Lists a cluster-wide kind, and caches what `keep` returns for each object until one may have changed."""
        informer = self._cluster_wide.get(kind)
        if informer is None or informer.has_ended:
            self._lists.pop(kind, None)
            self._cluster_wide.pop(kind, None)
            self._cluster_wide[kind] = Informer(self.kube, kind, ALL_NAMESPACES, self.interval)
        elif informer.take_changes() or informer.trouble:
            self._lists.pop(kind, None)
        if kind not in self._lists:
            self._lists[kind] = list(map(keep, self.kube.list_all(kind)))
        return self._lists[kind]

    def changed(self, namespaces: set[str]) -> set[str]:
        """The namespaces that changed since the last call, and those for which no watch can rule that out."""
        kinds = [*KINDS, *self.kube.discovery.catalogue().custom_kinds] if namespaces else []
        self._stop_unwanted(set(kinds), namespaces)
        self._start_missing(kinds, namespaces)
        down = {informer for informer in self._informers.values() if informer.trouble and "." not in informer.kind}
        # A broken watch has until the next call to recover, or a restarted API server would get a burst of lists.
        for informer in down & self._was_down:
            self._changed |= {informer.namespace} if informer.namespace else namespaces
        self._was_down = down
        for informer in self._informers.values():
            self._changed |= informer.take_changes()
        self._warn_of_polling()
        changed, self._changed = self._changed, set()
        return {name for name in namespaces if name in changed or self._unwatched(HEALTH_KINDS, name)}

    def note_readable(self, namespace: str, kinds: list[str]) -> None:
        """Notes which kinds could be listed in a namespace, those that matter most first, so that they get watched."""
        self._readable[namespace] = [kind for kind in kinds if kind in KINDS or "." in kind]

    def watches_all_of(self, namespace: str) -> bool:
        """Whether every kind that could be listed in the namespace has an informer."""
        return not self._unwatched(self._readable.get(namespace, []), namespace)

    def namespaces_holding(self, names: set[str]) -> set[str]:
        return {found for each in self._informers.values() if names for found in each.namespaces_holding(names)}

    def _all(self) -> list[Informer]:
        return [*self._informers.values(), *self._cluster_wide.values()]

    def _unwatched(self, kinds: Sequence[str], namespace: str) -> list[str]:
        return [kind for kind in kinds if not {(kind, ALL_NAMESPACES), (kind, namespace)} & self._informers.keys()]

    def _stop_unwanted(self, kinds: set[str], namespaces: set[str]) -> None:
        for (kind, namespace), informer in list(self._informers.items()):
            is_spare = namespace and (namespace not in namespaces or (kind, ALL_NAMESPACES) in self._informers)
            if informer.has_ended or kind not in kinds or is_spare:
                self._changed |= informer.take_changes() | informer.namespaces()
                self._informers.pop((kind, namespace)).close()

    def _start_missing(self, kinds: list[str], namespaces: set[str]) -> None:
        now = time.monotonic()
        self._retry_at = {key: at for key, at in self._retry_at.items() if at > now}
        if len(namespaces) > FEW_NAMESPACES:
            self._start(self._to_try(kinds, ALL_NAMESPACES), ALL_NAMESPACES, namespaces)
        self._readable = {name: found for name, found in self._readable.items() if name in namespaces}
        narrow = set(self._unwatched(kinds, ALL_NAMESPACES))
        for namespace in sorted(namespaces) if narrow else []:
            # To try every kind in each of many namespaces would mostly collect refusals.
            others = kinds if len(namespaces) <= FEW_NAMESPACES else self._readable.get(namespace, [])
            others = self._to_try([kind for kind in others if kind in narrow and kind not in HEALTH_KINDS], namespace)
            room = max(MAX_INFORMERS - len(self._informers), 0)
            wanted = [*self._to_try(HEALTH_KINDS, namespace), *others[:room]]
            try:
                self._start(wanted, namespace, {namespace})
            except Exception:  # noqa: BLE001 - Observing this namespace reports it. It must not hold up the others.
                self._changed.add(namespace)

    def _to_try(self, kinds: Sequence[str], namespace: str) -> list[str]:
        return [kind for kind in self._unwatched(kinds, namespace) if (kind, namespace) not in self._retry_at]

    def _start(self, kinds: list[str], namespace: str, covered: set[str]) -> None:
        """Starts an informer for each kind that can be listed. `covered` are the namespaces that they watch."""

        def start(kind: str) -> None:
            poll = self.interval if kind in HEALTH_KINDS else max(self.interval, SLOW_POLL)
            informer = self._informers[kind, namespace] = Informer(self.kube, kind, namespace, poll)
            # Earlier deletions went unseen, so all count as changed. A new custom kind can only add objects.
            self._changed.update(informer.namespaces() if "." in kind else covered)

        started, _, _ = list_each(kinds, start)
        for kind in set(kinds) - set(started) - set(HEALTH_KINDS):
            self._retry_at[kind, namespace] = time.monotonic() + RETRY_PERIOD

    def _warn_of_polling(self) -> None:
        if kinds := {informer.kind for informer in self._all() if informer.polls} - self._warned_of:
            log.warning("Pawl may not watch %s, so it lists them over and over", ", ".join(sorted(kinds)))
            self._warned_of |= kinds
