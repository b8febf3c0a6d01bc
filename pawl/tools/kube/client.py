"""A Kubernetes client that can get, list, watch and read logs, and cannot write."""

import json
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import urllib3
from kubernetes import client
from tenacity import RetryCallState, retry, retry_if_exception, stop_after_attempt, wait_exponential
from tenacity.wait import wait_base

from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import Json, Ref
from pawl.tools.kube.connection import ACCEPT_ANY, TIMEOUT, Credentials, KubeConnection
from pawl.tools.kube.discovery import TABLE, DiscoveryClient
from pawl.tools.kube.resources import ApiResource, built_in, checked_name
from pawl.tools.kube.secrets import secret_outline
from pawl.tools.kube.service_proxy import ServiceProxy

WATCH_TIMEOUT = 45
"""Seconds after which the server ends a watch.

That shows the server to be alive, and comes before a load balancer drops the connection as idle.
"""
ACCEPT_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1, application/json"


class WatchConnection(KubeConnection):
    """A separate connection for one watch at a time, so that a watch does not tie up the reader's pool."""

    def __init__(self, credentials: Credentials, discovery: DiscoveryClient) -> None:
        super().__init__(credentials, frozenset({"GET"}))
        self._discovery = discovery

    def open(self, kind: str, namespace: str, since: str, whole: bool) -> Iterator[tuple[str, Json]]:
        """Returns once the server has accepted the watch. Yields each event's type and object.

        Unless the objects are wanted `whole`, the server may send their metadata alone.
        """
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "timeoutSeconds": WATCH_TIMEOUT,
        }
        url, headers = self._prepare("GET", self._discovery.of_kind(kind).path(namespace), query)
        headers |= {"User-Agent": "pawl", "Accept": "application/json" if whole else ACCEPT_METADATA}
        try:
            answer = self._client.call_api(
                "GET", url, headers, _request_timeout=(TIMEOUT[0], WATCH_TIMEOUT + TIMEOUT[1])
            )
            if answer.status >= 300:
                raise ClusterError(self._refusal(answer.status, answer.read()), answer.status)
        except (urllib3.exceptions.HTTPError, client.ApiException, OSError) as error:
            raise ClusterError(f"cannot reach the cluster at {self._where}") from error
        return self._events(answer.response)

    def _events(self, response: urllib3.HTTPResponse) -> Iterator[tuple[str, Json]]:
        try:
            for line in response:
                event = json.loads(line)
                if event["type"] == "ERROR":
                    status = event["object"]
                    raise ClusterError(self._refusal(status["code"], json.dumps(status).encode()), status["code"])
                yield event["type"], {**event["object"], "metadata": event["object"]["metadata"]}
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ClusterError(f"the connection to {self._where} broke or fell silent") from error
        except (ValueError, KeyError, TypeError) as error:
            raise ClusterError(f"{self._where} does not answer a watch as Kubernetes does") from error
        finally:
            response.close()


PAGE_SIZE = 500
REPEATED_KINDS = ("ControllerRevision", "Job", "Pod", "ReplicaSet")
"""Large objects that are made from one template, and so are worth comparing to save memory."""
CUSTOM_TIMEOUT = 5
"""Seconds to wait for a custom resource. A dead webhook or aggregated API can hold its request for a minute."""
SECRETS = ApiResource("Secret", "", "v1", "secrets", namespaced=True)
MAX_LOG_BYTES = 1_000_000
LOG_PIECE_BYTES = 16_384
ACCEPT_METADATA_LIST = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


class wait_retry_after(wait_base):  # noqa: N801 (as tenacity names its own)
    """A tenacity strategy that waits for as long as the API server's Retry-After says."""

    def __call__(self, retry_state: RetryCallState) -> float:
        error = retry_state.outcome.exception() if retry_state.outcome else None
        return error.retry_after if isinstance(error, ClusterError) else 0


# 410 is a page token that expired: the list starts over.
retried = retry(
    retry=retry_if_exception(lambda e: isinstance(e, ClusterError) and e.status in (410, 429, 500, 502, 503, 504)),
    stop=stop_after_attempt(3),
    wait=wait_exponential(0.3) + wait_retry_after(),
    reraise=True,
)


class LogTail(NamedTuple):
    text: str
    is_whole: bool
    """False if there may be earlier lines."""


class KubeReader:
    """Reads any kind that the cluster serves, except Secrets. A kind is named as in `Ref.group_kind`."""

    def __init__(self, credentials: Credentials) -> None:
        self.context = credentials.context
        self.server = str(credentials.configuration.host)
        self._connection = KubeConnection(credentials, frozenset({"GET", "HEAD"}))
        self._credentials = credentials
        self.discovery = DiscoveryClient(self._connection)
        self.proxy = ServiceProxy(self._connection)

    @retried
    def get(self, ref: Ref) -> Json | None:
        try:
            resource = self.discovery.of_kind(ref.group_kind)
            return self._connection.json("GET", resource.path(ref.namespace, ref.name), timeout=_timeout(resource))
        except ClusterError as error:
            if error.status == 404:
                return None
            raise

    @retried
    def list_all(self, kind: str, namespace: str = "", fields: str = "") -> list[Json]:
        """`fields` is a field selector."""
        return [obj for page in self.pages(kind, namespace, fields) for obj in page]

    def pages(self, kind: str, namespace: str = "", fields: str = "") -> Iterator[list[Json]]:
        """Lists objects page by page, for a caller that keeps less than it reads.

        The caller has to be `retried` as a whole. Objects share their equal parts, so copy one before changing it.
        """
        resource = self.discovery.of_kind(kind)
        identity = {"apiVersion": resource.api_version, "kind": resource.kind}
        for page in self._pages(resource, namespace, ACCEPT_ANY, **({"fieldSelector": fields} if fields else {})):
            items = page.pop("items") or []
            for earlier, item in pairwise(items if kind in REPEATED_KINDS else ()):
                _share(earlier, item)
            yield [{**identity, **item} for item in items]

    @retried
    def versions(self, kind: str, namespace: str) -> tuple[dict[tuple[str, str], str], str]:
        """Each object's resourceVersion by namespace and name, and the list's own, from which a watch can start."""
        found = {}
        for page in self._pages(self.discovery.of_kind(kind), namespace, f"{ACCEPT_METADATA_LIST}, application/json"):
            for metadata in (item["metadata"] for item in page["items"] or []):
                found[metadata.get("namespace", ""), metadata["name"]] = metadata["resourceVersion"]
        return found, page["metadata"]["resourceVersion"]

    @retried
    def outlines(self, resource: ApiResource, namespace: str, labels: str = "", name: str | None = None) -> list[Json]:
        """The name, namespace and owners of each object that has these labels, or that name.

        A Secret is asked for as a row of `kubectl get`, which has only its name.
        """
        query = {"labelSelector": labels} | ({} if name is None else {"fieldSelector": f"metadata.name={name}"})
        if resource.kind == "Secret":
            if not namespace:
                raise UsageError("Secrets are listed only in a namespace that is named")
            pages = self._pages(SECRETS, namespace, TABLE, includeObject="None", **query)
            return [
                {"metadata": {"name": r["cells"][0], "namespace": namespace}} for p in pages for r in p["rows"] or []
            ]
        pages = self._pages(resource, namespace, f"{ACCEPT_METADATA_LIST}, application/json", **query)
        kept = ("name", "namespace", "ownerReferences")
        found = (item["metadata"] for page in pages for item in page["items"] or [])
        return [{"metadata": {key: metadata[key] for key in kept if key in metadata}} for metadata in found]

    @retried
    def secret_names(self, namespace: str) -> set[str]:
        """Asks for the table that `kubectl get` prints, without the objects, so not even an annotation is sent."""
        pages = self._pages(SECRETS, namespace, TABLE, includeObject="None")
        return {row["cells"][0] for page in pages for row in page["rows"] or []}

    @retried
    def secret_outlines(self, namespace: str) -> list[Json]:
        """Each Secret's name, times and known key names. Only metadata is requested, with no fallback to more."""
        pages = self._pages(SECRETS, namespace, ACCEPT_METADATA_LIST)
        return [secret_outline(item["metadata"]) for page in pages for item in page["items"] or []]

    def logs(self, pod: Ref, container: str, lines: int, previous: bool = False, seconds: int | None = None) -> LogTail:
        """The end of a container's log: at most so many lines, from the last `seconds`, with their timestamps."""
        query = {
            "container": container,
            "limitBytes": MAX_LOG_BYTES,
            "timestamps": "true",
            "previous": str(previous).lower(),
            **({"sinceSeconds": seconds} if seconds else {}),
        }
        path, asked = built_in("Pod").path(pod.namespace, pod.name) + "/log", lines
        # `limitBytes` keeps the oldest bytes, so an answer that reaches it has lost the log's end.
        while len(data := self._connection.request("GET", path, query | {"tailLines": asked})) >= MAX_LOG_BYTES:
            if asked == 1:
                break
            asked = max(1, asked // 4)
        # The kubelet counts a long line once for each piece in which the runtime stored it.
        counted = data.count(b"\n") + len(data) // LOG_PIECE_BYTES
        return LogTail(data.decode(errors="replace"), is_whole=asked == lines and counted < lines)

    def connection_for_watches(self) -> WatchConnection:
        return WatchConnection(self._credentials, self.discovery)

    def through_service(self, namespace: str, name: str, port: str, path: str, query: Json, headers: Json) -> Json:
        service = f"{built_in('Service').path(namespace, checked_name(name))}:{checked_name(port)}"
        return self._connection.json("GET", f"{service}/proxy{path}", query, headers=headers)

    def _pages(self, resource: ApiResource, namespace: str, accept: str, **options: str) -> Iterator[Json]:
        path, query = resource.path(namespace), {"limit": PAGE_SIZE, **options}
        while query.get("continue") != "":
            page = self._connection.json("GET", path, query, accept=accept, timeout=_timeout(resource))
            query["continue"] = page["metadata"].get("continue") or ""
            yield page


def _timeout(resource: ApiResource) -> float:
    return CUSTOM_TIMEOUT if resource.is_custom else TIMEOUT[1]


def _share(earlier: Any, later: Any) -> None:
    """Makes `later` share its equal parts with `earlier`, to save memory. One workload's pods are mostly alike."""
    if isinstance(later, dict) and isinstance(earlier, dict):
        common: Iterable[Any] = later.keys() & earlier.keys()
    elif isinstance(later, list) and isinstance(earlier, list):
        common = range(min(len(later), len(earlier)))
    else:
        return
    for key in common:
        theirs, own = earlier[key], later[key]
        if own == theirs:
            later[key] = theirs
        elif type(own) is not str:
            _share(theirs, own)
