"""Reads a namespace's recent logs, and groups the error lines into patterns."""

import re
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, Ref, dig, epoch_seconds, name_of
from pawl.domain.redaction import printable, redact_text
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.pods import is_leaving, is_serving, statuses_of
from pawl.evidence.scrubbing import scrubber
from pawl.tools.kube.client import KubeReader

PODS_PER_WORKLOAD = 2
LINES = 200
MAX_NAMED = 20
LINE_LENGTH = 600
RECENT = 60
ONSET_SLACK = 8
QUIET = 15
"""The fewest seconds of silence after which a repeated error counts as stopped."""

_FAILURE = re.compile(
    r"error|fail|fatal|panic|exception|refused|timed? ?out|unreachable|unavailable|denied|no such host|not known"
    r"""|reset by peer|forbidden|cannot|can't|could not|unable|invalid|unauthori[sz]ed|malformed"""
    r"|ENOTFOUND|EAI_AGAIN|EADDRINUSE|WRONGPASS|NOAUTH|NOPERM|\[emerg\]"
    r"""|(?:status|code|HTTP(?:/[\d.]+)?|returned|answered)["=: ]{1,3}5\d\d\b""",
    re.IGNORECASE,
)
REJECTED_LOGIN = re.compile(
    r"WRONGPASS|NOAUTH|authentication failed|invalid (user(name)?.{0,12})?password|access denied for user"
    r"|(role|user) \S+ (does not exist|not found)|could not find user|login failed|bad credentials",
    re.IGNORECASE,
)
AUTH_FAILURE = re.compile(
    rf"{REJECTED_LOGIN.pattern}|\b40[13]\b|unauth(ori[sz]ed|enticated)"
    r"|(invalid|expired|wrong|bad) (api.?key|token|credential|signature)",
    re.IGNORECASE,
)
UNANSWERED = re.compile(
    r"timed? ?out|deadline|connection refused|ECONNREFUSED|no route to host|unreachable|name resolution|EAI_AGAIN",
    re.IGNORECASE,
)
_HARMLESS = re.compile(
    r"""(?:error|fail)\w{0,4}["']?[=:] ?(?:0\b|null|nil|none|false|"")|\b0 (?:error|fail)""", re.IGNORECASE
)
_VARIABLE = re.compile(r"\b[0-9a-f]{8,}\b|\d+")
_STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)) (.*)")


@dataclass(frozen=True)
class LogPattern:
    """A workload's error lines that differ only in their numbers and ids."""

    workload: Ref
    text: str
    """One line as it was logged, so that diagnosis sees every name and address. `str` gives it redacted."""
    count: int = 1
    pods: tuple[str, ...] = ()

    @property
    def template(self) -> str:
        return _VARIABLE.sub("#", self.text)

    def __str__(self) -> str:
        return f"{self.workload} logged {self.count}x: {redact_text(self.text)}"


@dataclass(frozen=True)
class Logs:
    log_patterns: list[LogPattern] = field(default_factory=list)
    """Most frequent first."""
    gaps: list[str] = field(default_factory=list)
    last_lines: dict[tuple[Ref, str], str] = field(default_factory=dict)
    """The last line of each container that does not serve, whether or not it sounds like a failure."""


class LogSource(NamedTuple):
    """One container's log, of its current or its previous run."""

    workload: Ref
    pod: Json
    container: str
    previous: bool


def read_logs(
    kube: KubeReader, view: ClusterState, onset: float | None, sought: Sequence[re.Pattern[str]] = ()
) -> Logs:
    """Reads a few pods' logs for each workload. A line that matches `sought` is an error, however it is worded."""
    sources = [
        LogSource(Ref.of(workload), pod, status["name"], previous)
        for workload in view.workloads
        for pod in _sample(view, workload)
        for status in statuses_of(pod)
        for previous in _runs_worth_reading(status, view.taken_at)
    ]
    # A pod of an earlier revision may hold a credential that its workload no longer does.
    scrub = scrubber([*view.workloads, *view.all("ConfigMap", "Service"), *(source.pod for source in sources)])

    def fetch(source: LogSource) -> str | ClusterError:
        try:
            return scrub(kube.logs(Ref.of(source.pod), source.container, LINES, source.previous))
        except ClusterError as error:
            return error

    found: dict[tuple[Ref, str], LogPattern] = {}
    unread: dict[Ref, ClusterError] = {}
    last_lines: dict[tuple[Ref, str], str] = {}
    with ThreadPoolExecutor(12) as pool:
        for (workload, pod, container, previous), text in zip(sources, pool.map(fetch, sources), strict=True):
            if isinstance(text, ClusterError):
                unread[workload] = text
                continue
            # A crashed container says why long before its next try, so none of its lines is too old.
            now = view.taken_at if is_serving(pod, view.taken_at) and not previous else None
            if now is None and (lines := list(filter(None, map(_STAMPED.match, text.splitlines())))):
                last_lines.setdefault((workload, container), _shortened(lines[-1][2]))
            for template, log_pattern in log_patterns_in(workload, text, now, onset, sought).items():
                known = found.get((workload, template)) or replace(log_pattern, count=0)
                pods = tuple(dict.fromkeys([*known.pods, name_of(pod)]))
                found[workload, template] = replace(known, count=known.count + log_pattern.count, pods=pods)
    whose = ", ".join(map(str, list(unread)[:MAX_NAMED]))
    if len(unread) > MAX_NAMED:
        whose += f" and {len(unread) - MAX_NAMED} more"
    gaps = [f"could not read the logs of {whose}: {error}" for error in list(unread.values())[:1]]
    return Logs(sorted(found.values(), key=lambda log_pattern: -log_pattern.count), gaps, last_lines)


def _runs_worth_reading(status: Json, now: float) -> list[bool]:
    """The values of `previous` to read a container's log with. The previous run says why it restarted."""
    if dig(status, "state", "terminated", "exitCode") == 0 and status.get("ready"):
        return []  # An init container that has done its work.
    ended = dig(status, "lastState", "terminated", "finishedAt")
    if "running" in status["state"] and ended and now - epoch_seconds(ended) < RECENT:
        return [True, False]
    return [False] if "waiting" not in status["state"] or status.get("restartCount") else []


def _sample(view: ClusterState, workload: Json) -> list[Json]:
    pods = [pod for pod in view.pods_of(workload) if not is_leaving(pod)]
    return sorted(pods, key=lambda pod: is_serving(pod, view.taken_at))[:PODS_PER_WORKLOAD]


def log_patterns_in(
    workload: Ref, log: str, now: float | None, onset: float | None, sought: Sequence[re.Pattern[str]] = ()
) -> dict[str, LogPattern]:
    """One log's error patterns, by template. With `now`, those that stopped or predate the symptoms are left out."""
    lines = [(epoch_seconds(m[1]), m[2]) for m in map(_STAMPED.match, log.splitlines()) if m]
    failures: dict[str, list[tuple[float, str]]] = {}
    for at, whole in lines:
        line = whole[:LINE_LENGTH].strip()
        if _FAILURE.search(_HARMLESS.sub("", line)) or any(pattern.search(line) for pattern in sought):
            failures.setdefault(_VARIABLE.sub("#", line), []).append((at, whole))
    log_patterns = {}
    for template, seen in failures.items():
        times = [at for at, _ in seen]
        if now is None or not (_has_stopped(times, now, onset) or _is_background(times, lines[0][0], now, onset)):
            log_patterns[template] = LogPattern(workload, _shortened(seen[-1][1]), len(times))
    return log_patterns


def collapsed(log: str) -> list[str]:
    """The last line of each template, oldest first. Errors come before the rest, since the end may be cut off."""
    templates: dict[str, list[re.Match[str]]] = {}
    for line in filter(None, map(_STAMPED.match, log.splitlines())):
        templates.setdefault(_VARIABLE.sub("#", line[2]), []).append(line)
    lines = [f"{seen[-1][1][11:19]} {len(seen)}x {seen[-1][2]}" for seen in templates.values()]
    return sorted(lines, key=lambda line: not _FAILURE.search(line))


def _shortened(line: str) -> str:
    """Cuts a long line. It is redacted first, or half a credential could show."""
    return (printable(line) if len(line) <= LINE_LENGTH else redact_text(line)[:LINE_LENGTH]).strip()


def _has_stopped(times: list[float], now: float, onset: float | None) -> bool:
    if onset and times[-1] < onset - ONSET_SLACK:
        return True  # It ended before the symptoms began, as start-up noise does.
    usual_gap = statistics.median(b - a for a, b in pairwise(times)) if len(times) > 3 else RECENT
    return now - times[-1] > min(RECENT, max(QUIET, 5 * usual_gap))


def _is_background(times: list[float], log_start: float, now: float, onset: float | None) -> bool:
    """Whether the error was about as frequent before the symptoms began as it has been since."""
    if onset is None or not log_start + QUIET < onset - QUIET < now - QUIET:
        return False
    before = sum(at < onset - QUIET for at in times) / (onset - QUIET - log_start)
    return before > 0 and 2 * before >= sum(at >= onset for at in times) / (now - onset)
