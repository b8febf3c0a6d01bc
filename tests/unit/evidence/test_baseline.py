"""What counts as a gain is fixed before the write, so removing a thing never cures it."""

from dataclasses import replace

import pytest

from pawl.agents.detection import detect
from pawl.config import Slo, Timing
from pawl.domain.signals import Reading, SignalKind, Trend, Weights
from pawl.evidence.affected_signals import Reach
from pawl.evidence.baseline import baseline_for
from pawl.evidence.capacity import capacity_readings
from pawl.evidence.expectations import expectations
from pawl.evidence.metrics import Metrics, RequestRate
from pawl.evidence.scrapes import ScrapeIntervals
from pawl.evidence.signal_queries import RuleCatalog
from pawl.transaction.verifier import why_futile
from tests.support.objects import (
    NOW,
    applied,
    container,
    event,
    evidence,
    pod_spec,
    preview,
    ref,
    service,
    slo,
    stamp,
    step,
    view,
    workload,
)

INDEX = ref("Deployment", "index")


def scaling(found, replicas):
    return baseline_for(found, found.metrics, preview(step(found, "k8s.scale", INDEX, replicas=replicas)), Timing())


def curable(baseline):
    return {symptom.reading.key for symptom in baseline.symptoms}


def lost(baseline, *objects):
    return {reading.key for reading in capacity_readings(view(*objects), baseline.expected) if reading.violated}


def alert(name):
    return Reading(
        key=f"alert on {name}", kind=SignalKind.ALERT, alert="Slow", subject=ref("Deployment", name), value=1
    )


def test_scaling_a_broken_workload_to_zero_can_show_no_gain():
    baseline = scaling(evidence(workload("index", failing={"main": "CrashLoopBackOff"}), readings=[alert("index")]), 0)
    assert curable(baseline) == set()
    assert lost(baseline, workload("index", replicas=0)) == {"capacity of deployment/index"}


def test_pods_beyond_the_declared_count_may_go():
    swollen = workload("index", replicas=6)
    applied(swollen[0], {"spec": {"replicas": 2}})
    baseline = scaling(evidence(swollen, errors=0.5), 2)
    assert curable(baseline) == {"SLO loans-errors"}
    assert (lost(baseline, workload("index", replicas=2)), bool(lost(baseline, workload("index", replicas=1)))) == (
        set(),
        True,
    )


def test_a_callers_alert_can_show_a_gain_and_a_bystanders_cannot():
    desk = workload("desk", pod_spec(container(env={"URL": "http://index"})))
    objects = desk, workload("index"), service("index", (80, 80)), workload("covers")
    assert curable(scaling(evidence(*objects, readings=[alert("desk"), alert("covers")]), 3)) == {"alert on desk"}


def test_a_window_that_outlasts_the_deadline_is_watched_only_for_harm():
    baseline = scaling(evidence(workload("index"), readings=[slo(0.5, "SLO monthly", lag=86_400)]), 3)
    assert (baseline.baselines["SLO monthly"].slow, curable(baseline)) == (True, set())


def test_a_moment_without_traffic_does_not_switch_off_the_watch_on_it():
    found = evidence(workload("index"), errors=0.5)
    errors = Slo(name="loans-errors", namespace="library", query="rate(loans{code='500'}[1m])", max=0.01)
    signal = RuleCatalog([], lambda _: ScrapeIntervals(15, 15)).slo(errors)
    *past, now = (
        replace(found.metrics, signal_queries=[signal], traffic={"SLO loans-errors": RequestRate(rate, rate)})
        for rate in (0, 1, 4, 4)
    )
    assert scaling(replace(found, metrics=now, past=past), 2).traffic == {"SLO loans-errors": 4}


def measured(found, action, target, causes=(), **params):
    change = preview(step(found, action, target, **params), causes=causes)
    return baseline_for(found, found.metrics, change, Timing())


def test_a_neighbours_alert_is_no_symptom_even_if_it_is_the_only_one():
    found = evidence(workload("index"), workload("covers"), readings=[alert("covers")])
    assert curable(measured(found, "k8s.scale", INDEX, causes=[INDEX], replicas=3)) == set()


def test_only_the_target_and_its_callers_are_watched():
    desk = workload("desk", pod_spec(container(env={"URL": "http://index"})))
    baseline = scaling(evidence(desk, workload("index"), service("index", (80, 80)), workload("covers")), 3)
    assert {str(r.subject) for r in baseline.readings} == {"deployment/index", "service/index", "deployment/desk"}


def test_making_a_service_agree_with_its_pods_can_show_no_gain():
    moved = applied(service("index", (80, 7002)), service("index", (80, 7000)))
    found = evidence(workload("index", pod_spec(container(ports={7000: "web"}))), moved)
    assert expectations(found).ports == [ref("Service", "index")]
    assert curable(measured(found, "k8s.service_port_set", ref("Service", "index"), target_port=7000)) == set()


def test_a_service_whose_named_port_goes_has_lost_its_endpoints():
    before, after = (workload("index", pod_spec(container(ports={7000: name}))) for name in ("web", "http"))
    front = service("index", (80, "web"))
    assert lost(scaling(evidence(before, front, errors=0.5), 3), after, front) == {"endpoints of service/index"}
    assert expectations(evidence(after, front)).endpoints == [ref("Service", "index")]


@pytest.mark.parametrize(
    ("probe", "spec", "can_gain"),
    [
        ("readiness", None, False),
        ("readiness", {"tcpSocket": {"port": 80}}, False),
        ("readiness", {"httpGet": {"port": 8080}}, True),
        ("liveness", None, True),
    ],
)
def test_pods_that_turn_ready_under_a_weaker_readiness_probe_show_no_gain(probe, spec, can_gain):
    probes = {f"{kind}Probe": {"httpGet": {"port": 80}} for kind in ("readiness", "liveness")}
    found = evidence(workload("index", pod_spec(container(**probes)), failing={"main": "CrashLoopBackOff"}))
    assert bool(curable(measured(found, "k8s.probe_set", INDEX, probe=probe, spec=spec))) == can_gain


READY, ASKS = {"httpGet": {"path": "/ready", "port": 80}}, {"exec": {"command": ["pg_isready"]}}
ROOT = {"httpGet": {"path": "/", "port": 80}}
CHECKED = {"kind": SignalKind.CHECK, "subject": ref("Service", "index")}
NOT_FOUND, UNWELL = (f"HTTP probe failed with statuscode: {status}" for status in (404, 503))
REFUSED = 'Get "http://10.0.0.1:81/ready": dial tcp 10.0.0.1:81: connect: connection refused'
NO_COMMAND = 'exec: "check": executable file not found in $PATH'
TIMED_OUT = 'Get "http://10.0.0.1:80/ready": context deadline exceeded (Client.Timeout exceeded while awaiting headers)'


def running(line):
    return {"exec": {"command": line.split()}}


def probed(probe, old, new, said=(NOT_FOUND,), recorded=False, readings=()):
    """The symptoms that can show the gain of a new probe, in a pod with a sidecar that no Service leads to."""

    def with_probe(spec):
        sidecar = container(ports={9090: "metrics"}) | {"name": "exporter"}
        spec = pod_spec(container(**{f"{probe}Probe": spec}), sidecar)
        return workload("index", spec, failing={"main": "CrashLoopBackOff"})

    objects = with_probe(old)
    if recorded:
        applied(objects[0], with_probe(new)[0])
    failures = [event(objects[-1], "Unhealthy", f"Readiness probe failed: {each}") for each in said]
    for at, failure in enumerate(failures):
        failure["metadata"]["name"] += f"-{at}"
    found = evidence(objects, *failures, service("index", (80, 80)), readings=list(readings))
    return curable(measured(found, "k8s.probe_set", INDEX, container="main", probe=probe, spec=new))


@pytest.mark.parametrize(
    ("probe", "old", "new", "more"),
    [
        ("readiness", READY, READY | {"timeoutSeconds": 5}, {}),
        ("startup", READY, READY | {"failureThreshold": 30, "periodSeconds": 20}, {"said": [UNWELL]}),
        ("readiness", READY, ROOT, {}),
        ("readiness", ASKS, READY, {}),
        ("readiness", READY, READY | {"timeoutSeconds": 5}, {"said": [TIMED_OUT]}),
        ("readiness", READY, ROOT, {"said": [TIMED_OUT, NOT_FOUND]}),
        ("readiness", READY, ROOT, {"said": [TIMED_OUT], "recorded": True}),
        ("readiness", {"httpGet": {"path": "/ready", "port": 81}}, READY, {"said": [TIMED_OUT]}),
        ("readiness", ROOT, READY, {"said": [UNWELL], "recorded": True}),
        ("readiness", {"exec": {"command": ["pg_isredy"]}}, ASKS, {"recorded": True}),
        ("readiness", running("pg_isredy"), ASKS, {"said": []}),
        ("readiness", running("check --host db"), running("check --host localhost"), {"said": []}),
        ("readiness", running("check"), running("sh -c pg_isready -h 127.0.0.1"), {"said": [NO_COMMAND]}),
        ("readiness", {"tcpSocket": {"port": 81}}, running("pg_isready -U app -q"), {"said": []}),
        ("readiness", READY, running("redis-cli PING"), {"said": ["malformed HTTP response"]}),
        ("readiness", {"httpGet": {"path": "/ready", "port": 81}}, ROOT, {"said": [REFUSED]}),
        (
            "readiness",
            READY,
            {"httpGet": READY["httpGet"] | {"httpHeaders": [{"name": "A", "value": "b"}]}},
            {"said": []},
        ),
    ],
)
def test_a_corrected_probe_that_the_program_still_has_to_pass_can_show_a_gain(probe, old, new, more):
    assert "capacity of deployment/index" in probed(probe, old, new, **more)


@pytest.mark.parametrize(
    ("probe", "old", "new", "said"),
    [
        ("readiness", ASKS, {"exec": {"command": ["true"]}}, NOT_FOUND),
        ("startup", ASKS, {"exec": {"command": ["sh", "-c", "pg_isready; :"]}}, NOT_FOUND),
        ("liveness", ASKS, {"exec": {"command": ["true"]}}, NOT_FOUND),
        ("readiness", READY, {"httpGet": {"host": "192.0.2.1", "port": 80}}, NOT_FOUND),
        ("readiness", READY, {"httpGet": {"port": 9090}}, NOT_FOUND),
        ("readiness", READY, ROOT, UNWELL),
        ("readiness", READY, ROOT, TIMED_OUT),
        ("readiness", READY, ROOT, ""),
        ("readiness", READY, ROOT, REFUSED),
        ("readiness", ASKS, running("pg_isready -V localhost"), NO_COMMAND),
        ("readiness", ASKS, running("pg_isready -q -V"), NO_COMMAND),
        ("readiness", running("/opt/vendor/tools/bin/check"), running("/opt/vendor/tools/bin/true"), NO_COMMAND),
        ("readiness", ASKS, running("pg_isready -h another-server"), NO_COMMAND),
        ("readiness", running("sh -c pg_isready && test -f /synced"), ASKS, ""),
        ("readiness", running("test -f /tmp/ready"), running("test -f /etc/passwd"), ""),
        ("readiness", ASKS, ROOT, 'command timed out: "pg_isready" timed out after 1s'),
    ],
)
def test_a_probe_that_may_pass_whatever_the_program_does_needs_other_evidence(probe, old, new, said):
    mirror, declared = slo(1, "readiness of service/index", **CHECKED, inferred=True), slo(1, "check a", **CHECKED)
    readings = [mirror, declared, slo(0.5, counts_requests=True)]
    assert probed(probe, old, new, [said], readings=readings) == {"check a", "SLO loans-errors"}


@pytest.mark.parametrize("probe", ["readiness", "liveness"])
def test_a_probe_that_puts_up_with_more_failures_shows_no_gain(probe):
    assert not probed(probe, READY, READY | {"failureThreshold": 1000})


def test_editing_the_client_behind_an_slo_can_show_no_gain():
    client = workload("reader", pod_spec(container(env={"URL": "http://index"})))
    found = evidence(client, workload("index"), service("index", (80, 80)), readings=[slo(0.5, counts_requests=True)])
    found = replace(found, metrics=replace(found.metrics, meters={ref("Deployment", "reader")}))
    edits = [
        measured(found, "k8s.env_set", ref("Deployment", name), name="A", value="b") for name in ("reader", "index")
    ]
    assert list(map(curable, edits)) == [set(), {"SLO loans-errors"}]


@pytest.mark.parametrize(
    ("gaps", "hold", "fits"),
    [([], 0, True), ([60, 50], 120, True), ([1500], 0, True), ([1500, 40], 80, True), ([400, 390], 780, False)],
)
def test_the_hold_outlasts_the_gaps_between_bursts_or_the_plan_is_futile(gaps, hold, fits):
    found = evidence(workload("index"), errors=0.5)
    found = replace(found, metrics=replace(found.metrics, trends={"SLO loans-errors": Trend(gaps=gaps)}))
    baseline = scaling(found, 3)
    assert (baseline.symptoms[0].hold, why_futile(baseline, Timing()) is None) == (hold, fits)


@pytest.mark.parametrize("serving", [0, 4])
def test_pods_that_someone_else_scales_away_are_no_loss(serving):
    assert Reach(serving={str(INDEX): serving}).still_wanted(INDEX, 4, view(workload("index", replicas=1))) == 1


def test_scaling_away_the_pods_that_failed_is_no_gain_whoever_does_it():
    assert Reach(serving={str(INDEX): 2}).still_wanted(INDEX, 4, view(workload("index", replicas=2))) == 4


def run_of(seconds, ended_ago):
    return {"exitCode": 1, "startedAt": stamp(NOW - ended_ago - seconds), "finishedAt": stamp(NOW - ended_ago)}


def unready(*statuses, **fields):
    """A workload with one unready pod for each of these statuses of its container."""
    objects = workload("index", pod_spec(container(**fields)), replicas=len(statuses), failing={"main": ""})
    for pod, status in zip(objects[2:], statuses, strict=True):
        pod["status"]["containerStatuses"][0] |= status
    return objects


def after_a_crash(state, life=5, ago=100):
    return {"restartCount": 5, "state": state, "lastState": {"terminated": run_of(life, ago)}}


BACKING_OFF = {"waiting": {"reason": "CrashLoopBackOff"}}


@pytest.mark.parametrize(
    ("status", "lag"),
    [
        pytest.param(after_a_crash(BACKING_OFF), 105, id="in its back-off"),
        pytest.param(after_a_crash({"terminated": run_of(5, 100)}), 105, id="in a back-off that shows as its exit"),
        pytest.param(after_a_crash({"running": {"startedAt": stamp(NOW - 40)}}), 105, id="starting again"),
        pytest.param(after_a_crash({"running": {"startedAt": stamp(NOW - 90)}}), 30, id="past its time to start"),
        pytest.param({"state": {"running": {"startedAt": stamp(NOW - 900)}}}, 30, id="waiting for its next probe"),
    ],
)
def test_an_unready_pod_says_nothing_of_a_change_that_it_has_yet_to_try(status, lag):
    found = evidence(unready(status, readinessProbe={"periodSeconds": 30, "successThreshold": 1}))
    assert [reading.lag for reading in capacity_readings(found.view, expectations(found))] == [lag]


@pytest.mark.parametrize(("lives", "hold"), [([86_400, 5], 10), ([900], 1800)])
def test_the_long_run_before_a_crash_loop_is_not_its_rhythm(lives, hold):
    found = evidence(unready(*(after_a_crash(BACKING_OFF, life, ago=5) for life in lives)))
    assert [symptom.hold for symptom in scaling(found, 3).symptoms] == [hold]


def test_a_proposal_is_for_the_symptoms_that_are_surest_to_be_its_own():
    never_passed = Reading(
        key="readiness", kind=SignalKind.CHECK, subject=ref("Service", "index"), value=1, inferred=True
    )

    def proposed_for(*readings):
        return scaling(evidence(workload("index"), readings=readings), 3).proposed_for

    assert proposed_for(never_passed, slo(0.5), alert("index")) == ["alert on index"]
    assert proposed_for(never_passed, slo(0.5)) == ["SLO loans-errors"]
    assert proposed_for(never_passed) == ["readiness"]


def test_an_alert_on_the_target_that_could_show_no_gain_is_not_unrelated():
    slow = alert("index").model_copy(update={"lag": 3600})
    found = evidence(workload("index"), workload("covers"), readings=[slow, alert("covers")])
    assert scaling(found, 3).unrelated_alerts == {"alert on covers"}


@pytest.mark.parametrize(("was_warned", "harm"), [(True, set()), (False, {"capacity of deployment/desk"})])
def test_a_callers_pod_that_failed_its_probe_before_the_write_does_no_harm_by_staying_unready(was_warned, harm):
    specs = [pod_spec(container(env={"INDEX_URL": "http://index:80", "RELEASE": each})) for each in "12"]
    desk = workload("desk", *specs, replicas=1, old_pods=1, changed=NOW - 30)
    desk[-1]["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    warnings = [event(desk[-1], "Unhealthy", "Readiness probe failed") | {"type": "Warning"}] if was_warned else []
    objects = [desk, warnings, workload("index"), service("index", (80, 7700))]
    baseline = scaling(evidence(*objects), 3)
    later = replace(view(*objects), taken_at=NOW + 300)
    assert lost(baseline, *objects) == set()
    assert {reading.key for reading in capacity_readings(later, baseline.expected) if reading.violated} == harm


def test_the_score_of_a_port_that_only_a_check_can_judge_is_that_of_its_detection():
    moved = applied(service("index", (80, 7002)), service("index", (80, 7000)))
    found, front = evidence(workload("index", pod_spec(container(ports={7000: "web"}))), moved), ref("Service", "index")
    refused = Reading(key="connection", kind=SignalKind.CHECK, subject=front, value=1, inferred=True)
    change = preview(step(found, "k8s.service_port_set", front, target_port=7000))
    baseline = baseline_for(found, Metrics(readings={refused.key: refused}), change, Timing())
    assert baseline.severity(baseline.readings, Weights()) == detect(found, Weights()).severity == 1
    assert baseline.severity([refused.model_copy(update={"value": 0})], Weights()) == 0
