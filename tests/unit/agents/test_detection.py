"""What is a symptom among objects of any kind, and which look-alikes are not."""

import pytest

from pawl.agents.detection import detect
from pawl.domain.signals import Weights
from tests.support.cases import desk, index
from tests.support.kinds import claim, condition, cronjob, custom, ingress, job, pod, rollout, route, storage_class
from tests.support.objects import (
    LATELY,
    NOW,
    autoscaler,
    container,
    event,
    evidence,
    pod_spec,
    resource,
    service,
    stamp,
    workload,
)

SERVED = [*index({8080: "http"}), service("index", (80, 8080, "web"))]
TWO_DAYS_AGO = NOW - 2 * 86_400


def detected(*objects, **more):
    return detect(evidence(*objects, **more), Weights())


def new_caller(**env):
    objects = workload("desk", pod_spec(container(env=env)))
    objects[0]["metadata"]["creationTimestamp"] = stamp(LATELY)
    return objects


def by_hand(name, *ready):
    """A Service with no selector, and its EndpointSlice."""
    endpoints = [{"addresses": ["192.0.2.1"], "conditions": {"ready": each}} for each in ready]
    labels = {"labels": {"kubernetes.io/service-name": name}}
    spec = {"ports": [{"port": 80, "targetPort": 80}]}
    return [resource("Service", name, spec=spec), resource("EndpointSlice", name, labels, endpoints=endpoints)]


def scaled_down(name):
    objects = workload(name, replicas=0)
    return [*objects, event(objects[0], "ScalingReplicaSet", f"Scaled down replica set {name}-r1 from 2 to 0")]


def scaling(*conditions):
    return [*SERVED, autoscaler("index", 1, 3) | {"status": {"conditions": list(conditions)}}]


def operated(state):
    owner = custom("Cluster", "db", condition("Ready", True))
    return [owner, pod("db-1", state, owner)]


FAULTS = {
    "a failed Job": (job("import", "Failed"), "health of job/import"),
    "a CronJob whose latest run failed": (cronjob("sweep", "Complete", "Failed"), "health of cronjob/sweep"),
    "a failed Job beside other work that passed": (
        [*job("import", "Failed"), *job("export", "Complete", NOW - 100)],
        "health of job/import",
    ),
    "a bare pod that crashes": ([pod("tool", "crashing")], "health of pod/tool"),
    "a bare pod that is Pending": ([pod("tool", "unschedulable")], "health of pod/tool"),
    "a bare pod that the scheduler has just refused": (
        [pod("tool", "unschedulable", created=NOW - 2)],
        "health of pod/tool",
    ),
    "a Certificate that waits for a missing Issuer": (
        [
            custom(
                "Certificate",
                "tls",
                condition("Ready", False, "Issuing"),
                api="cert-manager.io/v1",
                spec={"issuerRef": {"name": "ca"}},
            )
        ],
        "health of certificate.cert-manager.io/tls",
    ),
    "a Rollout whose pods crash": (rollout("shelf", "crashing", "crashing"), "health of rollout.argoproj.io/shelf"),
    "an aborted Rollout": (rollout("shelf", "serving", phase="Degraded"), "health of rollout.argoproj.io/shelf"),
    "an operator's pod that crashes": (operated("crashing"), "health of cluster.example.test/db"),
    "Ready=False": ([custom("Topic", "loans", condition("Ready", False))], "health of topic.example.test/loans"),
    "Degraded=True": ([custom("Topic", "loans", condition("Degraded", True))], "health of topic.example.test/loans"),
    "on its way for hours": (
        [custom("Topic", "loans", condition("Ready", False, "Creating", at=NOW - 7200))],
        "health of topic.example.test/loans",
    ),
    "a failed workflow": (
        [custom("Workflow", "etl-1", phase="Failed", finishedAt=stamp(NOW - 60))],
        "health of workflow.example.test/etl-1",
    ),
    "an Ingress to a missing Service": ([*SERVED, ingress("front", "indx")], "health of ingress/front"),
    "an Ingress to a missing port": ([*SERVED, ingress("front", "index", 8080)], "health of ingress/front"),
    "an Ingress to a Service with no pods": (
        [service("index", (80, 80)), ingress("front", "index")],
        "endpoints of service/index",
    ),
    "an Ingress to a workload that was just stopped": (
        [*scaled_down("index"), service("index", (80, 80)), ingress("front", "index")],
        "capacity of deployment/index",
    ),
    "a route to a missing Service": (
        [route("front", {"name": "index"})],
        "health of httproute.gateway.networking.k8s.io/front",
    ),
    "a route that its Gateway refuses": (
        [
            *SERVED,
            route("front", {"name": "index"}, conditions=[condition("Accepted", False, "NotAllowedByListeners")]),
        ],
        "health of httproute.gateway.networking.k8s.io/front",
    ),
    "a claim of a missing class": ([claim("books", "fast")], "health of persistentvolumeclaim/books"),
    "an autoscaler of nothing": ([autoscaler("index", 1, 3)], "health of horizontalpodautoscaler/index"),
    "a Service beside the workload that it misses": (
        [*index({8080: "http"}), service("index", (80, 8080), app="indx")],
        "endpoints of service/index",
    ),
    "a setting that names no Service": (new_caller(INDEX_URL="http://indx:80"), "addresses of deployment/desk"),
}

LOOK_ALIKES = {
    "a completed Job": job("import", "Complete"),
    "a failed Job whose successor passed": [*job("import-1", "Failed"), *job("import-2", "Complete", NOW - 100)],
    "a Job that failed days ago": job("import", "Failed", TWO_DAYS_AGO),
    "a CronJob whose latest run passed": cronjob("sweep", "Failed", "Complete"),
    "a suspended CronJob": cronjob("sweep", "Failed", suspend=True),
    "a CronJob that has yet to run": cronjob("sweep"),
    "a runbook's Job, whose transaction answers for it": [
        each | {"metadata": each["metadata"] | {"labels": {"pawl/runbook": "unlock"}}}
        for each in job("unlock", "Failed")
    ],
    "a completed pod": [pod("tool", "Succeeded")],
    "a parked workload": [*workload("index", replicas=0), service("index", (80, 80)), ingress("front", "index")],
    "a parked Rollout": [*rollout("shelf"), service("shelf", (80, 8080)), ingress("front", "shelf")],
    "a paused Rollout": rollout("shelf", "serving", phase="Paused"),
    "an operator's pod that serves": operated("serving"),
    "conditions that are good when false": [
        custom("Topic", "loans", *(condition(each, False) for each in ("Degraded", "Stalled", "Paused", "Active")))
    ],
    "a resource on its way": [custom("Topic", "loans", condition("Ready", False, "Creating"))],
    "a suspended resource": [custom("Topic", "loans", condition("Ready", False), spec={"suspend": True})],
    "a resource with no status": [custom("Monitor", "loans")],
    "a resource with an odd shape": [
        custom("Topic", "loans", spec={"template": 3, "replicas": "x"})
        | {"status": {"conditions": {"a": 1}, "phase": []}}
    ],
    "a workflow that failed days ago": [custom("Workflow", "etl-1", phase="Failed", finishedAt=stamp(TWO_DAYS_AGO))],
    "a failed workflow whose successor passed": [
        custom("Workflow", "etl-1", phase="Failed", finishedAt=stamp(NOW - 600)),
        custom("Workflow", "etl-2", phase="Succeeded", finishedAt=stamp(NOW - 60)),
    ],
    "an Ingress by a port's name": [*SERVED, ingress("front", "index", "web")],
    "an Ingress to a load balancer's action": [ingress("front", "redirect", "use-annotation")],
    "a route's back end with no weight": [*SERVED, route("front", {"name": "index"}, {"name": "next", "weight": 0})],
    "a route into a namespace that was not read": [route("front", {"name": "index", "namespace": "annex"})],
    "a claim that waits for its first pod": [claim("books", "local"), storage_class("local", "WaitForFirstConsumer")],
    "an autoscaler at its maximum": scaling(condition("ScalingLimited", True, "TooManyReplicas")),
    "an autoscaler with no metrics API": scaling(
        condition(
            "ScalingActive", False, "FailedGetResourceMetric", "unable to fetch metrics from resource metrics API"
        )
    ),
    "a Service that is left over": [*index({8080: "http"}), service("old", (5432, 5432))],
    "an ExternalName Service": [
        resource("Service", "index", spec={"type": "ExternalName", "externalName": "index.example.com"}),
        ingress("front", "index"),
        *new_caller(INDEX_URL="http://index:8443"),
    ],
    "a Service with no selector": [*by_hand("index", True), ingress("front", "index"), *desk()],
    "a headless Service, called at any port": [
        *index({8080: None}),
        service("index", (80, 8080), address="None"),
        *new_caller(INDEX_URL="http://index:9000", PEER_HOST="index-0.index"),
    ],
    "hosts outside the cluster": new_caller(
        A_URL="https://api.example.com", B_URL="http://example.com", C_HOST="localhost", D_HOST="10.1.2.3"
    ),
    "names that are not called": new_caller(NO_PROXY="http://intranet", HOSTNAME="desk-a", LOGS="s3://archive"),
    "an address that has led nowhere for weeks": desk("http://tracing:4317"),
    "an optional ConfigMap": workload(
        "desk", pod_spec(container(envFrom=[{"configMapRef": {"name": "x", "optional": True}}]))
    ),
}


@pytest.mark.parametrize("case", FAULTS)
def test_a_fault_of_any_kind_is_one_symptom(case):
    objects, key = FAULTS[case]
    found = detected(objects)
    assert (found.outcome, [symptom.key for symptom in found.symptoms]) == ("unhealthy", [key])


@pytest.mark.parametrize("case", LOOK_ALIKES)
def test_a_look_alike_is_healthy(case):
    found = detected(LOOK_ALIKES[case])
    assert (found.outcome, found.symptoms) == ("healthy", [])


def test_a_service_with_no_selector_is_judged_by_its_slices():
    refused = {"desk": "GET http://index/books: connection refused"}
    assert detected(desk(), by_hand("index", False, True), logs=refused).symptoms == []
    assert [s.key for s in detected(desk(), by_hand("index", False), logs=refused).symptoms] == [
        "endpoints of service/index"
    ]


def test_a_refusal_by_the_scheduler_may_pass_only_while_it_is_new():
    assert [detected(pod("tool", "unschedulable", created=NOW - age)).passing for age in (2, 600)] == [True, False]


def test_an_old_address_counts_once_a_log_names_it():
    found = detected(desk("http://indx:80"), logs={"desk": "lookup indx: no such host"})
    assert [symptom.key for symptom in found.symptoms] == ["addresses of deployment/desk"]


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        (new_caller(TRACES_URL="http://tracing:4317"), "service/tracing"),
        (LOOK_ALIKES["a Job that failed days ago"], "job/import ended over a day ago"),
        (LOOK_ALIKES["an autoscaler with no metrics API"], "ScalingActive=False"),
    ],
)
def test_what_is_let_be_is_still_told(objects, said):
    found = detected(objects, errors=0)
    assert found.outcome == "healthy"
    assert [note for note in found.notes if said in note]
