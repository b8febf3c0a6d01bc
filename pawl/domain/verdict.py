"""The rules that decide whether a change stays. They are pure: samples in, verdict out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from pawl.domain.effects import (
    CLEAR_SECONDS,
    Clock,
    Effect,
    Sample,
    effect_on,
    is_clear_harm,
    is_readable,
    looks_cured,
    looks_worse,
    requests_since,
)
from pawl.domain.ratios import SURE, evidence_of_change
from pawl.domain.signals import Baseline, Kind, Reading
from pawl.domain.states import Verdict

Baselines = Mapping[str, Baseline]


@dataclass(frozen=True)
class Judgement:
    """A verdict with its reason."""

    verdict: Verdict | None
    """None while it is too early. The reason then says what is being waited for."""
    reason: str
    ahead_of: tuple[str, ...] = ()
    """The signals that did not yet reflect the change when a check showed its gain."""


def judge(baselines: Baselines, samples: Sequence[Sample], clock: Clock, trust_checks: bool = True) -> Judgement:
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
    if not stall and (harmed := [reading.key for reading in harm(baselines, now) if not reading.requests]):
        return _regressed(baselines, now, harmed)
    return Judgement(Verdict.INCONCLUSIVE, f"at the deadline, {judgement.reason}")


def settling_time(baselines: Baselines) -> float:
    """Seconds after landing until the latest scrapes of every signal that matters lie wholly after it."""
    scraped = [base for base in baselines.values() if base.reading.kind is not Kind.CAPACITY and not base.slow]
    return max((base.reading.lag for base in scraped if _is_awaited(base)), default=0)


def harm(baselines: Baselines, sample: Sample) -> list[Reading]:
    """The readings of this one sample that look worse than their baselines."""

    def is_worse(base: Baseline, reading: Reading) -> bool:
        before, after = base.trend.requests, reading.requests
        by_chance = before and after and reading.interval and evidence_of_change(before, after) < SURE
        return looks_worse(base, reading) and not by_chance

    return [r for key, r in sample.readings.items() if is_worse(baselines.get(key) or _baseline_for_new(r), r)]


def unreadable(baselines: Baselines, sample: Sample) -> list[str]:
    wanted = [key for key, base in baselines.items() if not base.reading.inferred]
    return [key for key in wanted if not is_readable(sample.readings.get(key))]


def symptoms_gone(baselines: Baselines, sample: Sample) -> bool:
    """Whether this one sample shows no symptom. If a declared check was failing, only the checks count."""
    symptoms = [base for base in _relevant_baselines(baselines, [sample]).values() if base.is_symptom]
    checks = [base for base in symptoms if _is_declared_check(base)]
    return bool(symptoms) and all(looks_cured(sample.readings.get(base.reading.key)) for base in checks or symptoms)


class _Effects:
    """The effect of a landed change on every signal."""

    def __init__(self, baselines: Baselines, samples: Sequence[Sample], clock: Clock, landed_at: float) -> None:
        self._baselines, self._samples, self._clock = baselines, samples, clock
        back_at = _pods_back_at(baselines, samples, landed_at)
        self._since = {key: landed_at if b.reading.kind is Kind.CAPACITY else back_at for key, b in baselines.items()}
        self._effects = {key: effect_on(base, samples, self._since[key], clock) for key, base in baselines.items()}

    def judge(self, trust_checks: bool) -> Judgement:
        baselines = self._baselines
        if worse := self._showing(Effect.WORSE):
            return _regressed(baselines, self._samples[-1], worse)
        if missing := self._showing(Effect.MISSING):
            return Judgement(None, f"there is no data for {', '.join(missing)}")
        if suspect := self._showing(Effect.SUSPECT):
            return Judgement(None, f"{suspect[0]} may have got worse")
        waiting = [key for key in self._showing(Effect.WAITING, Effect.TOO_FEW) if _is_awaited(baselines[key])]
        checked = trust_checks and any(_is_declared_check(baselines[key]) for key in self._showing(Effect.GONE))
        ahead_of = tuple(key for key in waiting if checked and baselines[key].reading.interval)
        for key in (key for key in waiting if key not in ahead_of):
            if self._effects[key] is Effect.TOO_FEW:
                return Judgement(None, f"there are too few requests to judge {self._counted(key)}")
            return Judgement(None, f"{key} has not seen the change for long enough")
        return replace(self._judge_gain(), ahead_of=ahead_of)

    def _judge_gain(self) -> Judgement:
        baselines, samples, hold = self._baselines, self._samples, self._clock.hold
        gone, better = self._showing(Effect.GONE), self._showing(Effect.BETTER)
        remain = any(baselines[key].is_symptom for key in self._showing(Effect.SAME, Effect.UNSURE, Effect.BETTER))
        if gone and not remain:
            return Judgement(
                Verdict.RECOVERED, f"the symptoms stayed gone for {max(hold, baselines[gone[0]].hold):.0f} s"
            )
        # An inferred check goes through the API server's proxy, a shorter path than real callers take.
        # It alone cannot show a gain while they still see symptoms.
        if gained := [key for key in (*gone, *better) if not baselines[key].reading.inferred]:
            return Judgement(Verdict.IMPROVED, f"{', '.join(gained)} got better, and symptoms remain")
        if unsure := self._showing(Effect.QUIET, Effect.UNSURE):
            return Judgement(
                None, f"there are too few requests to tell a gain from chance in {self._counted(unsure[0])}"
            )
        if any(sample.arriving for sample in samples if sample.at >= samples[-1].at - settling_time(baselines) - hold):
            return Judgement(None, "the change may not have reached every pod")
        if any(base.is_symptom for base in baselines.values()):
            return Judgement(Verdict.UNCHANGED, "no symptom got better")
        return Judgement(Verdict.UNCHANGED, "there was no symptom for this change to cure")

    def _showing(self, *wanted: Effect) -> list[str]:
        return [key for key, effect in self._effects.items() if effect in wanted]

    def _counted(self, key: str) -> str:
        base = self._baselines[key]
        after = requests_since(base, self._samples, self._since[key])
        return f"{key}: {after} since the change, and {base.trend.requests} before it"


def _relevant_baselines(baselines: Baselines, samples: Sequence[Sample]) -> Baselines:
    """The baselines to judge by.

    Signals that have appeared since are added. Inferred checks that never passed, or have no data, are left out.
    """

    def counts(key: str, base: Baseline) -> bool:
        if not base.reading.inferred:
            return True
        passed = base.reading.value is not None and base.reading.value < 1
        passed = passed or any(looks_cured(sample.readings.get(key)) for sample in samples)
        return passed and is_readable(samples[-1].readings.get(key))

    new = {key: _baseline_for_new(reading) for key, reading in samples[-1].readings.items() if key not in baselines}
    return {key: base for key, base in baselines.items() if counts(key, base)} | new


def _baseline_for_new(reading: Reading) -> Baseline:
    """The baseline for a signal that was absent before the change, such as an alert that was not firing."""
    return Baseline.of(reading.model_copy(update={"value": reading.limit, "instant": None}), [], own=False)


def _is_awaited(base: Baseline) -> bool:
    """Whether the verdict waits for this signal. A violation unrelated to the change need not settle."""
    return base.own or base.reading.kind is Kind.SLO or not base.reading.violated


def _is_declared_check(base: Baseline) -> bool:
    return base.reading.kind is Kind.CHECK and not base.reading.inferred


def _pods_back_at(baselines: Baselines, samples: Sequence[Sample], landed_at: float) -> float:
    """When the pods that were down became ready again.

    A caller in CrashLoopBackOff serves again only some time after the change has landed, and requests recover with it.
    """
    down = [key for key, base in baselines.items() if base.is_symptom and base.reading.kind is Kind.CAPACITY]
    back = [key for key in down if looks_cured(samples[-1].readings.get(key))]
    return max([landed_at, *(s.at for s in samples for key in back if key in s.readings and s.readings[key].violated)])


def _recent_stall(baselines: Baselines, samples: Sequence[Sample], seconds: float) -> str:
    """A stall recent enough that the signals may still show it. Empty if there is none."""
    horizon = samples[-1].at - settling_time(baselines) - seconds
    return next((sample.stall for sample in reversed(samples) if sample.stall and sample.at >= horizon), "")


def _regressed(baselines: Baselines, sample: Sample, keys: Collection[str]) -> Judgement:
    worst = max((sample.readings[key] for key in keys), key=lambda reading: reading.magnitude)
    others = f" (and {len(keys) - 1} more)" if len(keys) > 1 else ""
    what = "a symptom got worse" if baselines[worst.key].reading.violated else "new trouble"
    doubt = ", though the fault is so new that it may have grown by itself" if baselines[worst.key].behind else ""
    return Judgement(Verdict.REGRESSED, f"{what}: {worst.summary or worst.key}{others}{doubt}")
