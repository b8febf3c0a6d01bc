"""Chooses which containers' logs to read, and reads their ends."""

import math
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

from pawl.domain.errors import ClusterError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig, epoch_seconds
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.logs.events import LogEvent, events_in
from pawl.evidence.pods import created_at, is_leaving, is_serving, statuses_of
from pawl.evidence.reference_fields import subject_for
from pawl.evidence.references import pod_subjects
from pawl.evidence.workloads import failed_pods_of
from pawl.tools.kube.client import KubeReader

LINES = 200
MORE_LINES = 3000
"""How far back a log is read if its last `LINES` hold a failure. One stack trace can take a hundred."""
MOST_LONG_READS = 16
PODS_PER_OWNER = 2
MOST_LOGS = 100
JUST_RESTARTED = 60
THREADS = 12


class LogSource(NamedTuple):
    """One container's log, of its current or its previous run."""

    owner: Ref
    pod: Json
    container: str
    is_serving: bool
    previous: bool = False

    @property
    def status(self) -> Json:
        return next(status for status in statuses_of(self.pod) if status["name"] == self.container)

    @property
    def has_ended(self) -> bool:
        return self.previous or "running" not in self.status["state"]


@dataclass(frozen=True)
class ContainerLog:
    source: LogSource
    events: list[LogEvent]
    since: float
    """From when on `events` holds everything that the container logged."""
    is_whole: bool = True


def choose_sources(view: ClusterState, near: Sequence[Ref] = ()) -> tuple[list[LogSource], list[Ref]]:
    """The logs to read, and the pod owners for which there is no room.

    Failing owners come first, then those in `near`, and then those with the newest pods.
    """
    rank = {ref: index for index, ref in enumerate(near)}

    def urgency(sources: list[LogSource]) -> tuple[bool, int, float]:
        newest = max(created_at(source.pod) for source in sources)
        return all(source.is_serving for source in sources), rank.get(sources[0].owner, len(rank)), -newest

    chosen: list[LogSource] = []
    skipped: list[Ref] = []
    for sources in sorted(filter(None, (list(_sources_of(view, o)) for o in pod_subjects(view))), key=urgency):
        if len(chosen) < MOST_LOGS:
            chosen += sources
        else:
            skipped.append(sources[0].owner)
    return chosen, skipped


def serving_pods(view: ClusterState, owner: Ref) -> list[Json]:
    """An owner's serving pods, newest first."""
    pods = _own_pods(view, view.objects[owner]) if owner in view.objects else []
    return sorted((pod for pod in pods if is_serving(pod, view.taken_at)), key=created_at, reverse=True)


def serving_sources(view: ClusterState, owner: Ref, most_pods: int) -> list[LogSource]:
    """The running containers of an owner's serving pods, those of the newest pods first."""
    return [
        LogSource(owner, pod, status["name"], is_serving=True)
        for pod in serving_pods(view, owner)[:most_pods]
        for status in statuses_of(pod)
        if "running" in status.get("state", {})
    ]


def read_sources(
    kube: KubeReader, sources: Sequence[LogSource], sought: Sequence[re.Pattern[str]] = (), seconds: int | None = None
) -> list[ContainerLog | ClusterError]:
    """Each source's log, or why it could not be read. With `seconds`, only what is that recent."""

    def read(source: LogSource, lines: int) -> ContainerLog | ClusterError:
        pod = Ref.of(source.pod)
        try:
            tail = kube.logs(pod, source.container, lines, source.previous, seconds)
        except ClusterError as error:
            return error
        if tail.text.strip() and not tail.text[0].isdigit():
            # The kubelet gives its own failure to open a log as that log's text, without a timestamp.
            return ClusterError(f"the kubelet has no log of {pod}", 404)
        events = events_in(tail.text, sought)
        started = dig(source.status, "state", "running", "startedAt") if not source.previous else None
        since = epoch_seconds(started) if started and tail.is_whole else events[0].at if events else math.inf
        return ContainerLog(source, events, since, tail.is_whole)

    def hides_its_past(log: ContainerLog) -> bool:
        return not (seconds or log.is_whole) and any(event.is_failure or event.has_trace for event in log.events)

    with ThreadPoolExecutor(THREADS) as pool:
        logs = list(pool.map(lambda source: read(source, MORE_LINES if seconds else LINES), sources))
        again = [at for at, log in enumerate(logs) if isinstance(log, ContainerLog) and hides_its_past(log)]
        again = again[:MOST_LONG_READS]
        for at, longer in zip(again, pool.map(lambda at: read(sources[at], MORE_LINES), again), strict=True):
            logs[at] = longer if isinstance(longer, ContainerLog) else logs[at]
    return logs


def _own_pods(view: ClusterState, owner: Json) -> list[Json]:
    """An operator's resource answers only for the pods that none of its workloads or Jobs does."""
    pods = view.pods_of(owner)
    return pods if owner["kind"] in WORKLOAD_KINDS else [pod for pod in pods if subject_for(view, pod) is owner]


def _sources_of(view: ClusterState, owner: Json) -> Iterator[LogSource]:
    now = view.taken_at
    for pod in _sample(view, owner):
        serves = is_serving(pod, now)
        for status in statuses_of(pod):
            for previous in _runs_worth_reading(status, serves, now):
                yield LogSource(Ref.of(owner), pod, status["name"], serves and not previous, previous)


def _sample(view: ClusterState, owner: Json) -> list[Json]:
    """The newest failing pods, and at least one that serves, whose log shows what is usual."""
    live = sorted((pod for pod in _own_pods(view, owner) if not is_leaving(pod)), key=created_at, reverse=True)
    serving, failing = list[Json](), list[Json]()
    for pod in live:
        (serving if is_serving(pod, view.taken_at) else failing).append(pod)
    failing = [*failing, *failed_pods_of(view, owner)][:PODS_PER_OWNER]
    return [*failing, *serving[: max(1, PODS_PER_OWNER - len(failing))]]


def _runs_worth_reading(status: Json, serves: bool, now: float) -> list[bool]:
    """The values of `previous` to read a container's log with. The previous run says why it restarted."""
    state = status.get("state", {})
    if dig(state, "terminated", "exitCode") == 0 and status.get("ready"):
        return []  # An init container that has done its work.
    if dig(state, "terminated", "reason") == "ContainerStatusUnknown":
        return []
    ended = dig(status, "lastState", "terminated", "finishedAt")
    if "running" in state:
        return [True, False] if ended and (not serves or now - epoch_seconds(ended) < JUST_RESTARTED) else [False]
    # For a container that waits to be restarted, the kubelet gives the last run's log as the current one.
    return [False] if "terminated" in state or ended else []
