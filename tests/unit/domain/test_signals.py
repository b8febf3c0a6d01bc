"""What is read from a signal's last hour."""

import random
from dataclasses import replace

import pytest

from pawl.agents.detection import detect, needs_more_requests
from pawl.domain.signals import Trend, Weights
from pawl.domain.stats import SIGNIFICANT, RequestTotals, evidence_of_change
from tests.support.objects import evidence, workload

STEP = 30


def trend(*stretches, total=150):
    """Each stretch is a share of failures, and the number of scrapes for which it lasts."""
    scrapes = [
        RequestTotals(total=total, failed=share * total, allowed=0.01) for share, n in stretches for _ in range(n)
    ]
    return Trend.of_requests(scrapes, STEP)


def test_a_steady_fault_is_counted_from_its_onset():
    found = trend((0, 100), (0.1, 1), (0.4, 4))
    assert (found.requests.total, found.low, found.high, found.gaps, found.has_ended) == (600, 0.4, 0.4, [], False)


def test_an_outage_is_not_diluted_by_a_stray_failure_before_it():
    counts = [(0, 59), (1, 7), (0, 11), (0, 6), (3, 4), (6, 8)]
    found = Trend.of_requests(
        [RequestTotals(total=total, failed=failed, allowed=0.01) for failed, total in counts], STEP
    )
    assert (found.requests.failed, found.requests.total, found.gaps) == (9, 12, [])


def test_a_burst_that_is_over_has_ended():
    assert trend((0, 100), (0.9, 3), (0, 1)).has_ended


def test_the_last_failures_of_a_burst_are_not_a_fault_of_their_own():
    assert trend((1, 10), (0.2, 1), (0, 5), total=5).has_ended


def test_one_failure_in_thin_traffic_could_never_be_shown_cured():
    assert [trend((0.03, n), total=33).could_show_a_cure(600) for n in (1, 100)] == [False, True]


def test_one_bad_scrape_of_a_noisy_signal_is_no_fault():
    assert trend(*[(0.02, 1), (0, 3)] * 25, (0.02, 1)).has_ended


def test_bursts_leave_their_gaps():
    assert trend(*[(0, 4), (0.9, 2)] * 10).gaps[0] == 4.5 * STEP


def test_a_fault_that_has_outlasted_the_earlier_bursts_has_no_rhythm():
    assert trend((0.9, 1), (0, 4), (0.9, 1), (0, 4), (0.9, 10)).gaps == []


@pytest.mark.parametrize(("usual", "silent"), [(1, False), (150, True)])
def test_two_scrapes_without_a_request_are_silence_only_where_many_are_usual(usual, silent):
    scrapes = [*[RequestTotals(total=usual)] * 20, RequestTotals(), RequestTotals()]
    assert Trend.of_requests(scrapes, STEP).is_silent == silent


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_looking_after_every_request_does_not_find_a_gain_that_is_not_there(share):
    chance = random.Random(1)

    def is_fooled():
        before, failed = RequestTotals(total=200, failed=sum(chance.random() < share for _ in range(200))), 0
        for total in range(1, 200):
            failed += chance.random() < share
            after = RequestTotals(total=total, failed=failed)
            if after.share < before.share and evidence_of_change(before, after) >= SIGNIFICANT:
                return True
        return False

    assert sum(is_fooled() for _ in range(500)) <= 1


def test_a_clean_scrape_of_many_series_weighs_no_more_than_one_series_that_fails():
    clean, failing = RequestTotals(total=30, allowed=0.01), RequestTotals(total=30, failed=3, allowed=0.01)
    assert [RequestTotals.of_worst([one, *[clean] * 19]) for one in (clean, failing)] == [clean, failing]


@pytest.mark.parametrize(("failed", "seconds", "waits"), [(1, 300, True), (20, 300, False), (1, 60, False)])
def test_a_new_fault_is_left_to_fail_enough_requests_for_its_cure_to_show(failed, seconds, waits):
    found = evidence(workload("index"), errors=0.5)
    thin = Trend(requests=RequestTotals(total=40, failed=failed, allowed=0.01), rate=0.4)
    found = replace(found, metrics=replace(found.metrics, trends={"SLO loans-errors": thin}))
    assert needs_more_requests(found, detect(found, Weights()), seconds) == waits
