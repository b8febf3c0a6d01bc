"""Trouble that lies in a node, and specs that look wrong because a person or a controller meant them so."""

from copy import deepcopy
from dataclasses import replace

import pytest

from pawl.evidence.networking import mismatched_ports
from tests.support.cases import (
    FAILING,
    REFUSED,
    RESTART,
    assert_named_without_a_repair,
    causes_in,
    desk,
    index,
    pod_of,
    repair,
    repairs,
    unready,
)
from tests.support.objects import (
    IMAGE,
    LATELY,
    LONG_AGO,
    NOW,
    applied,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    stamp,
    view,
    workload,
    written,
)

NODE = ref("Node", "n1")


def node(kind="Ready", status="True"):
    return resource("Node", "n1", spec={}, status={"conditions": [{"type": kind, "status": status}]})


def timing_out(name, on="n1", at=NOW - 10):
    """It has an eager probe and a small CPU limit, either of which could be blamed."""
    probe = {"httpGet": {"path": "/ok", "port": 80}, "periodSeconds": 2}
    spec = pod_spec(container(livenessProbe=probe, resources={"limits": {"cpu": "50m"}}), nodeName=on)
    says = {"Unhealthy": "Liveness probe failed: context deadline exceeded", "Killing": "failed liveness probe"}
    objects = unready(spec, name=name, says=says, changed=LONG_AGO)
    for event in (obj for obj in objects if obj["kind"] == "Event"):
        event["metadata"]["name"] += name
        event["lastTimestamp"] = stamp(at)
    return objects


class TestNodes:
    @pytest.mark.parametrize("condition", [("MemoryPressure", "True"), ("PIDPressure", "True"), ("Ready", "Unknown")])
    def test_a_nodes_condition_is_named_and_its_pods_are_not_blamed(self, condition):
        assert_named_without_a_repair(evidence(timing_out("index"), node(*condition)), NODE)

    def test_a_starved_node_shows_in_the_probes_of_many_workloads(self):
        assert_named_without_a_repair(evidence(*map(timing_out, ("index", "desk", "mailer")), node()), NODE)

    @pytest.mark.parametrize("third", [{"on": "n2"}, {"at": NOW - 900}], ids=["elsewhere", "long ago"])
    def test_timeouts_that_do_not_coincide_say_nothing_of_a_node(self, third):
        found = evidence(timing_out("index"), timing_out("desk"), timing_out("mailer", **third), node())
        assert NODE not in [cause.ref for cause in causes_in(found)]

    def test_a_bad_rollout_on_an_ailing_node_is_still_taken_back(self):
        history = (pod_spec(container(image=image), nodeName="n1") for image in (IMAGE, "images.test/app:2"))
        broken = workload("index", *history, changed=LATELY, old_pods=1, failing={"main": "CrashLoopBackOff"})
        found = evidence(broken, node("DiskPressure"))
        assert repair(found) == [("k8s.image_set", "index", {"container": "main", "image": IMAGE})]


class TestAPortThatIsNotDeclared:
    """The pods listen on 7002 and declare 7000, and the Service was patched to suit."""

    @staticmethod
    def patched(at):
        front = applied(service("index", (80, 7002)), service("index", (80, 7000)))
        return [*desk(), *index({7000: None}), written(front, "kubectl-patch", at, ("spec", "ports"))]

    def test_calls_get_an_answer(self):
        assert repairs(evidence(self.patched(LONG_AGO + 60), errors=0.5, logs=FAILING)) == [RESTART]

    def test_the_patch_came_after_the_onset_and_the_refusals_have_yet_to_fade(self):
        assert repairs(evidence(self.patched(NOW - 5), errors=0.5, logs=REFUSED)) == []

    def test_but_refusals_that_go_on_show_that_it_is_no_fix(self):
        found = replace(evidence(self.patched(NOW - 70), errors=0.5, logs=REFUSED), onset=NOW - 200)
        assert repair(found)[0][2]["target_port"] == 7000

    def test_it_was_so_while_all_was_well(self):
        objects = self.patched(LATELY)
        assert repairs(evidence(objects, errors=0.5, logs=REFUSED, known_good=objects)) == [RESTART]

    def test_but_a_patch_with_which_the_failures_began_goes_back(self):
        assert repair(evidence(self.patched(LATELY), errors=0.5))[0][2]["target_port"] == 7000


@pytest.mark.parametrize("where", ["injected", "in the template", "an exporter"])
def test_a_service_is_never_pointed_at_a_sidecars_port(where):
    sidecar = {
        "injected": container("mesh", ports={15090: None}),
        "in the template": container("istio-proxy", ports={15090: None}),
        "an exporter": container("exporter", ports={9113: "metrics"}),
    }[where]
    behind = workload("index", pod_spec(container(), *[sidecar] * (where != "injected")), replicas=1)
    pod_of(behind)["spec"] = pod_spec(container(), sidecar)
    front = service("index", (80, 8080))
    assert repairs(evidence(desk(), behind, front, errors=0.9, logs=REFUSED)) == []
    assert where == "an exporter" or mismatched_ports(view(behind, front), front) == []


@pytest.mark.parametrize("has_pods", [True, False])
def test_a_rollouts_deployment_stays_parked_and_its_service_keeps_the_hash(has_pods):
    parked, hashed = workload("index", replicas=0), {"app": "index", "rollouts-pod-template-hash": "6f7"}
    template = deepcopy(parked[0]["spec"]["template"]) | {"metadata": {"labels": hashed}}
    stable = resource("ReplicaSet", "index-6f7", owner=resource("Rollout", "index"), spec={"template": template})
    pod = resource("Pod", "index-6f7-a", {"labels": hashed}, stable, spec=pod_spec(), status={"phase": "Pending"})
    front = applied(service("index", (80, 80)), service("index", (80, 80)))
    front["spec"]["selector"] = hashed
    preview = service("preview", (80, 80), app="index", address="10.96.0.3")
    found = evidence(desk(), parked, stable, [pod] * has_pods, front, preview, errors=0.9, logs=REFUSED)
    assert repairs(found) == []


def test_a_selector_keeps_the_role_that_an_operator_gives_the_leader():
    members = index({80: None})
    pod_of(members)["metadata"]["labels"]["role"] = "replica"
    front = service("index", (80, 80))
    front["spec"]["selector"]["role"] = "primary"
    assert_named_without_a_repair(evidence(desk(), members, front, errors=0.9, logs=REFUSED), ref("Service", "index"))
