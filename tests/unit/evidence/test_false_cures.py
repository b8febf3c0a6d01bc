"""A symptom also ends when the work that failed is given up. That is never a gain, whatever kind of object did it."""

from copy import deepcopy

import pytest

from pawl.config import Timing
from pawl.domain.objects import Ref
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.baseline import baseline_for
from pawl.evidence.capacity import capacity_readings
from pawl.evidence.expectations import expectations
from tests.support.kinds import condition, cronjob, custom, ingress, job, pod, route
from tests.support.objects import (
    NOW,
    configmap,
    container,
    evidence,
    pod_spec,
    preview,
    resource,
    service,
    stamp,
    step,
    view,
    workload,
)

SERVED = [*workload("index", pod_spec(container(ports={80: "web"}))), service("index", (80, 80))]


def curable(objects, path, value, action="k8s.patch", **more):
    """The symptoms that could show a gain from setting one field of the first object."""
    found = evidence(objects, **more)
    change = preview(step(found, action, Ref.of(objects[0]), edits=[{"path": path, "value": value}]))
    return {symptom.reading.key for symptom in baseline_for(found, found.metrics, change, Timing()).symptoms}


def still_failing(before, after):
    return {r.key for r in capacity_readings(view(after), expectations(evidence(before))) if r.violated}


def test_a_route_that_is_removed_is_not_cured():
    unresolved = [condition("ResolvedRefs", False, "BackendNotFound")]
    objects = [route("front", {"name": "index"}, {"name": "gone"}, conditions=unresolved), *SERVED]
    assert curable(objects, "spec.rules[0].backendRefs[1].name", "index")
    assert not curable(objects, "spec.rules[0].backendRefs[1]", None)


def test_errors_that_end_with_their_path_are_no_gain():
    front = ingress("front", "index")
    paths = front["spec"]["rules"][0]["http"]["paths"]
    paths.append(deepcopy(paths[0]) | {"path": "/loans"})
    failing = "spec.rules[0].http.paths[1]"
    assert curable([front, *SERVED], f"{failing}.backend.service.port.number", 81, errors=0.5)
    assert not curable([front, *SERVED], failing, None, errors=0.5)
    before = ingress("front", "index")
    assert curable([front, *SERVED], failing, None, errors=0.5, known_good=[before])


def test_a_port_without_endpoints_is_not_cured_by_its_removal():
    objects = [service("index", (80, "web"), (81, "gone")), *SERVED[:-1]]
    log = {"logs": {"index": "connection refused: index:81"}, "errors": 0.5}
    assert curable(objects, "spec.ports[1].targetPort", "web", **log)
    assert not curable(objects, "spec.ports[1]", None, **log)


@pytest.mark.parametrize(
    ("field", "value"), [("completions", 0), ("successPolicy", {"rules": [{"succeededCount": 1}]})]
)
def test_a_run_that_has_less_to_do_shows_no_gain(field, value):
    assert curable(job("import", "Failed"), "spec.backoffLimit", 9, "k8s.job_rerun")
    assert not curable(job("import", "Failed"), f"spec.{field}", value, "k8s.job_rerun")
    assert not curable(cronjob("sweep", "Failed"), f"spec.jobTemplate.spec.{field}", value)


@pytest.mark.parametrize("field", ["suspend", "paused"])
def test_an_alert_that_ends_because_its_subject_rests_is_no_gain(field):
    widget = custom("Widget", "it", spec={"size": "small"})
    alert = Reading(key="alert", kind=SignalKind.ALERT, alert="Failing", subject=Ref.of(widget), value=1)
    assert curable([widget], "spec.size", "large", readings=[alert]) == {"alert"}
    assert not curable([widget], f"spec.{field}", True, readings=[alert])


def test_a_resource_whose_failing_pods_are_gone_is_not_cured():
    store = custom("Store", "it", spec={"instances": 1})
    before = [store, pod("it-0", "crashing", store)]
    assert still_failing(before, [store]) == {"health of store.example.test/it"}
    assert not still_failing(before, [store, pod("it-1", "serving", store)])


def test_a_cronjob_whose_failed_run_is_pruned_is_not_cured():
    before = cronjob("sweep", "Failed")
    before[0]["status"] = {"lastScheduleTime": stamp(NOW - 900)}
    forgetful = deepcopy(before[0])
    forgetful["spec"]["jobTemplate"]["spec"]["ttlSecondsAfterFinished"] = 0
    assert still_failing(before, [forgetful]) == {"health of cronjob/sweep"}
    forgetful["status"]["lastSuccessfulTime"] = stamp(NOW - 10)
    assert not still_failing(before, [deepcopy(forgetful)])


@pytest.mark.parametrize(
    ("target", "recorded", "is_a_gain"),
    [(7000, None, True), ("web", None, True), (9090, None, False), (9090, 9090, True)],
)
def test_endpoints_on_a_port_that_nothing_vouches_for_are_no_gain(target, recorded, is_a_gain):
    objects = [service("index", (80, "nowhere")), *workload("index", pod_spec(container(ports={7000: "web"})))]
    known_good = [service("index", (80, recorded))] if recorded else None
    assert bool(curable(objects, "spec.ports[0].targetPort", target, known_good=known_good)) == is_a_gain


def test_an_address_that_is_only_declared_ready_is_no_gain():
    outside = service("index", (80, 80))
    del outside["spec"]["selector"]
    endpoints = [{"addresses": ["192.0.2.1"], "conditions": {"ready": False}}]
    labels = {"labels": {"kubernetes.io/service-name": "index"}}
    objects = [resource("EndpointSlice", "index", labels, endpoints=endpoints), outside]
    objects += workload("desk", pod_spec(container(env={"URL": "http://index"})))
    log = {"desk": "dial tcp index:80: connection refused"}
    assert expectations(evidence(objects, logs=log)).endpoints == [Ref.of(outside)]
    assert not curable(objects, "endpoints[0].conditions.ready", True, logs=log)


def test_a_weaker_probe_shows_no_gain_wherever_a_resource_keeps_it():
    spec = pod_spec(container(readinessProbe={"httpGet": {"port": 80}}))
    store = custom("Store", "it", spec={"groups": [{"pod": spec}]})
    objects, main = [store, pod("it-0", "crashing", store, spec)], "spec.groups[0].pod.containers[0]"
    assert curable(objects, f"{main}.workingDir", "/srv")
    assert not curable(objects, f"{main}.readinessProbe", None)


@pytest.mark.parametrize(("replicas", "can_gain"), [(0, False), (2, True)])
def test_a_resource_that_leaves_its_count_out_is_not_cured_by_scaling_it_away(replicas, can_gain):
    store = custom("Store", "it", spec={"size": "small"})
    assert bool(curable([store, pod("it-0", "crashing", store)], "spec.replicas", replicas)) == can_gain


def test_what_the_next_pod_lacks_is_not_cured_by_doing_without_it():
    reader = workload("web", pod_spec(container(envFrom=[{"configMapRef": {"name": "rate"}}])))
    objects, source = [*reader, configmap("rates", {"SOURCE": "bank"})], "spec.template.spec.containers[0].envFrom[0]"
    assert curable(objects, f"{source}.configMapRef.name", "rates")
    assert not curable(objects, source, None)
    assert not curable(objects, f"{source}.configMapRef.optional", True)
