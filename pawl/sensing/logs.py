"""Recent complaints in a namespace's logs, collapsed into templates."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, Ref, epoch_seconds
from pawl.domain.redaction import redact_text
from pawl.sensing.pods import is_leaving, is_serving
from pawl.sensing.view import View
from pawl.tools.kube import KubeReader

PODS_PER_WORKLOAD = 2
LINES = 200
LINE_LENGTH = 400
RECENT = 60

_FAILURE = re.compile(
    r"error|fail|fatal|panic|exception|refused|timed? ?out|unreachable|unavailable|denied|no such host|not known"
    r"""|reset by peer|cannot|can't|could not|unable|invalid"""
    r"""|(?:status|code|HTTP(?:/[\d.]+)?|returned|answered)["=: ]{1,3}5\d\d\b""",
    re.IGNORECASE,
)
_HARMLESS = re.compile(
    r"""(?:error|fail)\w{0,4}["']?[=:] ?(?:0\b|null|nil|none|false|"")|\b0 (?:error|fail)""", re.IGNORECASE
)
_VARIABLE = re.compile(r"\b[0-9a-f]{8,}\b|\d+")
_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)) (.*)")


@dataclass
class Complaint:
    workload: Ref
    text: str
    first_at: float
    last_at: float
    count: int = 1

    def __str__(self) -> str:
        return f"{self.workload} logged {self.count}x: {self.text}"


@dataclass(frozen=True)
class Logs:
    complaints: list[Complaint] = field(default_factory=list)
    """Most frequent first."""
    gaps: list[str] = field(default_factory=list)


def read_logs(kube: KubeReader, view: View) -> Logs:
    sources = [
        (Ref.of(workload), pod, status["name"])
        for workload in view.workloads
        for pod in _sample(view, workload)
        for status in pod["status"].get("containerStatuses", [])
        if "waiting" not in status["state"] or status.get("restartCount")
    ]

    def fetch(source: tuple[Ref, Json, str]) -> str | ClusterError:
        try:
            return kube.logs(Ref.of(source[1]), source[2], LINES)
        except ClusterError as error:
            return error

    templates: dict[tuple[Ref, str], Complaint] = {}
    unread: dict[Ref, ClusterError] = {}
    with ThreadPoolExecutor(12) as pool:
        for (workload, pod, _), text in zip(sources, pool.map(fetch, sources), strict=True):
            if isinstance(text, ClusterError):
                unread[workload] = text
            else:
                # A crashed container says why long before its next try.
                since = view.taken_at - RECENT if is_serving(pod, view.taken_at) else 0
                _collapse(templates, workload, text, since)
    gaps = [f"could not read the logs of {', '.join(map(str, unread))}: {error}" for error in list(unread.values())[:1]]
    return Logs(sorted(templates.values(), key=lambda complaint: -complaint.count), gaps)


def _sample(view: View, workload: Json) -> list[Json]:
    pods = [pod for pod in view.pods_of(workload) if not is_leaving(pod)]
    return sorted(pods, key=lambda pod: is_serving(pod, view.taken_at))[:PODS_PER_WORKLOAD]


def _collapse(templates: dict[tuple[Ref, str], Complaint], workload: Ref, text: str, since: float) -> None:
    for match in filter(None, map(_STAMPED.match, text.splitlines())):
        at, line = epoch_seconds(match[1]), match[2][:LINE_LENGTH].strip()
        if at < since or not _FAILURE.search(_HARMLESS.sub("", line)):
            continue
        key = (workload, _VARIABLE.sub("#", line))
        if known := templates.get(key):
            known.count += 1
            known.first_at, known.last_at = min(known.first_at, at), max(known.last_at, at)
        else:
            templates[key] = Complaint(workload, redact_text(line), at, at)
