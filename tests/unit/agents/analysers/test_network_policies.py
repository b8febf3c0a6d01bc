"""Calls that get no answer, beside policies that do or do not bar them."""

from dataclasses import replace

import pytest

from tests.support.cases import assert_named_without_a_repair, causes_in, desk, index, repair
from tests.support.objects import (
    LATELY,
    LONG_AGO,
    NOW,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    workload,
    written,
)

TIMEOUT = "GET http://index:80/books: timed out"
GUARD = ref("NetworkPolicy", "guard")


def pods(**labels):
    return {"podSelector": {"matchLabels": labels}}


def ports(port, protocol="TCP", **more):
    return {"ports": [{"protocol": protocol, "port": port, **more}]}


def in_namespace(**labels):
    return {"from": [{"namespaceSelector": {"matchLabels": labels}}]}


def policy(app, direction, *rules, name="guard", created=LATELY):
    spec = {**pods(app=app), "policyTypes": [direction], direction.lower(): list(rules)}
    return resource("NetworkPolicy", name, created=created, spec=spec)


def calls(*policies, line=TIMEOUT, caller=None, target="api"):
    objects = caller or desk(), index({7700: "api"}), service("index", (80, target)), *policies
    return replace(evidence(*objects, errors=0.9, logs={"desk": line}), traffic_growth=2.4)


def blames_a_policy(found):
    return any(cause.kind == "NetworkPolicy" and cause.confidence >= 0.4 for cause in causes_in(found))


@pytest.mark.parametrize(
    "barrier",
    [
        policy("index", "Ingress"),
        policy("index", "Ingress", {"from": [pods(app="mailer")]}),
        policy("index", "Ingress", {"from": [pods(app="desk")], **ports(80)}),
        policy("index", "Ingress", ports(7700, "UDP")),
        policy("index", "Ingress", in_namespace(**{"kubernetes.io/metadata.name": "other"})),
        policy("desk", "Egress", ports(53, "UDP")),
    ],
    ids=["all", "other pods", "the Service's port", "another protocol", "another namespace", "egress"],
)
def test_a_policy_that_bars_the_call_is_named_and_the_server_is_not_scaled(barrier):
    assert_named_without_a_repair(calls(barrier), GUARD)


@pytest.mark.parametrize(
    "policies",
    [
        [policy("mailer", "Ingress")],
        [policy("index", "Egress")],
        [policy("index", "Ingress", {})],
        [policy("index", "Ingress", {"from": [pods(app="desk")], **ports(7700)})],
        [policy("index", "Ingress", ports("api"))],
        [policy("index", "Ingress", ports(7000, endPort=8000))],
        [policy("index", "Ingress", {"from": [{"ipBlock": {"cidr": "10.0.0.0/8"}}]})],
        [policy("index", "Ingress", in_namespace(team="books"))],
        [policy("index", "Ingress"), policy("index", "Ingress", {"from": [pods()]}, name="door")],
        [policy("index", "Ingress", created=LONG_AGO)],
        [policy("index", "Ingress", {"from": [pods(**{"statefulset.kubernetes.io/pod-name": "desk-0"})]})],
    ],
    ids=["elsewhere", "outward", "open", "number", "name", "range", "addresses", "unread", "two", "old", "one pod"],
)
def test_one_that_may_admit_the_call_or_stood_while_all_was_well_hides_no_other_cause(policies):
    assert repair(calls(*policies)) == [("k8s.scale", "index", {"replicas": 5})]


def test_a_server_that_answers_is_not_barred():
    assert not blames_a_policy(calls(policy("index", "Ingress"), line="GET http://index/books returned 500"))


def test_a_wrong_target_port_explains_the_silence_by_itself():
    assert not blames_a_policy(calls(policy("index", "Ingress", ports(7700)), target=7701))


def test_nor_is_one_that_the_failure_does_not_name():
    assert not blames_a_policy(calls(policy("index", "Ingress"), line="POST https://pay.example.test: timed out"))


def test_a_headless_service_is_called_on_whichever_port_is_dialled():
    found = calls(policy("index", "Ingress", ports(9300)), caller=desk("http://index:9300"))
    found.view.find("Service", "index")["spec"]["clusterIP"] = "None"
    assert not blames_a_policy(found)


def test_a_later_edit_does_not_clear_the_policy():
    assert blames_a_policy(calls(written(policy("index", "Ingress"), "kubectl-edit", NOW - 5, ("spec", "ingress"))))


@pytest.mark.parametrize(
    ("rule", "barred"), [(ports(7700), True), ({"to": [pods(app="index")]}, True), (ports(53, "UDP"), False)]
)
def test_an_egress_policy_that_forgot_dns(rule, barred):
    line = "dial tcp: lookup index on 10.96.0.10:53: i/o timeout"
    found = calls(policy("desk", "Egress", rule), line=line)
    assert (blames_a_policy(found), repair(found) is None) == (barred, barred)


def relabelled(before, now):
    spec = pod_spec(container(env={"INDEX_URL": "http://index:80"}))
    caller = workload("desk", spec, spec, changed=LATELY)
    for holder, labels in ((caller[1], before), (caller[0], now), (caller[2], now)):
        holder["spec"]["template"]["metadata"]["labels"] |= labels
    return caller


@pytest.mark.parametrize("before", [{}, {"state": "well"}])
def test_a_quarantine_is_not_lifted(before):
    guard = policy("desk", "Egress", created=LONG_AGO)
    guard["spec"] |= pods(state="quarantined")
    assert_named_without_a_repair(calls(guard, caller=relabelled(before, {"state": "quarantined"})), GUARD)


def test_a_label_that_a_rollout_dropped_is_put_back():
    caller = relabelled({"reads": "index"}, {})
    guard = policy("index", "Ingress", {"from": [pods(reads="index")]}, created=LONG_AGO)
    assert repair(calls(guard, caller=caller)) == [
        ("k8s.template_restore", "desk", {"source": "desk-r1", "fields": ["spec.template.metadata.labels.reads"]})
    ]
