"""The rules that decide whether a change stays. They are pure: samples in, verdict out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pawl.domain.signals import Baseline, Kind, Reading
from pawl.domain.states import Verdict

MARGIN = 0.25
"""A gain or a harm is a move of this share of the violation, beyond the range the signal had by itself."""
CLEAR_MARGIN = 1.0
"""Before the change has settled, a signal that was already violated has to double."""
CLEAR_SECONDS = 3.0


@dataclass(frozen=True)
class Sample:
    at: float
    readings: Mapping[str, Reading]
    rolling: bool = False
    """Pods are being replaced."""
    dipping: bool = False
    """A rollout that is still within its time has fewer pods ready than it wants."""


@dataclass(frozen=True)
class Clock:
    landed_at: float | None
    hold: float
    deadline: float


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str


Baselines = Mapping[str, Baseline]


def judge(baselines: Baselines, samples: Sequence[Sample], clock: Clock) -> Judgement | None:
    """The verdict, or None while it is too early to give one."""
    now = samples[-1]
    if harmed := _clear_harm(baselines, samples):
        return Judgement(Verdict.REGRESSED, _worsened(baselines, harmed))
    judgement = None if clock.landed_at is None else _judge_landed(baselines, samples, clock.landed_at, clock.hold)
    if judgement or now.at < clock.deadline:
        return judgement
    if harmed := harm(baselines, now):
        return Judgement(Verdict.REGRESSED, _worsened(baselines, harmed))
    if missing := unreadable(baselines, now):
        return Judgement(Verdict.INCONCLUSIVE, f"no data for {', '.join(missing)} until the deadline")
    return Judgement(Verdict.INCONCLUSIVE, "the change had not settled by the deadline")


def settling_time(baselines: Baselines, sample: Sample) -> float:
    """Seconds after landing until no query looks back to before it."""
    readings = [*(baseline.reading for baseline in baselines.values()), *sample.readings.values()]
    unrelated = {key for key, baseline in baselines.items() if baseline.reading.violated and not baseline.own}
    return max((reading.lookback for reading in readings if reading.key not in unrelated), default=0)


def harm(baselines: Baselines, sample: Sample) -> list[Reading]:
    return [r for r in sample.readings.values() if _beyond(baselines.get(r.key), r, r.value, MARGIN)]


def unreadable(baselines: Baselines, sample: Sample) -> list[str]:
    keys = dict.fromkeys([*baselines, *sample.readings])
    return [key for key in keys if key not in sample.readings or sample.readings[key].value is None]


def symptoms_gone(baselines: Baselines, sample: Sample) -> bool:
    own = [sample.readings.get(key) for key, baseline in baselines.items() if baseline.own]
    had_symptoms = any(baseline.own and baseline.reading.violated for baseline in baselines.values())
    return had_symptoms and all(r is not None and r.value is not None and not r.violated for r in own)


def _judge_landed(baselines: Baselines, samples: Sequence[Sample], landed_at: float, hold: float) -> Judgement | None:
    settled_at = landed_at + settling_time(baselines, samples[-1])
    window = _last(samples, hold)
    if window is None or window[0].at < landed_at or window[-1].at < settled_at:
        return None
    harmed = [harm(baselines, sample) for sample in window]
    whole = not any(unreadable(baselines, sample) for sample in window)
    # A clean window cannot be an echo of the past, so a recovery need not lie wholly after the look-back.
    if whole and not any(harmed) and all(symptoms_gone(baselines, sample) for sample in window):
        return Judgement(Verdict.RECOVERED, f"the symptoms stayed gone for {hold:g} s")
    if window[0].at < settled_at:
        return None
    if sum(map(bool, harmed)) * 2 > len(window):
        return Judgement(Verdict.REGRESSED, _worsened(baselines, next(filter(None, reversed(harmed)))))
    if not whole or any(harmed):
        return None
    return _judge_gain(baselines, window, patient=window[0].at < settled_at + hold)


def _judge_gain(baselines: Baselines, window: Sequence[Sample], patient: bool) -> Judgement | None:
    if patient and symptoms_gone(baselines, window[-1]):
        return None
    gained = [key for key, base in baselines.items() if all(_gains(base, s.readings[key]) for s in window)]
    if gained:
        return Judgement(Verdict.IMPROVED, f"{', '.join(gained)} got better, and symptoms remain")
    if any(base.own and base.reading.violated for base in baselines.values()):
        return Judgement(Verdict.UNCHANGED, "no symptom got better")
    return Judgement(Verdict.UNCHANGED, "there was no symptom for this change to cure")


def _gains(base: Baseline, reading: Reading) -> bool:
    if not (base.own and base.reading.violated) or reading.value is None:
        return False
    return reading.value <= base.reading.limit + (1 - MARGIN) * (base.low - base.reading.limit)


def _beyond(base: Baseline | None, reading: Reading, value: float | None, margin: float) -> bool:
    if value is None or value <= reading.limit:
        return False
    if base is None:
        return True
    if base.reading.value is None:
        return False
    if reading.kind is Kind.CAPACITY:
        return value > base.high
    return value > base.high + margin * max(0, base.high - reading.limit)


def _clear_harm(baselines: Baselines, samples: Sequence[Sample]) -> list[Reading]:
    """Harm that is going on right now, and that neither a rollout nor the fault's own growth explains."""
    return [r for r in samples[-1].readings.values() if _is_clear(baselines.get(r.key), r, samples)]


def _is_clear(base: Baseline | None, latest: Reading, samples: Sequence[Sample]) -> bool:
    def beyond(sample: Sample) -> bool:
        r = sample.readings.get(latest.key)
        return r is not None and all(_beyond(base, r, value, CLEAR_MARGIN) for value in (r.value, r.instant))

    def lately(condition: Callable[[Sample], bool], seconds: float) -> bool:
        return any(condition(sample) for sample in samples if sample.at >= samples[-1].at - seconds)

    # Replacing a pod may drop a few requests, which then stay in view for one `lag`.
    after_rollout = lately(lambda sample: sample.rolling, latest.lag + CLEAR_SECONDS)
    needed = max(CLEAR_SECONDS, latest.lag + 1) if after_rollout else CLEAR_SECONDS
    window = _last(samples, needed)
    return window is not None and all(map(beyond, window)) and not lately(lambda sample: sample.dipping, needed)


def _last(samples: Sequence[Sample], seconds: float) -> Sequence[Sample] | None:
    """The fewest trailing samples, at least three, that span `seconds`."""
    for start in range(len(samples) - 3, -1, -1):
        if samples[-1].at - samples[start].at >= seconds:
            return samples[start:]
    return None


def _worsened(baselines: Baselines, harmed: list[Reading]) -> str:
    worst = max(harmed, key=lambda reading: reading.magnitude)
    others = f" (and {len(harmed) - 1} more)" if len(harmed) > 1 else ""
    known = worst.key in baselines and baselines[worst.key].reading.violated
    return f"{'a symptom got worse' if known else 'new trouble'}: {worst.summary or worst.key}{others}"
