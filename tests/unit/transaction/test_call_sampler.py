"""Verdicts from logs alone. The logs are generated, and served by a stand-in for the API server."""

from dataclasses import replace
from random import Random

import pytest

from pawl.config import Timing
from pawl.domain.states import Verdict
from pawl.domain.verdict import Sample, VerificationClock, judge
from pawl.evidence.baseline import baseline_for
from pawl.evidence.call_baseline import read_call_baseline
from pawl.evidence.log_signals import with_logs
from pawl.evidence.metrics import Metrics
from pawl.transaction.call_sampler import CallSampler
from tests.support.logs import StandInLogs, repeated
from tests.support.objects import NOW, container, evidence, pod_spec, preview, ref, service, step, workload

INDEX = ref("Deployment", "index")
TIMING = Timing(deadline=90)
BEFORE, AFTER, ALWAYS = range(-60, 0), range(100), range(-60, 100)
REFUSED = "ERROR dial tcp 10.96.0.9:80: connect: connection refused"


def request(status, path="/loans/{}"):
    return f'10.0.0.1 "GET {path} HTTP/1.1" {status} 5'


def baseline_of(kube, variable="UNUSED"):
    caller = workload("index", pod_spec(container(env={"URL": "http://catalogue"})), replicas=1)
    callee = workload("catalogue", pod_spec(container(readinessProbe={"httpGet": {"path": "/"}})), replicas=1)
    found = with_logs(kube, evidence(caller, callee, service("catalogue", (80, 80))))
    change = preview(step(found, "k8s.env_set", INDEX, name=variable, value="1"))
    calls = read_call_baseline(kube, found, change, NOW, TIMING.deadline / 2)
    return found.view, baseline_for(found, Metrics().including(calls.metrics), change, TIMING).with_callers(calls)


def verdict_on(*streams, callee=(), loses_its_pod=False):
    """The verdict on a change that lands at the time 0."""
    kube = StandInLogs({"index": repeated(*streams), "catalogue": repeated(*callee)}, NOW - 0.001)
    view, baseline = baseline_of(kube)
    baselines = {caller.key: baseline.baselines[caller.key] for caller in baseline.callers}
    if loses_its_pod:
        view = replace(view, objects={key: obj for key, obj in view.objects.items() if key.kind != "Pod"})
    sampler = CallSampler(kube, [(caller, baselines[caller.key].reading) for caller in baseline.callers], kube.now)
    samples, clock = [], VerificationClock(0, 0, TIMING.hold, TIMING.deadline)
    while not (samples and (verdict := judge(baselines, samples, clock).verdict)):
        kube.now = NOW + len(samples) + 0.5
        readings = sampler.measure(replace(view, taken_at=kube.now))
        samples.append(Sample(kube.now - NOW, {reading.key: reading for reading in readings}))
    return verdict


def test_requests_that_are_served_again_are_a_recovery():
    assert verdict_on((request(500), BEFORE), (request(200), AFTER)) is Verdict.RECOVERED


def test_a_caller_that_logs_work_in_place_of_failures_has_recovered():
    assert verdict_on((REFUSED, BEFORE), ("alive", ALWAYS), ("lent book {}", AFTER)) is Verdict.RECOVERED


def test_a_quiet_caller_has_recovered_if_its_calls_arrive():
    assert verdict_on((REFUSED, BEFORE), callee=[(request(200), AFTER)]) is Verdict.RECOVERED


def test_probes_and_pawl_s_own_checks_are_not_calls_that_arrive():
    assert verdict_on((REFUSED, BEFORE), callee=[(request(200, "/"), AFTER)]) is Verdict.INCONCLUSIVE


@pytest.mark.parametrize("failure", [request(500), REFUSED])
def test_failures_that_go_on_are_unchanged(failure):
    assert verdict_on((failure, ALWAYS), (request(200, "/"), ALWAYS)) is Verdict.UNCHANGED
    assert verdict_on((failure, ALWAYS), ("alive", ALWAYS)) is Verdict.UNCHANGED


@pytest.mark.parametrize(
    "streams",
    [
        [(REFUSED, BEFORE)],
        [(REFUSED, BEFORE), ("alive", ALWAYS)],
        [(request(500), BEFORE), (request(200, "/"), ALWAYS)],
        [(request(500), BEFORE), (request(404), AFTER), (request(200, "/"), ALWAYS)],
    ],
    ids=["silence", "only a heartbeat goes on", "the failing path hangs", "the failing path is gone"],
)
def test_the_end_of_failures_is_no_gain_without_work_in_their_place(streams):
    assert verdict_on(*streams, callee=[(request(200), ALWAYS)]) is Verdict.INCONCLUSIVE


def test_the_end_of_failures_is_no_gain_once_the_caller_is_gone():
    assert verdict_on((REFUSED, BEFORE), callee=[(request(200), AFTER)], loses_its_pod=True) is Verdict.INCONCLUSIVE


def test_a_change_to_what_is_logged_can_show_no_gain():
    kube = StandInLogs({"index": repeated((request(500), BEFORE))})
    assert [len(baseline_of(kube, name)[1].symptoms) for name in ("UNUSED", "LOG_LEVEL")] == [1, 0]


@pytest.mark.parametrize(("bad", "good"), [(request(500), request(200)), (REFUSED, "lent book {}")])
def test_a_pause_between_bursts_is_no_cure(bad, good):
    bursts = [at for at in range(-300, 100) if at % 45 >= 30]
    assert not verdict_on((bad, bursts), (good, sorted({*range(-300, 100)} - {*bursts}))).keeps


@pytest.mark.parametrize("usual", [[], [(request(200), BEFORE)]], ids=["a quiet caller", "a server"])
def test_new_failing_calls_are_harm(usual):
    assert verdict_on(*usual, (REFUSED, AFTER)) is Verdict.REGRESSED


def test_an_error_as_rare_as_before_is_no_harm():
    assert verdict_on((request(200), ALWAYS), (request(500), ALWAYS[::25])) is Verdict.UNCHANGED


def random_verdict(seed, is_cured):
    """Requests arrive at random. Half of the programs keep an access log, and the others log each result."""
    random = Random(seed)
    rate, share, at, failed, worked = random.uniform(1, 4), random.uniform(0.4, 1), -60, [], []
    while (at := at + random.expovariate(rate)) < 100:
        (failed if random.random() < share and not (is_cured and at > 0) else worked).append(at)
    bad, good = (request(500), request(200)) if seed % 2 else (REFUSED, "lent book {}")
    return verdict_on((bad, failed), (good, worked))


def test_among_random_requests_no_useless_change_is_kept():
    assert [seed for seed in range(10) if random_verdict(seed, is_cured=False).keeps] == []


def test_among_random_requests_a_cure_is_kept():
    assert [seed for seed in range(10) if not random_verdict(seed, is_cured=True).keeps] == []
