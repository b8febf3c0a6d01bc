"""API discovery: which kinds the cluster serves, and where. Of a Secret it gives only the row of `kubectl get`."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import Json, Ref, dig
from pawl.tools.kube.connection import KubeConnection
from pawl.tools.kube.resources import RESOURCES, ApiResource, built_in, checked_name, is_namespaced, kind_named

MAX_ROWS = 200
MAX_AGE = 30
"""Seconds for which discovery's answer is used. A kind that is installed later is noticed within that time."""
DISCOVERY = ",".join(
    [
        *(f"application/json;g=apidiscovery.k8s.io;v={v};as=APIGroupDiscoveryList" for v in ("v2", "v2beta1")),
        "application/json",
    ]
)
TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"


@dataclass(frozen=True)
class Catalogue:
    """What the cluster serves."""

    resources: dict[str, ApiResource]
    """Each kind at its preferred version, by `group_kind`. The core group comes first."""
    failing: dict[str, str]
    """The API groups that are registered and do not answer, each with the reason."""

    @property
    def custom_kinds(self) -> list[str]:
        """The namespaced custom kinds that are stored. One that cannot be watched is computed, as metrics are."""
        stored = (r for r in self.resources.values() if {"list", "watch"} <= r.verbs)
        return [r.group_kind for r in stored if r.is_custom and r.namespaced]


class DiscoveryClient:
    def __init__(self, connection: KubeConnection) -> None:
        self._connection = connection
        self._lock = threading.Lock()
        self._cached: tuple[float, Catalogue] | None = None

    def catalogue(self) -> Catalogue:
        with self._lock:
            if self._cached is None or time.monotonic() - self._cached[0] > MAX_AGE:
                self._cached = time.monotonic(), self._discover()
            return self._cached[1]

    def of_kind(self, group_kind: str) -> ApiResource:
        """Where a kind is served. One that the cluster lacks is a 404, as a request for it would be."""
        if group_kind == "Secret":
            raise UsageError("the contents of a Secret are never read")
        if group_kind in RESOURCES:
            return built_in(group_kind)
        catalogue = self.catalogue()
        if found := catalogue.resources.get(group_kind):
            return found
        if why := catalogue.failing.get(group_kind.partition(".")[2]):
            raise ClusterError(f"cannot read {group_kind}: {why}")
        raise ClusterError(f"the cluster has no kind {group_kind[:80]!r}", 404)

    def resource(self, word: str) -> ApiResource:
        """The resource that kubectl would take `word` for."""
        name, _, group = word.lower().partition(".")
        named = (r for r in self.catalogue().resources.values() if name in r.names or name == r.kind.lower())
        found = next((r for r in named if group in ("", r.group, f"{r.version}.{r.group}")), None)
        if found is None:
            raise UsageError(f"the cluster has no kind {word[:80]!r}")
        return found

    def table(self, resource: ApiResource, namespace: str, name: str = "") -> tuple[list[list[str]], bool]:
        """The table that `kubectl get` would print, headings first, and whether it has more rows."""
        query = {"includeObject": "None", "limit": MAX_ROWS}
        table = self._connection.json("GET", resource.path(namespace, name or None), query, accept=TABLE)
        rows = [[column["name"] for column in table["columnDefinitions"]], *(r["cells"] for r in table["rows"] or [])]
        return [list(map(str, row)) for row in rows], bool(dig(table, "metadata", "continue"))

    def object(self, resource: ApiResource, namespace: str, name: str) -> Json:
        if resource.kind == "Secret":
            raise UsageError("the contents of a Secret are never read")
        return self._connection.json("GET", resource.path(namespace, name))

    def events_of(self, obj: Json) -> list[Json]:
        path = built_in("Event").path(obj["metadata"].get("namespace") or "default")
        query = {"fieldSelector": f"involvedObject.kind={obj['kind']},involvedObject.name={obj['metadata']['name']}"}
        return list(self._connection.json("GET", path, {**query, "limit": MAX_ROWS})["items"] or [])

    def _discover(self) -> Catalogue:
        resources: dict[str, ApiResource] = {}
        failing: dict[str, str] = {}
        for root in ("/api", "/apis"):
            listing = self._connection.json("GET", root, accept=DISCOVERY)
            for group in listing["items"] or [] if "items" in listing else self._unaggregated(listing):
                name = group["metadata"].get("name", "")
                for version in group.get("versions") or []:
                    if version.get("freshness") == "Stale":
                        failing[name] = "its API server does not answer"
                        continue
                    for each in version.get("resources") or []:
                        found = _resource_of(name, version["version"], each)
                        if found.kind and "get" in found.verbs:
                            resources.setdefault(found.group_kind, found)
        return Catalogue(resources, failing)

    def _unaggregated(self, listing: Json) -> list[Json]:
        """Asks for each group by itself, as a server before Kubernetes 1.27 needs, and gives the aggregated form."""

        def read(group: str, version: str) -> Json:
            try:
                answer = self._connection.json("GET", f"/apis/{group}/{version}" if group else f"/api/{version}")
            except ClusterError as error:
                if error.status == 401:
                    raise
                return {"version": version, "freshness": "Stale"}
            resources = [
                {
                    **each,
                    "resource": each["name"],
                    "singularResource": each.get("singularName") or each["kind"].lower(),
                    "responseKind": {"kind": each["kind"]},
                    "scope": "Namespaced" if each["namespaced"] else "Cluster",
                }
                for each in answer.get("resources") or []
                if "/" not in each["name"]
            ]
            return {"version": version, "resources": resources}

        served = [("", version) for version in listing.get("versions") or []]
        served += [(group["name"], v["version"]) for group in listing.get("groups") or [] for v in group["versions"]]
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda each: {"metadata": {"name": each[0]}, "versions": [read(*each)]}, served))


FindKind = Callable[[str], ApiResource]


def parse_ref(target: str, namespace: str, find_kind: FindKind | None = None) -> Ref:
    """Parses KIND/NAME. `find_kind` asks the cluster, and is called only for a kind that Pawl does not know itself."""
    word, slash, name = target.partition("/")
    if not slash:
        raise UsageError(f"give the target as KIND/NAME, such as deployment/web, not {target[:80]!r}")
    try:
        kind = kind_named(word)
        namespaced = is_namespaced(kind)
    except UsageError:
        if find_kind is None:
            raise
        resource = find_kind(word)
        kind, namespaced = resource.group_kind, resource.namespaced
    checked_name(name.replace(":", "-") if "Role" in kind else name)  # Only RBAC's names may hold a colon.
    return Ref.to(kind, namespace if namespaced else "", name)


def _resource_of(group: str, version: str, entry: Json) -> ApiResource:
    return ApiResource(
        kind=dig(entry, "responseKind", "kind", default=""),
        group=group,
        version=version,
        plural=entry["resource"],
        namespaced=entry["scope"] == "Namespaced",
        names=frozenset([entry["resource"], entry["singularResource"], *(entry.get("shortNames") or [])]),
        verbs=frozenset(entry.get("verbs") or []),
    )
