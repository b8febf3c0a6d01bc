"""Reads the API server's audit events as requests."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from benchmarks.proof.checker.fields import BUILT_IN, Json

SIGNATURE = re.compile(r"pawl(?:-(?P<role>[a-z]+))?(?:/(?P<transaction>.*))?")
EXEMPT_ROLES = ("lease", "fence")


class Target(NamedTuple):
    resource: str
    namespace: str
    name: str
    group: str = ""
    """A custom resource's API group."""

    def __str__(self) -> str:
        return f"{self.resource}/{self.name}"


@dataclass(frozen=True)
class Request:
    target: Target
    url: str
    verb: str
    role: str
    """`forward`, `undo`, `fence` or `lease` for Pawl, and `other` for everybody else."""
    transaction: str | None
    received_at: float
    answered_at: float
    status: int
    body: Json
    answer: Json

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300

    @property
    def in_doubt(self) -> bool:
        """Whether the outcome is unknown.

        The server gives up on a request whose client has died, but etcd may have stored it by then.
        """
        return self.status >= 499

    @property
    def preconditions(self) -> Json:
        options = self.body.get("deleteOptions", self.body)
        return dict(options.get("preconditions") or self.body.get("metadata", {}))


def requests_in(events: list[Json]) -> Iterator[Request]:
    """The requests that name an object. Dry runs are left out, going by the query and not by the user agent."""
    for event in events:
        if "objectRef" not in event or parse_qs(urlsplit(event["requestURI"]).query).get("dryRun") == ["All"]:
            continue
        answer = event.get("responseObject") or {}
        if event["verb"] == "deletecollection":
            yield from (_request(event, "delete", item) for item in answer.get("items") or [])
        else:
            yield _request(event, "evict" if event["objectRef"].get("subresource") == "eviction" else "", answer)


def _request(event: Json, verb: str, answer: Json) -> Request:
    ref, verb, body = event["objectRef"], verb or event["verb"], event.get("requestObject")
    name = ref.get("name") or answer.get("metadata", {}).get("name", "")
    signature = SIGNATURE.fullmatch(event.get("userAgent", ""))
    role = (
        "other" if not signature else signature["role"] if signature["role"] in ("undo", *EXEMPT_ROLES) else "forward"
    )
    group = ref.get("apiGroup", "")
    version = f"{group}/v1" if group else "v1"
    collection = urlsplit(event["requestURI"]).path.rpartition(f"/{ref['resource']}")[0]
    return Request(
        target=Target(ref["resource"], ref.get("namespace", ""), name, "" if BUILT_IN.match(version) else group),
        url=f"{collection}/{ref['resource']}/{name}",
        verb=verb,
        role=role,
        transaction=(signature["transaction"] or "unsigned") if signature else None,
        received_at=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        answered_at=datetime.fromisoformat(event["stageTimestamp"]).timestamp(),
        status=event.get("responseStatus", {}).get("code", 500),
        body=body if isinstance(body, dict) else {},
        answer=answer,
    )
