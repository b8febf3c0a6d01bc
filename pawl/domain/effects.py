"""What a change has done to one signal. A ratio is judged by its requests, and anything else by its level."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from pawl.domain.ratios import SURE, Requests, evidence_of_change
from pawl.domain.signals import Baseline, Kind, Reading

MARGIN = 0.25
"""Harm, or a gain in a level, is a move beyond the baseline's range by this share of the violation."""
CLEAR_MARGIN = 1.0
"""The margin before the change has settled: a violation that was already there has to double."""
CLEAR_SECONDS = 3.0
FUTILE = math.log(100)
"""Pawl stops waiting for a gain once it has this much evidence that failures have not even halved."""
FEWEST_REQUESTS = 3
"""The fewest requests to judge a ratio by. Fewer could all miss an outage."""


@dataclass(frozen=True)
class Sample:
    """The readings of all signals at one moment of a verification."""

    at: float
    readings: Mapping[str, Reading]
    rolling: bool = False
    """Pods are being replaced."""
    dipping: bool = False
    """A rollout has fewer ready pods than it wants, and has not yet run out of time."""
    arriving: bool = False
    """The change may still be on its way to the pods, as a mounted ConfigMap can be."""
    stall: str = ""
    """What is slowing all signals at once. Empty if nothing is."""


@dataclass(frozen=True)
class Clock:
    """The times of one verification. `hold` is how many seconds an effect has to last to count."""

    started_at: float
    landed_at: float | None
    hold: float
    deadline: float


class Effect(Enum):
    """What a change has done to one signal."""

    MISSING = auto()
    WAITING = auto()
    """The signal has not yet seen the change for long enough."""
    TOO_FEW = auto()
    """Enough time has passed, but there were too few requests to tell."""
    WORSE = auto()
    SUSPECT = auto()
    """It looks worse, and that may be chance."""
    SAME = auto()
    UNSURE = auto()
    """A symptom is still there, and it may or may not be better."""
    QUIET = auto()
    """A symptom no longer shows, and that may be chance."""
    BETTER = auto()
    GONE = auto()


def effect_on(base: Baseline, samples: Sequence[Sample], since: float, clock: Clock) -> Effect:
    """What the change has done to one signal. `since` is when it began to act on that signal."""
    window = last_seconds(samples, clock.hold)
    if not all(is_readable(sample.readings.get(base.reading.key)) for sample in window or samples[-1:]):
        return Effect.MISSING
    if window is None or window[0].at < since:
        return Effect.WAITING
    return (_effect_on_ratio if base.trend.requests else _effect_on_level)(base, samples, since, clock)


def is_readable(reading: Reading | None) -> bool:
    """Whether there is a measurement. A ratio of zero requests has no value, and still counts as one."""
    return reading is not None and (reading.value is not None or reading.requests is not None)


def looks_worse(base: Baseline, reading: Reading, margin: float = MARGIN) -> bool:
    """Whether a reading is worse than its baseline, both over the query's window and in its last two scrapes."""
    if base.trend.requests:
        return (
            reading.violated and reading.requests is not None and reading.requests.share > _harm_threshold(base, margin)
        )
    if reading.value is None or base.reading.value is None:
        return False
    slack = 0 if reading.kind is Kind.CAPACITY else margin * max(0, base.high - reading.limit)
    return _latest_or_windowed(reading) > max(reading.limit, base.high + slack)


def looks_cured(reading: Reading | None) -> bool:
    return reading is not None and reading.value is not None and _latest_or_windowed(reading) <= reading.limit


def is_clear_harm(base: Baseline, samples: Sequence[Sample], clock: Clock) -> bool:
    """Whether harm is going on right now that neither a rollout nor the fault's own growth explains."""
    key, now = base.reading.key, samples[-1].at
    latest = samples[-1].readings.get(key)
    if latest is None or not looks_worse(base, latest, CLEAR_MARGIN):
        return False
    if base.behind and (base.slow or clock.landed_at is None or now - latest.lag < clock.landed_at):
        return False
    # Replacing a pod may drop a few requests, which then stay in view for one `lag`.
    lag = _delay(base, latest) if latest.interval else 0
    after_rollout = any(sample.rolling for sample in samples if sample.at >= now - lag - CLEAR_SECONDS)
    needed = max(CLEAR_SECONDS, lag + 1) if after_rollout else CLEAR_SECONDS

    def is_harmed(sample: Sample) -> bool:
        return key in sample.readings and looks_worse(base, sample.readings[key], CLEAR_MARGIN) and not sample.dipping

    began = _start_of_run(samples, is_harmed)
    run = [sample for sample in samples if sample.at >= began]
    if last_seconds(run, needed) is None:
        return False
    before = base.trend.requests
    return before is None or evidence_of_change(before, _pooled(_scrapes(key, run, -math.inf))) >= SURE


def requests_since(base: Baseline, samples: Sequence[Sample], since: float) -> Requests:
    return _pooled(_scrapes(base.reading.key, samples, since))


def last_seconds(samples: Sequence[Sample], seconds: float) -> Sequence[Sample] | None:
    """The fewest trailing samples, at least three, that span `seconds`."""
    for start in range(len(samples) - 3, -1, -1):
        if samples[-1].at - samples[start].at >= seconds:
            return samples[start:]
    return None


def _effect_on_level(base: Baseline, samples: Sequence[Sample], since: float, clock: Clock) -> Effect:
    key, now = base.reading.key, samples[-1].at
    samples = [sample for sample in samples if sample.at >= since and key in sample.readings]
    seen = [sample for sample in samples if sample.at - _delay(base, sample.readings[key]) >= since]
    if not seen or seen[-1].at < now:
        return Effect.WAITING
    if base.slow and base.behind:
        # Its window is still filling with the fault, so only a rise after the change's first scrape can be harm.
        first = [r.value for s in samples if (r := s.readings[key]).value and s.at <= since + r.interval]
        base = base.model_copy(update={"high": max([base.high, *first])})
    window = last_seconds(samples, clock.hold) or samples
    harmed = sum(looks_worse(base, sample.readings[key]) for sample in window)
    if harmed:
        return Effect.WORSE if window[0].at >= seen[0].at and harmed * 2 > len(window) else Effect.SUSPECT
    latest, hold = samples[-1].readings[key], max(clock.hold, base.hold)
    # Harm that shows in the last two scrapes takes the whole window to show there too.
    is_filling = now < since + latest.lookback + clock.hold
    if is_filling and looks_worse(base, latest.model_copy(update={"value": latest.instant})):
        return Effect.SUSPECT
    if not base.is_symptom:
        return Effect.SAME
    line = base.reading.limit + (1 - MARGIN) * (base.low - base.reading.limit)
    cured_at = _start_of_run(samples, lambda sample: looks_cured(sample.readings[key]))
    # While the query's window is still violated, one good scrape could be a lull.
    if now - cured_at >= (max(hold, latest.interval + 1) if latest.violated else hold):
        return Effect.GONE
    gaining_at = _start_of_run(samples, lambda s: (r := s.readings[key]).value is not None and r.value <= line)
    settled_at = max(seen[0].at, since + latest.lookback) if _latest_or_windowed(latest) <= line else seen[0].at
    if now < settled_at + clock.hold or cured_at < settled_at + 2 * clock.hold:
        return Effect.WAITING
    if now - gaining_at >= hold:
        return Effect.BETTER
    return Effect.WAITING if gaining_at < settled_at + clock.hold else Effect.SAME


def _effect_on_ratio(base: Baseline, samples: Sequence[Sample], since: float, clock: Clock) -> Effect:
    before, interval = base.trend.requests or Requests(), base.reading.interval
    scrapes = _scrapes(base.reading.key, samples, since)
    covered = scrapes[-1][0] - scrapes[0][0] + interval if scrapes else 0
    if covered < clock.hold:
        return Effect.WAITING

    def last(seconds: float) -> Requests:
        first = max((at for at, _ in scrapes if scrapes[-1][0] - at + interval >= seconds), default=0)
        return _pooled([scrape for scrape in scrapes if scrape[0] >= first])

    # Connections take a moment to follow a change, so failures in the first hold period are not harm.
    whole, later, mature = _pooled(scrapes), last(max(clock.hold, covered / 2)), covered >= 2 * clock.hold
    if later.share > _harm_threshold(base, MARGIN) and (evidence := evidence_of_change(before, later)) > 0:
        return Effect.WORSE if mature and evidence >= SURE else Effect.SUSPECT
    if whole.total < FEWEST_REQUESTS <= base.trend.rate * (clock.deadline - clock.started_at) / 2:
        return Effect.TOO_FEW
    if not base.is_symptom:
        return Effect.SAME
    # Failure rates drift by themselves, so a gain that is not a full cure has to halve them.
    hold, halved = max(clock.hold, base.hold), base.trend.low / 2
    recent = last(hold)
    proven = whole.share < before.share and evidence_of_change(before, whole) >= SURE
    # Bursts can average less than the limit.
    if recent.share <= (min(before.allowed, halved) if base.trend.gaps else before.allowed):
        if covered < hold:
            return Effect.WAITING
        return Effect.GONE if proven and recent.total else Effect.QUIET
    # Bursts are not independent requests: a stretch with fewer of them proves nothing.
    if proven and mature and later.share <= halved and not base.trend.gaps:
        return Effect.BETTER
    as_before = (before.failed + 0.5) / (before.total + 1)
    futility = later.log_likelihood(as_before) - later.log_likelihood(as_before / 2)
    if mature and futility >= FUTILE and recent.share > halved:
        return Effect.SAME
    return Effect.UNSURE if mature else Effect.WAITING


def _scrapes(key: str, samples: Sequence[Sample], since: float) -> list[tuple[float, Requests]]:
    """Each scrape's time and requests, for those after `since` and after the last stall. None is counted twice."""
    if any(sample.stall for sample in samples):
        since = max(since, _start_of_run(samples, lambda sample: not sample.stall))
    found: list[tuple[float, Requests]] = []
    for sample in samples:
        reading = sample.readings.get(key)
        if reading is None or reading.requests is None or sample.at - reading.lag < since:
            continue
        if not found or sample.at - found[-1][0] >= reading.interval:
            found.append((sample.at, reading.requests))
    return found


def _pooled(scrapes: Sequence[tuple[float, Requests]]) -> Requests:
    return Requests.pooled(requests for _, requests in scrapes)


def _harm_threshold(base: Baseline, margin: float) -> float:
    """The share of failures above which a ratio counts as worse."""
    allowed = base.trend.requests.allowed if base.trend.requests else 0
    return max(allowed, base.trend.high + margin * max(0, base.trend.high - allowed))


def _delay(base: Baseline, reading: Reading) -> float:
    """Seconds until a signal shows a change. A slow signal never shows all of it, so its first move counts."""
    return min(reading.lag, 2 * reading.interval) if base.slow else reading.lag


def _latest_or_windowed(reading: Reading) -> float:
    """The lower, and so the better, of the windowed value and the instant one."""
    return min((value for value in (reading.value, reading.instant) if value is not None), default=math.inf)


def _start_of_run(samples: Sequence[Sample], holds: Callable[[Sample], bool]) -> float:
    """The time since which every sample has met the condition. Infinity if the last one does not."""
    began = math.inf
    for sample in reversed(samples):
        if not holds(sample):
            break
        began = sample.at
    return began
