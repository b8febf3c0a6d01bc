"""The calls that workloads log before a change, where no SLO or check covers them.

Calls that keep failing are a symptom, which the change may cure. Every other caller in its reach is watched for harm.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pawl.domain.diff import Change
from pawl.domain.errors import ClusterError
from pawl.domain.objects import Ref, Value
from pawl.domain.plans import DryRun
from pawl.domain.signals import Reading, SignalBaseline, Trend
from pawl.domain.stats import RequestTotals
from pawl.evidence.affected_signals import Reach
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.log_signals import calls_reading, uncovered_owners
from pawl.evidence.logs.calls import LASTING, REPEATS, TOLERATED, WINDOWS, Calls, FailingCalls, failing_calls
from pawl.evidence.logs.sources import ContainerLog, read_sources, serving_pods, serving_sources
from pawl.evidence.metrics import Metrics
from pawl.evidence.references import pod_subjects
from pawl.tools.kube.client import KubeReader

MOST_CALLERS = 8
MOST_PEERS = 4
MOST_ROUTES = 50
PODS_OF_A_FAILING_CALLER = 10
PODS_OF_ANY_OTHER = 2
USUAL = 120
"""The seconds before a change that show what is usual."""
SETTLING = 2
"""Seconds for which a log may still tell of calls that began before a change had landed."""

_ABOUT_LOGGING = re.compile(
    r"(?<![a-z])(?:log(?:s|ger|ging|level|file)?|std(?:out|err))(?![a-z])|log4j|logback|verbos|quiet|silent"
    r"|(?<![\w-])(?:debug|info|warn(?:ing)?|error|critical|fatal)(?![\w-])",
    re.IGNORECASE,
)


class UsualWork(Value):
    """How many ordinary events a pod owner logged in the seconds for which a caller's calls were failing."""

    owner: Ref
    events: int
    seconds: float


class Caller(Value):
    """A pod owner whose log is read while a change is in the cluster."""

    ref: Ref
    pods: int
    """How many of its pods were serving."""
    failures_per_second: float = 0
    """0 if its calls were not failing, so that it is watched only for harm."""
    silence: float = 0
    """For how many seconds its failures have to stay away."""
    has_access_log: bool = False
    routes: list[str] = []
    """The paths that failed repeatedly in its access log. Each is a `Served.route`."""
    usual_work: list[UsualWork] = []
    """Without an access log: its own work, and that of the owners on its path. More of it shows that calls succeed."""

    @property
    def key(self) -> str:
        return calls_reading(self.ref, None, "").key

    @property
    def most_pods(self) -> int:
        return PODS_OF_A_FAILING_CALLER if self.failures_per_second else PODS_OF_ANY_OTHER


@dataclass(frozen=True)
class CallBaseline:
    callers: list[Caller] = field(default_factory=list)
    metrics: Metrics = field(default_factory=Metrics)
    caveats: list[str] = field(default_factory=list)
    no_gain: set[str] = field(default_factory=set)
    """The keys of the signals whose end would prove nothing."""

    def applied_to(self, baselines: dict[str, SignalBaseline]) -> dict[str, SignalBaseline]:
        """The baselines, with what holds for calls alone: how long a cure has to last, and where none could show."""
        adjusted = dict(baselines)
        for caller in self.callers:
            base = baselines[caller.key]
            own = base.own and caller.key not in self.no_gain
            adjusted[caller.key] = base.model_copy(update={"own": own, "hold": max(base.hold, caller.silence)})
        return adjusted


def read_call_baseline(
    kube: KubeReader, evidence: Evidence, preview: DryRun, now: float, longest_hold: float
) -> CallBaseline:
    """Reads the logs of the uncovered pod owners within the change's reach, those that were failing first."""
    found, view, reach = CallBaseline(), evidence.view, Reach.of(evidence, preview)
    owners = [ref for ref in uncovered_owners(evidence) if reach.covers(ref) and serving_pods(view, ref)]
    owners.sort(key=lambda ref: (ref not in evidence.logs.failing, ref not in reach.changed))
    if len(owners) > MOST_CALLERS:
        found.caveats.append(f"only {MOST_CALLERS} of {len(owners)} workloads' logs are watched for failing calls")
    alters_logging = any(_is_about_logging(change) for write in preview.writes for change in write.changes)
    by_rule = bool(preview.plan.causes) and not preview.plan.by_model
    for ref in owners[:MOST_CALLERS]:
        try:
            caller, reading, trend = _measure(kube, evidence, ref, now)
        except ClusterError as error:
            found.caveats.append(f"the log of {ref} cannot be read, so its calls are not watched: {error}")
            continue
        found.callers.append(caller)
        found.metrics.readings[reading.key], found.metrics.trends[reading.key] = reading, trend
        if not caller.failures_per_second:
            continue
        # Pawl's own rules return to settings that have run before, and the failing paths then have to be served.
        if alters_logging and ref in reach.changed and not (by_rule and caller.routes):
            found.no_gain.add(reading.key)
            found.caveats.append(f"the change may alter what {ref} logs, so the end of its failing calls is no gain")
        elif caller.silence > longest_hold:
            found.no_gain.add(reading.key)
            found.caveats.append(f"the calls of {ref} fail too seldom for their end to show in time")
        elif not caller.has_access_log:
            found.caveats.append(
                f"the end of the failing calls of {ref} is a gain only if it, or a workload on its path, logs more work"
            )
    return found


def per_second_at_least(totals: RequestTotals, seconds: float) -> RequestTotals:
    """Counts each second as a call, so that new failures stand out in a log that shows no successes."""
    return totals.model_copy(update={"total": max(totals.total, seconds)})


def _measure(kube: KubeReader, evidence: Evidence, ref: Ref, now: float) -> tuple[Caller, Reading, Trend]:
    view = evidence.view
    logs = _logs_of(kube, view, ref, PODS_OF_A_FAILING_CALLER if ref in evidence.logs.failing else PODS_OF_ANY_OTHER)
    each_log = [Calls.of(log.events, log.source.pod) for log in logs]
    # All pods are pooled, as they will be afterwards. Otherwise the healthy ones would look like a gain.
    calls, known = Calls.pooled(each_log), _seconds_known(logs, now)
    caller = Caller(ref=ref, pods=len(serving_pods(view, ref)))
    failing = [found for each in each_log if (found := failing_calls(each, now))]
    if not (failing and ref in evidence.logs.failing):
        return caller, *_as_background(ref, calls, now, known)
    lasted = max(1, min(known, now - min(each.since for each in failing)))
    silence = max(each.silence for each in failing)
    failed = calls.totals(now - lasted - 1).failed
    has_access_log = bool(calls.after(now - lasted).served)
    routes = Counter(each.route for each in calls.after(now - lasted).served if each.status >= 500)
    details = {
        "failures_per_second": failed / lasted,
        "silence": silence,
        "has_access_log": has_access_log,
        "routes": [route for route, count in routes.most_common(MOST_ROUTES) if count > 1],
        "usual_work": [] if has_access_log else list(_usual_work(kube, evidence, ref, calls, now, lasted)),
    }
    trend = _trend_of_requests(calls, failing, now, known) if has_access_log else _trend_of(calls, now, known, silence)
    totals = trend.requests or RequestTotals()
    reading = calls_reading(ref, round(totals.share, 4), f"{ref} keeps logging failed calls")
    reading = reading.model_copy(update={"requests": totals, "limit": totals.allowed, "lag": SETTLING})
    return caller.model_copy(update=details), reading, trend


def _as_background(ref: Ref, calls: Calls, now: float, known: float) -> tuple[Reading, Trend]:
    """The baseline of calls that are no symptom. A fault that has only just begun is not the change's harm."""

    def last(seconds: float) -> RequestTotals:
        return per_second_at_least(calls.totals(now - seconds), seconds)

    usual = last(min(USUAL, known))
    lately = [totals.share for totals in map(last, (REPEATS, *WINDOWS[:2])) if totals.failed >= REPEATS]
    reading = calls_reading(ref, min(usual.share, TOLERATED), "").model_copy(update={"requests": usual})
    return reading, Trend(requests=usual, low=usual.share, high=max([usual.share, *lately]), has_ended=True)


def _trend_of_requests(calls: Calls, failing: Sequence[FailingCalls], now: float, known: float) -> Trend:
    # One bad pod of many is a symptom at a share that the whole would tolerate.
    allowed = min(TOLERATED, calls.totals(min(each.since for each in failing) - 1).share / 4)
    steps = [each.model_copy(update={"allowed": allowed}) for each in _in_steps(calls, now, known, LASTING / 2)]
    return Trend.of_requests(steps, LASTING / 2).model_copy(update={"rate": 0})


def _trend_of(calls: Calls, now: float, known: float, silence: float) -> Trend:
    """The trend of a caller without an access log. What it logs beside its failures is not taken for success."""
    steps = _in_steps(calls, now, known, silence / 2)
    usual = max(each.failed for each in steps)
    trend = Trend.of_levels([each.failed > TOLERATED * usual for each in steps], silence / 2)
    failed = calls.totals(now - max(trend.lasted, silence)).failed
    requests = RequestTotals(total=failed, failed=failed, allowed=TOLERATED)
    return trend.model_copy(update={"requests": requests, "low": 1, "high": 1})


def _in_steps(calls: Calls, now: float, seconds: float, step: float) -> list[RequestTotals]:
    """The calls in each step of the last `seconds`, oldest first."""
    ends = [now - back * step for back in reversed(range(math.ceil(seconds / step)))]
    return [calls.totals(end - step, end if end < now else math.inf) for end in ends]


def _usual_work(
    kube: KubeReader, evidence: Evidence, ref: Ref, calls: Calls, now: float, seconds: float
) -> Iterator[UsualWork]:
    yield UsualWork(owner=ref, events=len(calls.after(now - seconds).ordinary), seconds=seconds)
    view, graph = evidence.view, evidence.dependencies
    path = dict.fromkeys([*sorted(graph.needs(ref), key=str), *sorted(graph.affected_by([ref]), key=str)])
    owners = set(map(Ref.of, pod_subjects(view))) - {ref}
    for peer in [each for each in path if each in owners][:MOST_PEERS]:
        try:
            logs = _logs_of(kube, view, peer, PODS_OF_ANY_OTHER)
        except ClusterError:
            continue  # Without its past, nothing that it logs later is taken for a gain.
        known = min(seconds, _seconds_known(logs, now))
        work = Calls.pooled(Calls.of(log.events, log.source.pod) for log in logs)
        yield UsualWork(owner=peer, events=len(work.after(now - known).ordinary), seconds=known)


def _logs_of(kube: KubeReader, view: ClusterState, ref: Ref, most_pods: int) -> list[ContainerLog]:
    logs = read_sources(kube, serving_sources(view, ref, most_pods))
    if errors := [log for log in logs if isinstance(log, ClusterError)]:
        raise errors[0]
    return [log for log in logs if isinstance(log, ContainerLog)]


def _seconds_known(logs: list[ContainerLog], now: float) -> float:
    """How far back these logs were read without leaving anything out."""
    began = min((log.since for log in logs if log.since < now), default=-math.inf)
    return max(1, min(WINDOWS[-1], now - max([began, *(log.since for log in logs if not log.is_whole)])))


def _is_about_logging(change: Change) -> bool:
    """Whether the field's name, or a line or item that differs, has to do with what a program logs."""

    def parts(value: object) -> set[str]:
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            return {part for item in items for part in parts(item)}
        return set(str(value).splitlines()) - {"/dev/termination-log"}

    return any(map(_ABOUT_LOGGING.search, [change.field, *(parts(change.old) ^ parts(change.new))]))
