"""Scheduling, admission, storage and missing objects. Each test names the right value, or that there is none."""

import pytest

from tests.support.cases import (
    assert_named_without_a_repair,
    desk,
    refused,
    repair,
    restores,
    unready,
    unschedulable,
)
from tests.support.objects import NAMESPACE, configmap, container, evidence, pod_spec, ref, resource, workload

NO_MATCH = "1 node(s) didn't match Pod's node affinity/selector"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def node(**spec):
    return resource("Node", "n1", {"labels": {"zone": "a"}}, spec=spec, status={"allocatable": {"memory": "8Gi"}})


def asking(memory, **more):
    return pod_spec(container(resources={"requests": {"memory": memory}}, **more))


class TestScheduling:
    def test_only_the_selector_that_no_node_meets_goes(self):
        stuck = unschedulable(NO_MATCH, pod_spec(nodeSelector={"zone": "a", "disk": "tape"}))
        assert repair(evidence(stuck, node())) == [("k8s.scheduling_set", "index", {"node_selector": {"zone": "a"}})]

    def test_a_record_is_preferred_and_an_innocent_change_is_kept(self):
        later = pod_spec(container(env={"PAGE": "20"}), nodeSelector={"zone": "b"})
        stuck = unschedulable(NO_MATCH, pod_spec(nodeSelector={"zone": "a"}), later)
        assert repair(evidence(stuck, node())) == restores("nodeSelector.zone")

    def test_required_anti_affinity_becomes_a_preference(self):
        term = {"topologyKey": "zone"}
        spec = pod_spec(affinity={"podAntiAffinity": {REQUIRED: [term]}})
        [(_, _, params)] = repair(
            evidence(unschedulable("1 node(s) didn't match pod anti-affinity rules", spec), node())
        )
        assert list(params["affinity"]["podAntiAffinity"].values()) == [[{"weight": 100, "podAffinityTerm": term}]]

    def test_an_impossible_request_becomes_what_the_neighbours_ask(self):
        found = evidence(
            unschedulable("1 Insufficient memory", asking("64Gi")), workload("desk", asking("48Mi")), node()
        )
        assert repair(found) == [("k8s.resources_set", "index", {"container": "main", "memory_request": "48Mi"})]

    def test_a_full_cluster_is_no_reason_to_shrink_a_request(self):
        found = evidence(
            unschedulable("1 Insufficient memory", asking("4Gi")), workload("desk", asking("48Mi")), node()
        )
        assert_named_without_a_repair(found, ref("Deployment", "index"))

    def test_the_only_node_is_uncordoned(self):
        found = evidence(unschedulable("1 node(s) were unschedulable"), node(unschedulable=True))
        assert repair(found) == [("k8s.uncordon", "n1", {})]

    @pytest.mark.parametrize("cordoned", [False, True])
    def test_an_administrators_taint_is_left_alone(self, cordoned):
        closed = node(taints=[{"key": "maintenance", "effect": "NoSchedule"}], unschedulable=cordoned)
        why = "1 node(s) were unschedulable" if cordoned else "1 node(s) had untolerated taint {maintenance: }"
        assert_named_without_a_repair(evidence(unschedulable(why), closed), ref("Node", "n1"))


class TestAdmission:
    QUOTA = 'pods "index-1" is forbidden: exceeded quota: team, requested: pods=1'
    BASELINE = 'violates PodSecurity "baseline:latest": privileged (container "main")'

    def test_a_quota_is_named_and_an_innocent_rollout_is_not_taken_back(self):
        held_up = refused(self.QUOTA, pod_spec(), pod_spec(container(image="images.test/app:2")))
        assert_named_without_a_repair(evidence(held_up), ref("ResourceQuota", "team"))

    def test_a_request_that_outgrew_the_quota_goes_back(self):
        found = evidence(refused(self.QUOTA, asking("1Gi"), asking("9Gi")))
        assert repair(found) == restores("containers[name=main].resources.requests.memory")

    def test_a_webhook_that_is_down_is_named(self):
        hook = resource("ValidatingWebhookConfiguration", "guard", webhooks=[{"name": "pods.guard.test"}])
        found = evidence(refused('failed calling webhook "pods.guard.test": no endpoints'), hook)
        assert_named_without_a_repair(found, ref("ValidatingWebhookConfiguration", "guard"))

    def test_a_new_workload_gives_up_forbidden_privileges(self):
        assert repair(evidence(refused(self.BASELINE))) == [("k8s.drop_privileges", "index", {})]

    def test_a_tightened_policy_is_for_people_to_settle(self):
        found = evidence(refused(self.BASELINE), known_good=workload("index"))
        assert_named_without_a_repair(found, ref("Namespace", NAMESPACE))


class TestStorage:
    @staticmethod
    def waiting_for(name):
        spec = pod_spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": name}}])
        return unschedulable("pod has unbound immediate PersistentVolumeClaims", spec)

    @staticmethod
    def claim(name, phase, **spec):
        return resource("PersistentVolumeClaim", name, spec=spec, status={"phase": phase})

    def test_a_claim_that_lost_its_prefix_is_corrected(self):
        found = evidence(self.waiting_for("data"), self.claim("index-data", "Bound"))
        assert repair(found) == [("k8s.source_set", "index", {"kind": "claim", "old": "data", "new": "index-data"})]

    def test_someone_elses_data_is_never_mounted(self):
        found = evidence(self.waiting_for("index-data"), self.claim("indexer-data", "Bound"))
        assert_named_without_a_repair(found, ref("Deployment", "index"))

    @pytest.mark.parametrize(("namespace", "freed"), [(NAMESPACE, True), ("another", False)])
    def test_a_released_volume_is_freed_for_its_own_claim_only(self, namespace, freed):
        spec = {"claimRef": {"namespace": namespace, "name": "data"}}
        volume = resource("PersistentVolume", "pv1", spec=spec, status={"phase": "Released"})
        found = evidence(self.waiting_for("data"), self.claim("data", "Pending"), volume)
        assert repair(found) == ([("k8s.volume_release", "pv1", {})] if freed else None)

    def test_a_missing_class_is_named(self):
        found = evidence(self.waiting_for("data"), self.claim("data", "Pending", storageClassName="fast"))
        assert_named_without_a_repair(found, ref("PersistentVolumeClaim", "data"))


class TestMissingObjects:
    @staticmethod
    def lacking(kind, name, *history):
        return unready(*history, says={"FailedMount": f'MountVolume.SetUp failed: {kind} "{name}" not found'})

    def test_a_deleted_configmap_comes_from_the_snapshot(self):
        found = evidence(self.lacking("configmap", "tuning"), known_good=[configmap("tuning", {"a": "1"})])
        assert repair(found) == [("k8s.recreate", "tuning", {})]

    def test_a_renamed_configmap_is_followed(self):
        found = evidence(self.lacking("configmap", "tuning"), configmap("tuning-v2", {"a": "1"}), desk())
        assert repair(found) == [
            ("k8s.source_set", "index", {"kind": "configmap", "old": "tuning", "new": "tuning-v2"})
        ]

    def test_a_lost_secret_is_named_and_the_rollout_that_exposed_it_is_left(self):
        history = pod_spec(), pod_spec(container(image="images.test/app:2"))
        assert_named_without_a_repair(evidence(self.lacking("secret", "login", *history)), ref("Secret", "login"))

    def test_a_mistyped_reference_to_a_secret_goes_back(self):
        history = [pod_spec(volumes=[{"name": "v", "secret": {"secretName": name}}]) for name in ("login", "logn")]
        assert repair(evidence(self.lacking("secret", "logn", *history))) == restores(
            "volumes[name=v].secret.secretName"
        )
