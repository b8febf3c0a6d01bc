"""What counts as a gain is fixed before the write, so removing a thing never cures it."""

from dataclasses import replace

from pawl.config import Timing
from pawl.domain.signals import Kind, Reading
from pawl.sensing.capacity import capacity_readings
from pawl.sensing.telemetry import Rate
from pawl.sensing.yardstick import yardstick_for
from tests.support.objects import (
    applied,
    container,
    evidence,
    pod_spec,
    preview,
    ref,
    service,
    slo,
    step,
    view,
    workload,
)

INDEX = ref("Deployment", "index")


def scaling(found, replicas):
    return yardstick_for(found, found.metrics, preview(step(found, "k8s.scale", INDEX, replicas=replicas)), Timing())


def curable(yardstick):
    return {symptom.reading.key for symptom in yardstick.symptoms}


def lost(yardstick, *objects):
    return {reading.key for reading in capacity_readings(view(*objects), yardstick.expected) if reading.violated}


def alert(name):
    return Reading(key=f"alert on {name}", kind=Kind.ALERT, alert="Slow", subject=ref("Deployment", name), value=1)


def test_scaling_a_broken_workload_to_zero_can_show_no_gain():
    yardstick = scaling(evidence(workload("index", failing={"main": "CrashLoopBackOff"}), readings=[alert("index")]), 0)
    assert curable(yardstick) == set()
    assert lost(yardstick, workload("index", replicas=0)) == {"capacity of deployment/index"}


def test_pods_beyond_the_declared_count_may_go():
    swollen = workload("index", replicas=6)
    applied(swollen[0], {"spec": {"replicas": 2}})
    yardstick = scaling(evidence(swollen, errors=0.5), 2)
    assert curable(yardstick) == {"SLO loans-errors"}
    assert (lost(yardstick, workload("index", replicas=2)), bool(lost(yardstick, workload("index", replicas=1)))) == (
        set(),
        True,
    )


def test_a_callers_alert_can_show_a_gain_and_a_bystanders_cannot():
    desk = workload("desk", pod_spec(container(env={"URL": "http://index"})))
    objects = desk, workload("index"), service("index", (80, 80)), workload("covers")
    assert curable(scaling(evidence(*objects, readings=[alert("desk"), alert("covers")]), 3)) == {"alert on desk"}


def test_a_window_that_outlasts_the_deadline_is_watched_only_for_harm():
    yardstick = scaling(evidence(workload("index"), readings=[slo(0.5, "SLO monthly", lag=86_400)]), 3)
    assert (yardstick.baselines["SLO monthly"].slow, curable(yardstick)) == (True, set())


def test_a_moment_without_traffic_does_not_switch_off_the_watch_on_it():
    found = evidence(workload("index"), errors=0.5)
    *past, now = (replace(found.metrics, traffic={"SLO loans-errors": Rate(rate, rate)}) for rate in (0, 1, 4, 4))
    assert scaling(replace(found, metrics=now, past=past), 2).traffic == {"SLO loans-errors": 4}
