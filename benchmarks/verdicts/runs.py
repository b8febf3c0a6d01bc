"""Plays one change against simulated traffic, through the code that takes a baseline and gives a verdict."""

import math
import random
from dataclasses import dataclass

from benchmarks.verdicts.traffic import HOUR, KEY, Scenario, Traffic
from pawl.config import Timing
from pawl.domain.objects import Ref
from pawl.domain.plans import ActionCall, DryRun, Plan, Step
from pawl.domain.signals import Trend
from pawl.domain.states import Verdict
from pawl.domain.verdict import Sample, VerificationClock, judge
from pawl.evidence.baseline import baseline_for
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.metrics import Metrics, RequestRate
from pawl.transaction.verifier import why_futile

POLL = 5
"""Seconds between samples. Pawl samples every second, which shows nothing new between two scrapes."""
IDEAL = 2.88 + 2.05
"""The standard deviations at which one look, at the deadline, errs once in 500 one way and once in 50 the other."""
TIMING = Timing()
_CALL = ActionCall(action="k8s.service_port_set", target=Ref(kind="Service", namespace="app", name="web"))
_CHANGE = DryRun(plan=Plan(calls=[_CALL], summary=""), steps=[Step(call=_CALL, writes=[])])


@dataclass(frozen=True)
class Run:
    scenario: Scenario
    verdict: Verdict | None
    """None if Pawl would not make the change, since it could not be measured."""
    seconds: float
    """Seconds from the change's landing to its verdict."""

    @property
    def is_kept(self) -> bool:
        return bool(self.verdict and self.verdict.keeps)

    @property
    def traffic_can_decide(self) -> bool:
        """Whether an ideal test, which knows when the fault began and ended, could decide.

        It is independent of Pawl's.
        """
        scenario = self.scenario
        seen = min(HOUR, scenario.age - scenario.scrape / 2)
        before = sum(scenario.share_failing(-seen * part / 100) for part in range(1, 101)) / 100
        left = TIMING.deadline - scenario.landing - 2 * scenario.scrape
        effect = 2 * (math.asin(math.sqrt(before)) - math.asin(math.sqrt(scenario.background)))
        return effect / math.sqrt((1 / seen + 1 / left) / scenario.rate) >= IDEAL


def play(chance: random.Random, cures: bool, count: int, scrape: float | None = None) -> tuple[list[Run], list[Run]]:
    """Simulates changes until `count` were made.

    Returns those, and the ones that Pawl declined on the way. Only a draw whose SLO is violated counts, which favours
    bad luck as real life does.
    """
    made, declined = list[Run](), list[Run]()
    while len(made) < count:
        if run := _play_one(Scenario.drawn(chance, cures, scrape), chance):
            (made if run.verdict else declined).append(run)
    return made, declined


def _play_one(scenario: Scenario, chance: random.Random) -> Run | None:
    traffic = Traffic(scenario, chance, TIMING.deadline + POLL)
    if not (now := traffic.reading(0)).violated:
        return None
    trend = Trend.of_requests(traffic.last_hour(), scenario.scrape)
    metrics = Metrics({KEY: now}, {KEY: RequestRate(scenario.rate, scenario.rate)}, trends={KEY: trend})
    baseline = baseline_for(Evidence(ClusterState("app", {}), metrics), metrics, _CHANGE, TIMING)
    if not baseline.symptoms:
        return None  # Pawl would look again.
    if why_futile(baseline, TIMING):
        return Run(scenario, None, 0)
    samples, at = [], 0.0
    while True:
        samples.append(Sample(at, {KEY: traffic.reading(at)}, stall="a starved node" * scenario.is_stalled(at)))
        clock = VerificationClock(0, scenario.landing if at >= scenario.landing else None, TIMING.hold, TIMING.deadline)
        if verdict := judge(baseline.baselines, samples, clock).verdict:
            return Run(scenario, verdict, at - scenario.landing)
        at += POLL
