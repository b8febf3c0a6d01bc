"""The rules that decide whether a change stays. They are pure: samples in, verdict out.

`effect_on` says what a change did to one signal. It judges a ratio by its request counts, and anything else by its
level. `judge` combines the effects on all signals into a verdict.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from pawl.domain.signals import Reading, SignalBaseline, SignalKind
from pawl.domain.states import Verdict
from pawl.domain.stats import SIGNIFICANT, RequestTotals, evidence_of_change

MARGIN = 0.25
"""Harm, or a gain in a level, is a move beyond the baseline's range by this share of the violation."""
CLEAR_MARGIN = 1.0
"""The margin before the change has settled: a violation that was already there has to double."""
CLEAR_SECONDS = 3.0
FUTILITY_THRESHOLD = math.log(100)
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
class VerificationClock:
    """The times of one verification. `hold` is how many seconds an effect has to last to count."""

    started_at: float
    landed_at: float | None
    hold: float
    deadline: float


class SignalEffect(Enum):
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


def effect_on(base: SignalBaseline, samples: Sequence[Sample], since: float, clock: VerificationClock) -> SignalEffect:
    """What the change has done to one signal. `since` is when it began to act on that signal."""
    window = last_seconds(samples, clock.hold)
    if not all(is_readable(sample.readings.get(base.reading.key)) for sample in window or samples[-1:]):
        return SignalEffect.MISSING
    if window is None or window[0].at < since:
        return SignalEffect.WAITING
    return (_effect_on_ratio if base.trend.requests else _effect_on_level)(base, samples, since, clock)


def is_readable(reading: Reading | None) -> bool:
    """Whether there is a measurement. A ratio of zero requests has no value, and still counts as one."""
    return reading is not None and (reading.value is not None or reading.requests is not None)


def looks_worse(base: SignalBaseline, reading: Reading, margin: float = MARGIN) -> bool:
    """Whether a reading is worse than its baseline, both over the query's window and in its last two scrapes."""
    if base.trend.requests:
        return (
            reading.violated and reading.requests is not None and reading.requests.share > _harm_threshold(base, margin)
        )
    if reading.value is None or base.reading.value is None:
        return False
    slack = 0 if reading.kind is SignalKind.CAPACITY else margin * max(0, base.high - reading.limit)
    return _latest_or_windowed(reading) > max(reading.limit, base.high + slack)


def looks_cured(reading: Reading | None) -> bool:
    return reading is not None and reading.value is not None and _latest_or_windowed(reading) <= reading.limit


def is_clear_harm(base: SignalBaseline, samples: Sequence[Sample], clock: VerificationClock) -> bool:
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
    return before is None or evidence_of_change(before, _pooled(_scrapes(key, run, -math.inf))) >= SIGNIFICANT


def requests_since(base: SignalBaseline, samples: Sequence[Sample], since: float) -> RequestTotals:
    return _pooled(_scrapes(base.reading.key, samples, since))


def last_seconds(samples: Sequence[Sample], seconds: float) -> Sequence[Sample] | None:
    """The fewest trailing samples, at least three, that span `seconds`."""
    for start in range(len(samples) - 3, -1, -1):
        if samples[-1].at - samples[start].at >= seconds:
            return samples[start:]
    return None


def _effect_on_level(
    base: SignalBaseline, samples: Sequence[Sample], since: float, clock: VerificationClock
) -> SignalEffect:
    key, now = base.reading.key, samples[-1].at
    samples = [sample for sample in samples if sample.at >= since and key in sample.readings]
    seen = [sample for sample in samples if sample.at - _delay(base, sample.readings[key]) >= since]
    if not seen or seen[-1].at < now:
        return SignalEffect.WAITING
    if base.slow and base.behind:
        # Its window is still filling with the fault, so only a rise after the change's first scrape can be harm.
        first = [r.value for s in samples if (r := s.readings[key]).value and s.at <= since + r.interval]
        base = base.model_copy(update={"high": max([base.high, *first])})
    window = last_seconds(samples, clock.hold) or samples
    harmed = sum(looks_worse(base, sample.readings[key]) for sample in window)
    if harmed:
        return SignalEffect.WORSE if window[0].at >= seen[0].at and harmed * 2 > len(window) else SignalEffect.SUSPECT
    latest, hold = samples[-1].readings[key], max(clock.hold, base.hold)
    # Harm that shows in the last two scrapes takes the whole window to show there too.
    is_filling = now < since + latest.lookback + clock.hold
    if is_filling and looks_worse(base, latest.model_copy(update={"value": latest.instant})):
        return SignalEffect.SUSPECT
    if not base.is_symptom:
        return SignalEffect.SAME
    line = base.reading.limit + (1 - MARGIN) * (base.low - base.reading.limit)
    cured_at = _start_of_run(samples, lambda sample: looks_cured(sample.readings[key]))
    # While the query's window is still violated, one good scrape could be a lull.
    if now - cured_at >= (max(hold, latest.interval + 1) if latest.violated else hold):
        return SignalEffect.GONE
    gaining_at = _start_of_run(samples, lambda s: (r := s.readings[key]).value is not None and r.value <= line)
    settled_at = max(seen[0].at, since + latest.lookback) if _latest_or_windowed(latest) <= line else seen[0].at
    if now < settled_at + clock.hold or cured_at < settled_at + 2 * clock.hold:
        return SignalEffect.WAITING
    if now - gaining_at >= hold:
        return SignalEffect.BETTER
    return SignalEffect.WAITING if gaining_at < settled_at + clock.hold else SignalEffect.SAME


def _effect_on_ratio(
    base: SignalBaseline, samples: Sequence[Sample], since: float, clock: VerificationClock
) -> SignalEffect:
    before, interval = base.trend.requests or RequestTotals(), base.reading.interval
    scrapes = _scrapes(base.reading.key, samples, since)
    covered = scrapes[-1][0] - scrapes[0][0] + interval if scrapes else 0
    if covered < clock.hold:
        return SignalEffect.WAITING

    def last(seconds: float) -> RequestTotals:
        first = max((at for at, _ in scrapes if scrapes[-1][0] - at + interval >= seconds), default=0)
        return _pooled([scrape for scrape in scrapes if scrape[0] >= first])

    # Connections take a moment to follow a change, so failures in the first hold period are not harm.
    whole, later, mature = _pooled(scrapes), last(max(clock.hold, covered / 2)), covered >= 2 * clock.hold
    if later.share > _harm_threshold(base, MARGIN) and (evidence := evidence_of_change(before, later)) > 0:
        return SignalEffect.WORSE if mature and evidence >= SIGNIFICANT else SignalEffect.SUSPECT
    if whole.total < FEWEST_REQUESTS <= base.trend.rate * (clock.deadline - clock.started_at) / 2:
        return SignalEffect.TOO_FEW
    if not base.is_symptom:
        return SignalEffect.SAME
    # Failure rates drift by themselves, so a gain that is not a full cure has to halve them.
    hold, halved = max(clock.hold, base.hold), base.trend.low / 2
    recent = last(hold)
    proven = whole.share < before.share and evidence_of_change(before, whole) >= SIGNIFICANT
    # Bursts can average less than the limit.
    if recent.share <= (min(before.allowed, halved) if base.trend.gaps else before.allowed):
        if covered < hold:
            return SignalEffect.WAITING
        return SignalEffect.GONE if proven and recent.total else SignalEffect.QUIET
    # Bursts are not independent requests: a stretch with fewer of them proves nothing.
    if proven and mature and later.share <= halved and not base.trend.gaps:
        return SignalEffect.BETTER
    as_before = (before.failed + 0.5) / (before.total + 1)
    futility = later.log_likelihood(as_before) - later.log_likelihood(as_before / 2)
    if mature and futility >= FUTILITY_THRESHOLD and recent.share > halved:
        return SignalEffect.SAME
    return SignalEffect.UNSURE if mature else SignalEffect.WAITING


def _scrapes(key: str, samples: Sequence[Sample], since: float) -> list[tuple[float, RequestTotals]]:
    """Each scrape's time and requests, for those after `since` and after the last stall. None is counted twice."""
    if any(sample.stall for sample in samples):
        since = max(since, _start_of_run(samples, lambda sample: not sample.stall))
    found: list[tuple[float, RequestTotals]] = []
    for sample in samples:
        reading = sample.readings.get(key)
        if reading is None or reading.requests is None or sample.at - reading.lag < since:
            continue
        if not found or sample.at - found[-1][0] >= reading.interval:
            found.append((sample.at, reading.requests))
    return found


def _pooled(scrapes: Sequence[tuple[float, RequestTotals]]) -> RequestTotals:
    return RequestTotals.pooled(requests for _, requests in scrapes)


def _harm_threshold(base: SignalBaseline, margin: float) -> float:
    """The share of failures above which a ratio counts as worse."""
    allowed = base.trend.requests.allowed if base.trend.requests else 0
    return max(allowed, base.trend.high + margin * max(0, base.trend.high - allowed))


def _delay(base: SignalBaseline, reading: Reading) -> float:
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


SignalBaselines = Mapping[str, SignalBaseline]


@dataclass(frozen=True)
class Judgement:
    """A verdict with its reason."""

    verdict: Verdict | None
    """None while it is too early. The reason then says what is being waited for."""
    reason: str
    ahead_of: tuple[str, ...] = ()
    """The signals that did not yet reflect the change when a check showed its gain."""


def judge(
    baselines: SignalBaselines, samples: Sequence[Sample], clock: VerificationClock, trust_checks: bool = True
) -> Judgement:
    """The verdict on a change, from the samples so far.

    With `trust_checks`, a declared check that now passes decides without waiting for Prometheus's next scrapes.
    """
    now, baselines = samples[-1], _relevant_baselines(baselines, samples)
    harmed = [key for key, base in baselines.items() if is_clear_harm(base, samples, clock)]
    if harmed and not _recent_stall(baselines, samples, CLEAR_SECONDS):
        return _regressed(baselines, now, harmed)
    stall = _recent_stall(baselines, samples, clock.hold)
    if clock.landed_at is None:
        judgement = Judgement(None, "the change has not landed")
    else:
        judgement = _Effects(baselines, samples, clock, clock.landed_at).judge(trust_checks)
    if stall and not (judgement.verdict and judgement.verdict.keeps):
        judgement = Judgement(None, f"everything stalled at once: {stall}")
    if judgement.verdict or now.at < clock.deadline:
        return judgement
    if not stall and (harmed := [reading.key for reading in worse_readings(baselines, now) if not reading.requests]):
        return _regressed(baselines, now, harmed)
    return Judgement(Verdict.INCONCLUSIVE, f"at the deadline, {judgement.reason}")


def settling_time(baselines: SignalBaselines) -> float:
    """Seconds after landing until the latest scrapes of every signal that matters lie wholly after it."""
    scraped = [base for base in baselines.values() if base.reading.kind is not SignalKind.CAPACITY and not base.slow]
    return max((base.reading.lag for base in scraped if _is_awaited(base)), default=0)


def worse_readings(baselines: SignalBaselines, sample: Sample) -> list[Reading]:
    """The readings of this one sample that look worse than their baselines."""

    def is_worse(base: SignalBaseline, reading: Reading) -> bool:
        before, after = base.trend.requests, reading.requests
        by_chance = before and after and reading.interval and evidence_of_change(before, after) < SIGNIFICANT
        return looks_worse(base, reading) and not by_chance

    return [r for key, r in sample.readings.items() if is_worse(baselines.get(key) or _baseline_for_new(r), r)]


def unreadable_signals(baselines: SignalBaselines, sample: Sample) -> list[str]:
    wanted = [key for key, base in baselines.items() if not base.reading.inferred]
    return [key for key in wanted if not is_readable(sample.readings.get(key))]


def symptoms_gone(baselines: SignalBaselines, sample: Sample) -> bool:
    """Whether this one sample shows no symptom. If a declared check was failing, only the checks count."""
    symptoms = [base for base in _relevant_baselines(baselines, [sample]).values() if base.is_symptom]
    checks = [base for base in symptoms if _is_declared_check(base)]
    return bool(symptoms) and all(looks_cured(sample.readings.get(base.reading.key)) for base in checks or symptoms)


class _Effects:
    """The effect of a landed change on every signal."""

    def __init__(
        self, baselines: SignalBaselines, samples: Sequence[Sample], clock: VerificationClock, landed_at: float
    ) -> None:
        self._baselines, self._samples, self._clock = baselines, samples, clock
        back_at = _pods_back_at(baselines, samples, landed_at)
        self._since = {
            key: landed_at if b.reading.kind is SignalKind.CAPACITY else back_at for key, b in baselines.items()
        }
        self._effects = {key: effect_on(base, samples, self._since[key], clock) for key, base in baselines.items()}

    def judge(self, trust_checks: bool) -> Judgement:
        baselines = self._baselines
        if worse := self._showing(SignalEffect.WORSE):
            return _regressed(baselines, self._samples[-1], worse)
        if missing := self._showing(SignalEffect.MISSING):
            return Judgement(None, f"there is no data for {', '.join(missing)}")
        if suspect := self._showing(SignalEffect.SUSPECT) or self._worse_already():
            return Judgement(None, f"{suspect[0]} may have got worse")
        waiting = [
            key for key in self._showing(SignalEffect.WAITING, SignalEffect.TOO_FEW) if _is_awaited(baselines[key])
        ]
        checked = trust_checks and any(_is_declared_check(baselines[key]) for key in self._showing(SignalEffect.GONE))
        ahead_of = tuple(key for key in waiting if checked and baselines[key].reading.interval)
        for key in (key for key in waiting if key not in ahead_of):
            if self._effects[key] is SignalEffect.TOO_FEW:
                return Judgement(None, f"there are too few requests to judge {self._counted(key)}")
            return Judgement(None, f"{key} has not seen the change for long enough")
        return replace(self._judge_gain(), ahead_of=ahead_of)

    def _judge_gain(self) -> Judgement:
        baselines, samples, hold = self._baselines, self._samples, self._clock.hold
        gone, better = self._showing(SignalEffect.GONE), self._showing(SignalEffect.BETTER)
        remain = any(
            baselines[key].is_symptom
            for key in self._showing(SignalEffect.SAME, SignalEffect.UNSURE, SignalEffect.BETTER)
        )
        if gone and not remain:
            return Judgement(
                Verdict.RECOVERED, f"the symptoms stayed gone for {max(hold, baselines[gone[0]].hold):.0f} s"
            )
        # An inferred check goes through the API server's proxy, a shorter path than real callers take.
        # It alone cannot show a gain while they still see symptoms.
        if gained := [key for key in (*gone, *better) if not baselines[key].reading.inferred]:
            return Judgement(Verdict.IMPROVED, f"{', '.join(gained)} got better, and symptoms remain")
        if unsure := self._showing(SignalEffect.QUIET, SignalEffect.UNSURE):
            return Judgement(
                None, f"there are too few requests to tell an improvement from chance in {self._counted(unsure[0])}"
            )
        if any(sample.arriving for sample in samples if sample.at >= samples[-1].at - settling_time(baselines) - hold):
            return Judgement(None, "the change may not have reached every pod")
        if any(base.is_symptom for base in baselines.values()):
            return Judgement(Verdict.UNCHANGED, "no symptom got better")
        if ended := [
            k for k, b in baselines.items() if b.reading.violated and looks_cured(samples[-1].readings.get(k))
        ]:
            return Judgement(
                Verdict.UNCHANGED,
                f"{ended[0]} is no longer a symptom, but that does not show that this change works, and no check or "
                "SLO can",
            )
        return Judgement(Verdict.UNCHANGED, "there was no symptom for this change to cure")

    def _worse_already(self) -> list[str]:
        """The signals that Pawl reads live, and that look worse before their hold is over.

        Without this, a change with no symptom to cure would be called `unchanged` before its harm had become clear.
        """
        latest = self._samples[-1].readings
        live = [key for key in self._showing(SignalEffect.WAITING) if not self._baselines[key].reading.interval]
        return [key for key in live if looks_worse(self._baselines[key], latest[key])]

    def _showing(self, *wanted: SignalEffect) -> list[str]:
        return [key for key, effect in self._effects.items() if effect in wanted]

    def _counted(self, key: str) -> str:
        base = self._baselines[key]
        after = requests_since(base, self._samples, self._since[key])
        return f"{key}: {after} since the change, and {base.trend.requests} before it"


def _relevant_baselines(baselines: SignalBaselines, samples: Sequence[Sample]) -> SignalBaselines:
    """The baselines to judge by.

    Signals that have appeared since are added. Inferred checks that never passed, or have no data, are left out.
    """

    def counts(key: str, base: SignalBaseline) -> bool:
        if not base.reading.inferred:
            return True
        passed = base.reading.value is not None and base.reading.value < 1
        passed = passed or any(looks_cured(sample.readings.get(key)) for sample in samples)
        return passed and is_readable(samples[-1].readings.get(key))

    new = {key: _baseline_for_new(reading) for key, reading in samples[-1].readings.items() if key not in baselines}
    return {key: base for key, base in baselines.items() if counts(key, base)} | new


def _baseline_for_new(reading: Reading) -> SignalBaseline:
    """The baseline for a signal that was absent before the change, such as an alert that was not firing."""
    return SignalBaseline.of(reading.model_copy(update={"value": reading.limit, "instant": None}), [], own=False)


def _is_awaited(base: SignalBaseline) -> bool:
    """Whether the verdict waits for this signal. A violation unrelated to the change need not settle."""
    return base.own or base.reading.kind is SignalKind.SLO or not base.reading.violated


def _is_declared_check(base: SignalBaseline) -> bool:
    return base.reading.kind is SignalKind.CHECK and not base.reading.inferred


def _pods_back_at(baselines: SignalBaselines, samples: Sequence[Sample], landed_at: float) -> float:
    """When the pods that were down became ready again.

    A caller in CrashLoopBackOff serves again only some time after the change has landed, and requests recover with it.
    """
    down = [key for key, base in baselines.items() if base.is_symptom and base.reading.kind is SignalKind.CAPACITY]
    back = [key for key in down if looks_cured(samples[-1].readings.get(key))]
    return max([landed_at, *(s.at for s in samples for key in back if key in s.readings and s.readings[key].violated)])


def _recent_stall(baselines: SignalBaselines, samples: Sequence[Sample], seconds: float) -> str:
    """A stall recent enough that the signals may still show it. Empty if there is none."""
    horizon = samples[-1].at - settling_time(baselines) - seconds
    return next((sample.stall for sample in reversed(samples) if sample.stall and sample.at >= horizon), "")


def _regressed(baselines: SignalBaselines, sample: Sample, keys: Collection[str]) -> Judgement:
    worst = max((sample.readings[key] for key in keys), key=lambda reading: reading.magnitude)
    others = f" (and {len(keys) - 1} more)" if len(keys) > 1 else ""
    what = "a symptom got worse" if baselines[worst.key].reading.violated else "new trouble"
    doubt = ", though the fault is so new that it may have grown by itself" if baselines[worst.key].behind else ""
    return Judgement(Verdict.REGRESSED, f"{what}: {worst.summary or worst.key}{others}{doubt}")
