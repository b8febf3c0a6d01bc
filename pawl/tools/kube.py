"""A Kubernetes client that cannot write."""

from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, Ref
from pawl.tools.connection import Connection, Credentials
from pawl.tools.resources import api_version, checked_name, path_to

PAGE_SIZE = 500
MAX_LOG_BYTES = 256_000

# 410 is a page token that expired: the list starts over.
_again = retry(
    retry=retry_if_exception(lambda e: isinstance(e, ClusterError) and e.status in (410, 429, 500, 502, 503, 504)),
    stop=stop_after_attempt(3),
    wait=wait_exponential(0.3),
    reraise=True,
)


class KubeReader:
    def __init__(self, credentials: Credentials) -> None:
        self.context = credentials.context
        self.server = str(credentials.configuration.host)
        self._connection = Connection(credentials, frozenset({"GET"}))

    @_again
    def get(self, ref: Ref) -> Json | None:
        try:
            return self._connection.json("GET", path_to(ref.kind, ref.namespace, ref.name))
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    @_again
    def list_all(self, kind: str, namespace: str = "") -> list[Json]:
        items: list[Json] = []
        query: Json = {"limit": PAGE_SIZE}
        while True:
            page = self._connection.json("GET", path_to(kind, namespace), query)
            items += [{"apiVersion": api_version(kind), "kind": kind, **item} for item in page["items"] or []]
            if not page["metadata"].get("continue"):
                return items
            query["continue"] = page["metadata"]["continue"]

    def logs(self, pod: Ref, container: str, lines: int, previous: bool = False) -> str:
        query = {
            "container": container,
            "tailLines": lines,
            "limitBytes": MAX_LOG_BYTES,
            "timestamps": "true",
            "previous": str(previous).lower(),
        }
        path = path_to("Pod", pod.namespace, pod.name) + "/log"
        return self._connection.request("GET", path, query).decode(errors="replace")

    def through_service(self, namespace: str, name: str, port: str, path: str, query: Json) -> Json:
        service = f"{path_to('Service', namespace, name)}:{checked_name(port)}"
        return self._connection.json("GET", f"{service}/proxy{path}", query)
