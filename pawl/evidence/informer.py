"""An informer: list-and-watch for one kind. It caches no objects, only their versions and which have changed."""

import threading
import time

from pawl.domain.errors import ClusterError, PawlError
from pawl.domain.objects import Json, dig
from pawl.domain.plans import digest
from pawl.evidence.conditions import conditions_of, reported_health
from pawl.tools.kube.client import WATCH_TIMEOUT, KubeReader

LONGEST_SILENCE = WATCH_TIMEOUT + 30
SHORTEST_WATCH = 1
"""Seconds. A watch that ends sooner does not prove the connection healthy, and is not reopened sooner."""
LONGEST_BACKOFF = 15


def has_restless_status(kind: str) -> bool:
    """Whether a controller may rewrite the kind's status all the time, with a measurement or the time of a check."""
    return "." in kind or kind == "HorizontalPodAutoscaler"


def fingerprint(obj: Json) -> str:
    """A hash of what an object declares and of how it says it is, without the figures and times in its status."""
    declared = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    metadata = [dig(obj, "metadata", key) for key in ("uid", "labels", "ownerReferences", "deletionTimestamp")]
    conditions = [[each["type"], each["status"], each.get("reason")] for each in conditions_of(obj)]
    return digest([declared, metadata, conditions, reported_health(obj, time.time()).status])


class Informer:
    def __init__(self, kube: KubeReader, kind: str, namespace: str, poll: float) -> None:
        """Lists before returning, so no later change is missed. Without the right to watch, lists every `poll` s."""
        self.kind, self.namespace = kind, namespace
        self.polls = False
        self._kube, self._poll, self._connection = kube, poll, kube.connection_for_watches()
        self._versions, self._since = kube.versions(kind, namespace)
        self._fingerprints: dict[tuple[str, str], str] = {}
        self._changed: set[str] = set()
        self._heard_at, self._error = time.monotonic(), ""
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._follow, name=f"watch {kind}", daemon=True)
        self._thread.start()

    @property
    def has_ended(self) -> bool:
        """Whether it has stopped for good, as when the right to list is revoked."""
        return not self._thread.is_alive()

    @property
    def trouble(self) -> str | None:
        """Why changes may be going unseen."""
        silent = time.monotonic() - self._heard_at > LONGEST_SILENCE + (self._poll if self.polls else 0)
        why = self._error or (f"nothing has come for {LONGEST_SILENCE} s" if silent else "")
        return f"the watch on {self.kind}s is down: {why}" if why else None

    def take_changes(self) -> set[str]:
        """The namespaces with a change since the last call. For a cluster-scoped kind, the objects' names."""
        with self._lock:
            changed, self._changed = self._changed, set()
        return changed

    def namespaces(self) -> set[str]:
        """The namespaces that have an object of the kind."""
        with self._lock:
            return {namespace for namespace, _ in self._versions}

    def namespaces_holding(self, names: set[str]) -> set[str]:
        with self._lock:
            return {namespace for namespace, name in self._versions if name in names}

    def close(self) -> None:
        """Asks the thread to stop, which it does at the next event or when the watch ends."""
        self._closed.set()

    def _follow(self) -> None:
        failures, pause = 0, 0.0
        while not self._closed.wait(pause):
            began = time.monotonic()
            try:
                if not self._since:
                    self._list_again()
                self._watch()
                failures, pause = 0, self._poll if self.polls else SHORTEST_WATCH - (time.monotonic() - began)
            except PawlError as error:
                status = error.status if isinstance(error, ClusterError) else None
                if status == 403:
                    return
                # A broken connection loses nothing. After an answer such as 410 Gone, only a list shows what happened.
                self._since = "" if status else self._since
                self._error = str(error)
                self._connection = self._kube.connection_for_watches()  # The old one may hold an expired certificate.
                failures = failures + 1 if time.monotonic() - began < LONGEST_BACKOFF else 1
                pause = min(2 ** min(failures, 10) / 4, LONGEST_BACKOFF)

    def _list_again(self) -> None:
        versions, self._since = self._kube.versions(self.kind, self.namespace)
        with self._lock:
            self._changed |= {namespace or name for (namespace, name), _ in versions.items() ^ self._versions.items()}
            self._versions, self._fingerprints = versions, {}

    def _watch(self) -> None:
        whole = has_restless_status(self.kind)
        try:
            events = self._connection.open(self.kind, self.namespace, self._since, whole)
        except ClusterError as error:
            if error.status != 403:
                raise
            self.polls, self._since, self._error, self._heard_at = True, "", "", time.monotonic()
            return
        self.polls, self._error, began = False, "", time.monotonic()
        for event, obj in events:
            if self._closed.is_set():
                return
            if event != "BOOKMARK":
                self._note(event, obj["metadata"], fingerprint(obj) if whole else "")
            self._since, self._heard_at = obj["metadata"]["resourceVersion"], time.monotonic()
        if time.monotonic() - began >= SHORTEST_WATCH:
            self._heard_at = time.monotonic()

    def _note(self, event: str, metadata: Json, summary: str) -> None:
        """Notes a change, unless the object has a `summary` and that is as it was."""
        key = metadata.get("namespace", ""), metadata["name"]
        with self._lock:
            if self._fingerprints.pop(key, None) != summary or event == "DELETED":
                self._changed.add(key[0] or key[1])
            if event == "DELETED":
                self._versions.pop(key, None)
                return
            self._versions[key] = metadata["resourceVersion"]
            if summary:
                self._fingerprints[key] = summary
