"""Follows callers' logs while a change is in the cluster, and counts the calls that fail and those that succeed.

Failures also end when a caller stops, hangs or goes quiet. So a call counts as a success only on evidence: the paths
that failed are served, or more work is logged than while the calls were failing.
"""

import math
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pawl.domain.errors import ClusterError
from pawl.domain.objects import Ref
from pawl.domain.signals import Reading
from pawl.domain.stats import RequestTotals, rate_has_risen
from pawl.evidence.call_baseline import PODS_OF_ANY_OTHER, Caller, per_second_at_least
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.logs.calls import LASTING, TOLERATED, Calls, failing_calls
from pawl.evidence.logs.events import LogEvent
from pawl.evidence.logs.sources import ContainerLog, read_sources, serving_pods, serving_sources
from pawl.tools.kube.client import KubeReader

OVERLAP = 3
"""Seconds that each read goes back beyond the one before, so that no event falls between them."""
EVENTS_KEPT = 1000
LATELY = LASTING / 2
"""The seconds that a reading's value covers."""


class _Interval(NamedTuple):
    """What a pod owner logged between two samples."""

    end: float
    seconds: float
    calls: Calls
    keeps_failing: bool
    """Whether detection would call its log a symptom now."""


@dataclass
class _FollowedLog:
    """One container's latest events. Their own timestamps mark how far it was read, as its node's clock may differ."""

    read_to: float
    events: deque[LogEvent] = field(default_factory=lambda: deque(maxlen=EVENTS_KEPT))

    def advance(self, log: ContainerLog, now: float) -> tuple[Calls, bool]:
        """The calls that are new in `log`, and whether calls keep failing."""
        held_to = self.events[-1].at if self.events else -math.inf
        self.events.extend(sorted((event for event in log.events if event.at > held_to), key=lambda event: event.at))
        calls, since = Calls.of(list(self.events), log.source.pod), self.read_to
        self.read_to = self.events[-1].at if self.events else since
        return calls.after(since), failing_calls(calls, now) is not None


class _CallerTally:
    """Turns what a caller and the owners on its path log into that caller's readings."""

    def __init__(self, caller: Caller, before: Reading, logged: dict[Ref, list[_Interval]]) -> None:
        self.caller, self.before, self._logged = caller, before, logged
        self._counted: list[tuple[float, RequestTotals]] = []
        self._unconfirmed = 0
        """Successes that count once a path that failed is answered again."""
        self._failed_until = -math.inf

    def reading(self, view: ClusterState) -> Reading:
        caller, latest = self.caller, self._logged[self.caller.ref][-1]
        totals = latest.calls.totals()
        if caller.failures_per_second:
            has_its_pods = len(serving_pods(view, caller.ref)) >= caller.pods
            worked = self._served(latest, has_its_pods) if caller.has_access_log else self._more_work(has_its_pods)
            totals = RequestTotals(total=totals.failed + worked, failed=totals.failed, allowed=self.before.limit)
        else:
            totals = per_second_at_least(totals, latest.seconds)
        self._counted.append((latest.end, totals))
        lately = RequestTotals.pooled(each for at, each in self._counted if at > latest.end - LATELY)
        # After an undo, the symptom is back only once the next diagnosis would find it.
        is_too_early = bool(caller.failures_per_second) and lately.exceeds_limit and not latest.keeps_failing
        share = round(lately.share, 4) if lately.total and not is_too_early else None
        summary = f"{caller.ref} logged {lately.failed:.0f} failed calls in {LATELY:g} s"
        return self.before.model_copy(update={"value": share, "instant": share, "requests": totals, "summary": summary})

    def _served(self, latest: _Interval, has_its_pods: bool) -> int:
        """The requests that succeeded. Those of other paths would also go on if the failing ones hung or vanished."""
        succeeded = [each for each in latest.calls.served if each.status < 400]
        self._unconfirmed += len(succeeded)
        is_answered = not self.caller.routes or any(each.route in self.caller.routes for each in succeeded)
        if not (latest.calls.failed or (has_its_pods and is_answered)):
            return 0
        confirmed, self._unconfirmed = self._unconfirmed, 0
        return confirmed

    def _more_work(self, has_its_pods: bool) -> float:
        """The work that stands for successes once failures have ended, if there is more of it than chance explains."""
        caller, own = self.caller, self._logged[self.caller.ref]
        now, window = own[-1].end, caller.silence / 2
        failed = sum(len(each.calls.failed) for each in own if each.end > now - window)
        if failed > TOLERATED * caller.failures_per_second * window or not has_its_pods:
            self._failed_until = now
        for usual in caller.usual_work:
            since = [each for each in self._logged[usual.owner] if each.end > self._failed_until]
            if not (since and since[-1].end == now and since[-1].calls.ordinary):
                continue
            events, seconds = sum(len(each.calls.ordinary) for each in since), sum(each.seconds for each in since)
            if rate_has_risen(usual.events, usual.seconds, events, seconds):
                # Many lines for each call must not outweigh the failures.
                return min(len(since[-1].calls.ordinary), max(1, caller.failures_per_second * own[-1].seconds))
        return 0


class CallSampler:
    def __init__(self, kube: KubeReader, callers: Sequence[tuple[Caller, Reading]], now: float) -> None:
        """Each caller comes with its reading from before the change."""
        self._kube = kube
        self._most_pods = {each.owner: PODS_OF_ANY_OTHER for caller, _ in callers for each in caller.usual_work}
        self._most_pods |= {caller.ref: caller.most_pods for caller, _ in callers}
        self._logged: dict[Ref, list[_Interval]] = {ref: [] for ref in self._most_pods}
        self._read_at = dict.fromkeys(self._most_pods, now)
        self._followed: dict[tuple[str, str], _FollowedLog] = {}
        self._tallies = [_CallerTally(caller, before, self._logged) for caller, before in callers]
        self.gap = ""
        """Why the latest sample is incomplete."""

    def measure(self, view: ClusterState, changed_by_others: Collection[Ref] = ()) -> list[Reading]:
        """A reading of each caller's calls since the last sample. One whose log cannot be read is left out."""
        unread, readings, self.gap = self._read(view), [], ""
        for tally in self._tallies:
            if (ref := tally.caller.ref) in changed_by_others:  # Neither harm nor a cure is then this change's doing.
                readings.append(tally.before.model_copy(update={"requests": RequestTotals(allowed=tally.before.limit)}))
            elif ref in unread:
                self.gap = f"could not read the log of {ref}: {unread[ref]}"
            else:
                readings.append(tally.reading(view))
        return readings

    def _read(self, view: ClusterState) -> dict[Ref, ClusterError]:
        """Adds an interval for each owner, and returns why it could not for the others."""
        now = view.taken_at
        sources = [source for ref, most in self._most_pods.items() for source in serving_sources(view, ref, most)]
        is_first = not any(self._logged.values())
        seconds = None if is_first else math.ceil(now - min(self._read_at.values())) + OVERLAP
        logs = list(zip(sources, read_sources(self._kube, sources, seconds=seconds), strict=True))
        # A pod that has just gone, or a container that has just ended, has no log. The next sample leaves it out.
        unread = {s.owner: log for s, log in logs if isinstance(log, ClusterError) and log.status not in (400, 404)}
        for ref in self._most_pods.keys() - unread.keys():
            own = [log for source, log in logs if source.owner == ref and isinstance(log, ContainerLog)]
            found = [self._follow(log).advance(log, now) for log in own]
            calls, keeps_failing = Calls.pooled(new for new, _ in found), any(failing for _, failing in found)
            self._logged[ref].append(_Interval(now, max(0, now - self._read_at[ref]), calls, keeps_failing))
            self._read_at[ref] = now
        return unread

    def _follow(self, log: ContainerLog) -> _FollowedLog:
        key = log.source.pod["metadata"]["uid"], log.source.container
        return self._followed.setdefault(key, _FollowedLog(self._read_at[log.source.owner]))
