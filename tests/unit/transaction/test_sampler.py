"""What counts as harm after an undo, and when a change has landed. The API server is a stand-in."""

from types import SimpleNamespace

import pytest

from pawl.config import Timing
from pawl.domain.verdict import Sample, worse_readings
from pawl.evidence.baseline import baseline_for
from pawl.evidence.metrics import Metrics
from pawl.transaction.sampler import LandingTracker, Sampler
from tests.support.kinds import cronjob, job
from tests.support.objects import NOW, container, evidence, pod_spec, preview, ref, step, workload
from tests.support.stand_in_cluster import StandInCluster


def rolling_out(waiting, old_pods=2):
    specs = pod_spec(), pod_spec(container(env={"MODE": "new"}))
    return workload("index", *specs, failing={"main": waiting}, old_pods=old_pods, changed=NOW - 5)


@pytest.mark.parametrize(("undone", "old_pods", "is_harm"), [(True, 2, False), (True, 1, True), (False, 2, True)])
def test_a_rollout_that_an_undo_resumes_may_fail_but_may_lose_no_serving_pod(undone, old_pods, is_harm):
    found = evidence(rolling_out("ContainerCreating"))
    change = preview(step(found, "k8s.rollout_undo", ref("Deployment", "index")))
    baseline = baseline_for(found, Metrics(), change, Timing())
    kube = StandInCluster()
    kube.objects = evidence(rolling_out("CrashLoopBackOff", old_pods)).view.objects
    collector = SimpleNamespace(kube=kube, telemetry=None, check=lambda *_: Metrics())

    readings = Sampler(collector, found.view.namespace, baseline, {}, undone).measure().readings
    assert "capacity of deployment/index" in readings
    assert bool(worse_readings(baseline.baselines, Sample(0, readings))) == is_harm


@pytest.mark.parametrize("has_failed", [True, False])
def test_a_rerun_that_has_failed_is_not_waited_for(has_failed):
    report = cronjob("report", "Failed")
    found = evidence(report)
    change = preview(step(found, "k8s.job_rerun", ref("CronJob", "report")))
    rerun = job(change.writes[0].target.name, "Failed", NOW, report[0]) if has_failed else []
    kube = StandInCluster()
    kube.objects = evidence(report, rerun).view.objects
    collector = SimpleNamespace(kube=kube, telemetry=None, check=lambda *_: Metrics())
    sampler = Sampler(collector, found.view.namespace, baseline_for(found, Metrics(), change, Timing()), {})

    landing = LandingTracker(sampler, change.steps, lambda _: False)
    assert (landing.sample().arriving, landing.landed_at is None) == (not has_failed, not has_failed)
