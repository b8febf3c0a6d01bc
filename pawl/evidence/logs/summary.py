"""`Logs`: what the logs of a namespace's pod owners say, and whose could not be read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, Ref, epoch_seconds, name_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.logs.calls import Calls, FailingCalls, failing_calls, is_in_doubt
from pawl.evidence.logs.patterns import QUIET, LogPattern, OwnerPatterns
from pawl.evidence.logs.sources import ContainerLog, LogSource, choose_sources, read_sources
from pawl.evidence.pods import condition_of, is_ready
from pawl.evidence.scrubbing import scrubber
from pawl.tools.kube.client import KubeReader

MAX_NAMED = 20
LARGE_CONFIGMAP = 64_000


@dataclass(frozen=True)
class Logs:
    log_patterns: list[LogPattern] = field(default_factory=list)
    """The failures, most frequent first."""
    new_patterns: list[LogPattern] = field(default_factory=list)
    """What is new since the onset and is not worded as a failure, most frequent first."""
    last_lines: dict[tuple[Ref, str], str] = field(default_factory=dict)
    """The last event of each container that does not serve, whether or not it sounds like a failure."""
    telling: dict[tuple[Ref, str], LogPattern] = field(default_factory=dict)
    """The most telling event of each container that has one."""
    failing: dict[Ref, FailingCalls] = field(default_factory=dict)
    """The owners that serve, and whose calls or requests keep failing."""
    in_doubt: list[Ref] = field(default_factory=list)
    """The owners whose calls fail now and then, and that log no successes to weigh those against."""
    onset: float | None = None
    """When calls began to fail, if a log reaches back to before that."""
    read: list[Ref] = field(default_factory=list)
    skipped: list[Ref] = field(default_factory=list)
    unreadable: dict[Ref, str] = field(default_factory=dict)
    """For each owner of a log that could not be read, why."""

    def own_words(self, owner: Ref, container: str = "") -> LogPattern | None:
        """The most telling event of a container, or of any of the owner's. That of one which is down comes first."""
        said = [(key, each) for key, each in self.telling.items() if key[0] == owner and container in ("", key[1])]
        said.sort(key=lambda item: (not item[1].is_failure, item[0] not in self.last_lines, item[1].is_new is False))
        return said[0][1] if said else None

    @property
    def gaps(self) -> list[str]:
        """Whose logs were not read, and why."""
        failed = [f"could not read the logs of {_listed(list(self.unreadable))}: {r}" for r in self.unreadable.values()]
        too_many = f"there are too many logs to read them all, and those of {_listed(self.skipped)} were skipped"
        return [*failed[:1], *([too_many] if self.skipped else [])]


def read_logs(
    kube: KubeReader,
    view: ClusterState,
    onset: float | None,
    sought: Sequence[re.Pattern[str]] = (),
    near: Sequence[Ref] = (),
) -> Logs:
    """Reads a few pods' logs for each pod owner. A line that matches `sought` is a failure, however it is worded.

    If there are too many owners, the failing ones are read first, and then those in `near`.
    """
    sources, skipped = choose_sources(view, near)
    containers: dict[tuple[Ref, str], list[ContainerLog]] = {}
    unreadable: dict[Ref, str] = {}
    for source, log in zip(sources, read_sources(kube, sources, sought), strict=True):
        if not isinstance(log, ClusterError):
            containers.setdefault((source.owner, source.container), []).append(log)
        elif not source.previous:  # The kubelet removes an earlier run's log when it likes.
            unreadable[source.owner] = str(log)
    now, scrub = view.taken_at, _lazy_scrubber(view, sources)
    serving = [log for logs in containers.values() for log in logs if log.source.is_serving]
    calls = [(log, Calls.of(log.events, log.source.pod)) for log in serving]
    failing = [(log, found) for log, each in calls if (found := failing_calls(each, now))]
    worst = {log.source.owner: found for log, found in sorted(failing, key=lambda item: item[1].totals.share)}
    began = min((found.since for log, found in failing if found.since - log.since > QUIET), default=None)
    owners = {
        key: OwnerPatterns(logs, now, onset or _unready_since(logs) or began, scrub) for key, logs in containers.items()
    }
    patterns = sorted((each for owner in owners.values() for each in owner.patterns()), key=lambda each: -each.count)
    doubtful = dict.fromkeys(log.source.owner for log, each in calls if is_in_doubt(each, now))
    return Logs(
        log_patterns=[each for each in patterns if each.is_failure],
        new_patterns=[each for each in patterns if not each.is_failure],
        last_lines={key: line for key, owner in owners.items() if (line := owner.last_line())},
        telling={key: event for key, owner in owners.items() if (event := owner.most_telling())},
        failing=worst,
        in_doubt=[ref for ref in doubtful if ref not in worst],
        onset=began,
        read=list(dict.fromkeys(owner for owner, _ in containers)),
        skipped=skipped,
        unreadable=unreadable,
    )


def _unready_since(logs: Sequence[ContainerLog]) -> float | None:
    pods = [log.source.pod for log in logs if not is_ready(log.source.pod)]
    turned = filter(None, (condition_of(pod, "Ready").get("lastTransitionTime") for pod in pods))
    return min(map(epoch_seconds, turned), default=None)


def _lazy_scrubber(view: ClusterState, sources: Sequence[LogSource]) -> Callable[[str], str]:
    """Masks known credentials. Finding those is slow, so it waits until there is something to show."""

    @cache
    def built() -> Callable[[str], str]:
        # A pod of an earlier revision may hold a credential that its workload no longer does.
        pods = list({name_of(source.pod): source.pod for source in sources}.values())
        specs = repr([pod["spec"] for pod in pods])

        def could_be_logged(configmap: Json) -> bool:
            size = sum(map(len, configmap.get("data", {}).values()))
            return size < LARGE_CONFIGMAP or repr(name_of(configmap)) in specs

        return scrubber([*view.workloads, *view.all("Service"), *filter(could_be_logged, view.all("ConfigMap")), *pods])

    return lambda text: built()(text)


def _listed(refs: Sequence[Ref]) -> str:
    more = f" and {len(refs) - MAX_NAMED} more" if len(refs) > MAX_NAMED else ""
    return ", ".join(map(str, refs[:MAX_NAMED])) + more
