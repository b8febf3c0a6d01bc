"""Reads objects of any kind through API discovery, as `kubectl get` does. Of a Secret it gives only the table row."""

from dataclasses import dataclass
from functools import cached_property
from urllib.parse import quote

from pawl.domain.errors import UsageError
from pawl.domain.objects import Json, dig
from pawl.tools.kube.connection import KubeConnection

MAX_ROWS = 200
DISCOVERY = ",".join(
    f"application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList" for version in ("v2", "v2beta1")
)
TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"


@dataclass(frozen=True)
class ApiResource:
    kind: str
    group: str
    version: str
    plural: str
    namespaced: bool
    names: frozenset[str]

    def path(self, namespace: str, name: str = "") -> str:
        root = f"/apis/{self.group}/{self.version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{_segment(namespace)}" if self.namespaced else ""
        return f"{root}{scope}/{self.plural}" + (f"/{_segment(name)}" if name else "")


class DiscoveryClient:
    def __init__(self, connection: KubeConnection) -> None:
        self._connection = connection

    def resource(self, word: str) -> ApiResource:
        name, _, group = word.lower().partition(".")
        found = next((r for r in self._resources if name in r.names and group in ("", r.group)), None)
        if found is None:
            raise UsageError(f"the cluster has no kind {word[:80]!r}")
        return found

    def table(self, resource: ApiResource, namespace: str, name: str = "") -> tuple[list[list[str]], bool]:
        """The table that `kubectl get` would print, headings first, and whether it has more rows."""
        query = {"includeObject": "None", "limit": MAX_ROWS}
        table = self._connection.json("GET", resource.path(namespace, name), query, accept=TABLE)
        rows = [[column["name"] for column in table["columnDefinitions"]], *(r["cells"] for r in table["rows"] or [])]
        return [list(map(str, row)) for row in rows], bool(dig(table, "metadata", "continue"))

    def object(self, resource: ApiResource, namespace: str, name: str) -> Json:
        if resource.kind == "Secret":
            raise UsageError("the contents of a Secret are never read")
        return self._connection.json("GET", resource.path(namespace, name))

    def events_of(self, obj: Json) -> list[Json]:
        path = f"/api/v1/namespaces/{_segment(obj['metadata'].get('namespace', 'default'))}/events"
        query = {"fieldSelector": f"involvedObject.kind={obj['kind']},involvedObject.name={obj['metadata']['name']}"}
        return list(self._connection.json("GET", path, {**query, "limit": MAX_ROWS})["items"] or [])

    @cached_property
    def _resources(self) -> list[ApiResource]:
        """Every resource that can be read. The core group comes first, as does each group's preferred version."""
        listings = [self._connection.json("GET", root, accept=DISCOVERY) for root in ("/api", "/apis")]
        return [
            ApiResource(
                kind=dig(each, "responseKind", "kind", default=""),
                group=group["metadata"].get("name", ""),
                version=version["version"],
                plural=each["resource"],
                namespaced=each["scope"] == "Namespaced",
                names=frozenset([each["resource"], each["singularResource"], *each.get("shortNames", [])]),
            )
            for listing in listings
            for group in listing.get("items", [])
            for version in group.get("versions") or []
            for each in version.get("resources") or []
            if "get" in (each.get("verbs") or [])
        ]


def _segment(name: str) -> str:
    """Quotes a name for a URL path. Refuses a slash or a dot, which could lead elsewhere, as to a pod's proxy."""
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise UsageError(f"{name[:80]!r} is not a valid Kubernetes name")
    return quote(name, safe="")
