"""The rules that keep or undo a change, played second by second as verification plays them."""

from dataclasses import dataclass

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pawl.domain.signals import Reading, SignalBaseline, SignalKind, Weights, is_fading, severity
from pawl.domain.states import EntryState, state_after_undo
from pawl.domain.verdict import Sample, VerificationClock, judge

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
LIMIT, HOLD, DEADLINE = 0.01, 4, 40


@dataclass(frozen=True)
class Signal:
    before: float
    values: list
    """One for each second. The last lasts for ever."""
    own: bool = True
    lookback: float = 0
    kind: SignalKind = SignalKind.SLO

    def at(self, second):
        return self.values[min(second, len(self.values) - 1)]

    def reading(self, key, value):
        return Reading(
            key=key, kind=self.kind, value=value, instant=value, limit=LIMIT, lookback=self.lookback, lag=self.lookback
        )


def play(*signals, landed_at=0, rolling_until=0):
    """The verdict and its second."""
    named = {f"signal {index}": signal for index, signal in enumerate(signals)}
    baselines = {key: SignalBaseline.of(s.reading(key, s.before), [], s.own) for key, s in named.items()}
    samples = []
    for second in range(DEADLINE + 1):
        readings = {key: signal.reading(key, signal.at(second)) for key, signal in named.items()}
        samples.append(Sample(second, readings, rolling=second < rolling_until, dipping=second < rolling_until))
        landed = landed_at if landed_at is not None and second >= landed_at else None
        if verdict := judge(baselines, samples, VerificationClock(0, landed, HOLD, DEADLINE)).verdict:
            return verdict, second
    pytest.fail("no verdict by the deadline")


levels = st.sampled_from([0, 0.005, 0.02, 0.1, 0.5, 0.9]) | st.floats(0, 1)
stretches = st.lists(st.tuples(st.none() | levels | levels, st.integers(1, 12)), min_size=1, max_size=4)
timelines = stretches.map(lambda runs: [value for value, seconds in runs for _ in range(seconds)])
lookbacks, landings = st.integers(0, 10), st.integers(0, 10)
signals = st.builds(
    Signal,
    levels,
    timelines,
    st.booleans(),
    lookbacks,
    st.sampled_from([SignalKind.SLO, SignalKind.ALERT, SignalKind.CAPACITY]),
)
cures = st.builds(Signal, st.floats(0.1, 1), st.sampled_from([[0], [0.02]]), lookback=lookbacks)
anything = st.lists(signals | cures, max_size=3)


@seeded
@given(cures, anything, st.none() | st.integers(0, 50))
@example(Signal(0.5, [0], lookback=10), [], 3)
def test_a_kept_change_has_landed_outlasted_the_look_back_and_was_fully_measured(cure, others, landed_at):
    everything = [cure, *others]
    verdict, second = play(*everything, landed_at=landed_at)
    waited = landed_at is not None and second >= landed_at + max(HOLD, *(s.lookback for s in everything if s.own))
    measured = all(s.at(moment) is not None for s in everything for moment in range(max(0, second - HOLD), second + 1))
    assert not verdict.keeps or (waited and measured)


@seeded
@given(cures, anything, st.floats(0, 0.3) | st.floats(0.5, 0.7), st.booleans(), landings)
@example(Signal(0.5, [0]), [], 0.6, False, 0)
def test_harm_is_never_kept_whatever_else_improves(cure, others, before, own, landed_at):
    assert play(cure, Signal(before, [0.9], own), *others, landed_at=landed_at)[0] == "regressed"


@pytest.mark.parametrize("cured_to", [0, 0.02])
def test_harm_that_comes_and_goes_is_never_kept(cured_to):
    assert not play(Signal(0.5, [cured_to]), Signal(0, [0, 0, 0.9] * 14, own=False))[0].keeps


@seeded
@given(cures, anything, levels, st.booleans())
def test_missing_data_never_commits(cure, others, before, own):
    assert play(cure, Signal(before, [None], own), *others)[0] in ("inconclusive", "regressed")


@seeded
@given(st.lists(signals, min_size=1, max_size=3), landings)
def test_no_gain_never_commits(drawn, landed_at):
    no_better = [
        Signal(s.before, [(v and max(v, s.before)) or s.before for v in s.values]) if s.own else s for s in drawn
    ]
    assert not play(*no_better, landed_at=landed_at)[0].keeps


@seeded
@given(cures | st.builds(Signal, levels, timelines), st.floats(0.02, 1), st.integers(0, 600), landings)
def test_an_unrelated_alert_changes_no_verdict(own, level, lookback, landed_at):
    unrelated = Signal(level, [level], own=False, lookback=lookback, kind=SignalKind.ALERT)
    assert play(own, unrelated, landed_at=landed_at) == play(own, landed_at=landed_at)


@seeded
@given(st.integers(0, 15), landings)
def test_a_right_fix_outlasts_its_own_look_back(lookback, landed_at):
    draining = [0.5] * landed_at + [0.5 * (1 - second / lookback) for second in range(lookback)] + [0]
    assert play(Signal(0.5, draining, lookback=lookback), landed_at=landed_at)[0] == "recovered"


@pytest.mark.parametrize(
    ("before", "values", "verdict"),
    [
        (0.02, [0.9], "regressed"),
        (0.5, [0.9], "regressed"),
        (0.5, [0.02], "improved"),
        (0.5, [0], "recovered"),
        (0.5, [0.5], "unchanged"),
        (0.5, [0.48, 0.52] * 20, "unchanged"),
        (0.5, [0, 0, 0.5] * 14, "unchanged"),
        (0, [0], "unchanged"),
        (0.5, [None], "inconclusive"),
        (0.5, [None] * 10 + [0], "recovered"),
    ],
)
def test_examples(before, values, verdict):
    assert play(Signal(before, values))[0] == verdict


def test_an_unrelated_alert_that_ends_is_no_recovery():
    assert play(Signal(0.5, [0.5]), Signal(1, [0], own=False, kind=SignalKind.ALERT))[0] == "unchanged"


def test_a_change_that_never_lands_is_inconclusive():
    assert play(Signal(0.5, [0]), landed_at=None) == ("inconclusive", DEADLINE)


def test_clear_harm_does_not_wait_for_the_landing():
    verdict, second = play(Signal(0, [0.9], lookback=30), landed_at=None)
    assert (verdict, second <= 10) == ("regressed", True)


def test_the_dip_of_a_rollout_is_not_harm():
    dip = Signal(0, [0.5] * 8 + [0], kind=SignalKind.CAPACITY)
    assert play(Signal(0.5, [0]), dip, landed_at=8, rolling_until=8)[0] == "recovered"


def errors(value):
    return Signal(0, []).reading("errors", value)


def test_a_baseline_tells_noise_from_a_window_that_is_filling():
    noisy = SignalBaseline.of(errors(0.5), [errors(0.6), errors(0.3)], own=True)
    filling = SignalBaseline.of(errors(0.5), [errors(0), errors(0.1), errors(0.3)], own=True)
    assert [(noisy.low, noisy.high), (filling.low, filling.high)] == [(0.3, 0.6), (0.5, 0.5)]


@pytest.mark.parametrize(("instant", "fading"), [(0, True), (0.3, False)])
def test_a_falling_symptom_fades_only_if_its_latest_scrapes_are_clean(instant, fading):
    *past, now = (errors(value).model_copy(update={"instant": instant}) for value in (0.5, 0.4, 0.3))
    assert is_fading(now, past) == fading


@seeded
@given(st.sampled_from(SignalKind), st.floats(0, 1e6), st.lists(st.floats(-1e18, 1e18), min_size=2, max_size=2))
def test_severity_is_bounded_and_monotonic(kind, limit, values):
    low, high = (severity([Reading(key="k", kind=kind, value=v, limit=limit)], Weights()) for v in sorted(values))
    assert 0 <= low <= high <= 2


def test_severity_tells_a_slight_violation_from_an_outage():
    none, slight, half, outage = (severity([errors(value)], Weights()) for value in (0.01, 0.02, 0.5, 0.9))
    assert 0 == none < slight < half < outage


@seeded
@given(st.lists(st.sampled_from(EntryState)))
def test_a_transaction_is_undo_failed_exactly_when_a_write_is(entries):
    assert (state_after_undo(entries) == "undo_failed") == ("undo_failed" in entries)


@pytest.mark.parametrize(("after", "verdict"), [(1, "regressed"), (0.25, "unchanged")])
def test_a_change_that_can_cure_nothing_is_still_blamed_for_making_a_violation_worse(after, verdict):
    assert play(Signal(0.25, [after], own=False, kind=SignalKind.CAPACITY))[0] == verdict


def test_a_symptom_that_ends_by_definition_is_named_and_is_no_gain():
    signal, key = Signal(1, [0], own=False, kind=SignalKind.CAPACITY), "health of ingress/web"
    baselines = {key: SignalBaseline.of(signal.reading(key, 1), [], own=False)}
    samples = [Sample(second, {key: signal.reading(key, 0)}) for second in range(3 * HOLD)]
    judgement = judge(baselines, samples, VerificationClock(0, 0, HOLD, DEADLINE))
    assert (judgement.verdict, judgement.reason.startswith(f"{key} is no longer a symptom")) == ("unchanged", True)
