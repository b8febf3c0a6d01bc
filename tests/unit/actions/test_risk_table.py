"""The class of a write follows from its diff and its target."""

from dataclasses import replace

import pytest

from pawl.actions.risk_table import risk_of
from pawl.domain.diff import Change
from pawl.domain.plans import ActionCall, DryRun, Step, Write
from pawl.domain.risk import RiskClass, weakened_probes
from pawl.evidence.history import OwnTransaction, OwnWork
from pawl.orchestrator.session import Approver
from tests.support.objects import (
    LONG_AGO,
    NOW,
    applied,
    autoscaler,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    workload,
)
from tests.support.risk import classified

INDEX, STORE, TUNING = ref("Deployment", "index"), ref("StatefulSet", "index"), ref("ConfigMap", "tuning")
HTTP = {"httpGet": {"path": "/ready", "port": 80}}
CRASHING = {"main": "CrashLoopBackOff"}


def risk(found, action, target=INDEX, /, **params):
    return str(classified(found, action, target, **params).risk)


def with_data(image="db:7", claim="data", **more):
    mounted = container(image=image, volumeMounts=[{"name": "data", "mountPath": "/data"}], **more)
    return pod_spec(mounted, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": claim}}])


def secret(name):
    return pod_spec(container(envFrom=[{"secretRef": {"name": name}}]))


def secured(**context):
    return pod_spec(container(securityContext=context))


@pytest.mark.parametrize(
    ("earlier", "present", "expected"),
    [
        (pod_spec(container(image="a:1")), pod_spec(container(image="a:2")), "routine"),
        (pod_spec(), pod_spec(container(env={"MODE": "new"})), "routine"),
        (pod_spec(), pod_spec(container(), container("proxy")), "routine"),
        (secret("right"), secret("typo"), "routine"),
        (pod_spec(nodeSelector={"disk": "ssd"}), pod_spec(nodeSelector={"disk": "sdd"}), "routine"),
        (pod_spec(container(readinessProbe=HTTP)), pod_spec(), "routine"),
        (secured(runAsNonRoot=True), pod_spec(), "routine"),
        (pod_spec(), pod_spec(container(readinessProbe=HTTP)), "guarded: it removes the readiness probe"),
        (pod_spec(container("old")), pod_spec(container(livenessProbe=HTTP)), "guarded: it removes the liveness"),
        (pod_spec(), pod_spec(nodeSelector={"compliance": "pci"}), "guarded: it removes the node selector on comp"),
        (pod_spec(tolerations=[{"operator": "Exists"}]), pod_spec(), "guarded: it lets pods onto nodes with any"),
        (pod_spec(), secured(readOnlyRootFilesystem=True), "guarded: it weakens the security context"),
        (pod_spec(), pod_spec(securityContext={"runAsNonRoot": True}), "guarded: it weakens the security context"),
        (secured(capabilities={"drop": ["KILL"]}), secured(capabilities={"drop": ["ALL"]}), "guarded: it weakens"),
        (secured(capabilities={"add": ["CHOWN"]}), pod_spec(), "guarded: it adds the capability CHOWN"),
        (pod_spec(), pod_spec(runtimeClassName="gvisor"), "guarded: Pawl does not know what spec.template.spec.run"),
        (secured(privileged=True), pod_spec(), "forbidden: it gives the pods privileged mode"),
        (secured(capabilities={"add": ["SYS_ADMIN"]}), pod_spec(), "forbidden: it gives the pods the capability"),
        (pod_spec(hostNetwork=True), pod_spec(), "forbidden: it gives the pods hostNetwork"),
        (pod_spec(volumes=[{"name": "v", "hostPath": {"path": "/"}}]), pod_spec(), "forbidden: it gives the pods the"),
    ],
)
def test_a_rollback_has_the_class_of_what_it_changes(earlier, present, expected):
    assert risk(evidence(workload("index", earlier, present)), "k8s.rollout_undo").startswith(expected)


@pytest.mark.parametrize(
    ("action", "params", "expected"),
    [
        ("k8s.image_set", {"image": "a:1"}, "routine"),
        ("k8s.image_set", {"image": "neighbours:1"}, "guarded: no record of deployment/index has this value of"),
        ("k8s.env_set", {"name": "DAYS", "value": "30"}, "routine"),
        ("k8s.env_set", {"name": "DAYS", "value": "9"}, "guarded: no record"),
        ("k8s.env_set", {"name": "DAYS"}, "guarded: no record of deployment/index is without"),
        ("k8s.command_set", {"command": ["old"], "args": ["--old"]}, "routine"),
        ("k8s.command_set", {"command": ["old"]}, "guarded: no record"),
        ("k8s.resources_set", {"memory_limit": "2Gi"}, "routine"),
        ("k8s.scale", {"replicas": 0}, "routine"),
        ("k8s.scheduling_set", {"node_selector": {"compliance": "none"}}, "guarded: no record"),
    ],
)
def test_a_value_is_routine_only_if_a_record_of_that_workload_holds_it(action, params, expected):
    earlier = pod_spec(container(image="a:1", env={"DAYS": "30"}, command=["old"], args=["--old"]))
    present = pod_spec(container(image="a:2", env={"DAYS": "90"}, command=["new"], args=["--new"]))
    neighbour = workload("desk", pod_spec(container(image="neighbours:1", env={"DAYS": "9"})))
    assert risk(evidence(workload("index", earlier, present), neighbour), action, **params).startswith(expected)


def test_a_variable_that_comes_back_at_another_place_in_the_list_is_still_recorded():
    history = (pod_spec(container(env=env)) for env in ({"A": "1", "B": "2"}, {"B": "2"}))
    assert risk(evidence(workload("index", *history)), "k8s.env_set", name="A", value="1").startswith("routine")


@pytest.mark.parametrize(
    ("pods", "recorded", "expected"),
    [
        (with_data(), False, "guarded: it sends requests"),
        (with_data(), True, "routine"),
        (pod_spec(), False, "routine"),
    ],
)
def test_a_selector_that_leads_to_data_needs_a_record(pods, recorded, expected):
    good = [service("index", (80, 80))] * recorded
    found = evidence(workload("index", pods), service("index", (80, 80), app="other"), known_good=good)
    said = risk(found, "k8s.service_selector_set", ref("Service", "index"), selector={"app": "index"})
    assert said.startswith(expected)


def test_the_snapshot_and_the_manifest_are_records_and_pawls_own_attempt_is_none():
    old, new = pod_spec(container(image="a:1")), pod_spec(container(image="a:2"))
    top, *rest = workload("index", new)
    snapshot = evidence(top, rest, known_good=[workload("index", old)])
    manifest = evidence(applied(workload("index", new)[0], workload("index", old)[0]), rest)
    attempt = OwnWork([OwnTransaction([Write(verb="patch", target=INDEX)], LONG_AGO - 1, NOW, stands=False)])
    tried = replace(evidence(workload("index", old, new)), own_work=attempt)
    found = [risk(each, "k8s.image_set", image="a:1").partition(":")[0] for each in (snapshot, manifest, tried)]
    assert found == ["routine", "routine", "guarded"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("port=80\ndays=30\nsync=on\n", "routine"),
        ("port=80\ndays=90\nsync=on\n", "routine"),
        ("port=81\ndays=9\nsync=on\n", "guarded"),
        ("port=80\ndays=90\n", "guarded"),
        ("days=90\nport=81\nsync=on\n", "guarded"),
        (None, "guarded"),
    ],
)
def test_a_file_may_go_back_to_its_record_line_by_line(value, expected):
    good, bad = ({"a.conf": f"port={port}\ndays={days}\nsync=on\n"} for port, days in ((80, 30), (81, 90)))
    found = evidence(configmap("tuning", bad), known_good=[configmap("tuning", good)])
    assert risk(found, "k8s.configmap_flag_set", TUNING, key="a.conf", value=value).startswith(expected)


@pytest.mark.parametrize(
    ("earlier", "more", "expected"),
    [
        ("db:6", {"failing": CRASHING}, "guarded: it downgrades statefulset/index from db:7 to db:6"),
        ("db:stable", {"failing": CRASHING}, "guarded: it may downgrade"),
        ("db:6", {"failing": {"main": "ErrImagePull"}}, "guarded: it downgrades"),
        ("db:6", {"failing": {"main": "ErrImagePull"}, "old_pods": 1}, "routine"),
        ("db:10", {"failing": CRASHING}, "routine"),
        ("db:10", {}, "guarded: it stops a running pod of statefulset/index, which keeps data in the volume data"),
    ],
)
def test_the_image_of_a_pod_with_data(earlier, more, expected):
    found = evidence(workload("index", with_data(earlier), with_data(), kind="StatefulSet", **more))
    assert risk(found, "k8s.rollout_undo", STORE).startswith(expected)


def test_another_claim_is_guarded_even_where_a_record_names_it():
    history = with_data(claim="data-backup"), with_data()
    found = evidence(workload("index", *history, failing={"main": "ContainerCreating"}))
    said = risk(found, "k8s.source_set", kind="claim", old="data", new="data-backup")
    assert said.startswith("guarded: it remounts the volume data of deployment/index")


def scratch(path):
    return pod_spec(container(volumeMounts=[{"name": "v", "mountPath": path}]), volumes=[{"name": "v", "emptyDir": {}}])


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        (workload("index"), "routine: it restarts the stateless"),
        (workload("index", scratch("/tmp/work")), "routine"),
        (workload("index", scratch("/var/lib/db")), "guarded"),
        (workload("index", with_data()), "guarded"),
        (workload("index", kind="StatefulSet"), "guarded"),
        (workload("index", kind="DaemonSet"), "guarded"),
        (workload("index", strategy={"type": "Recreate"}), "guarded"),
        (workload("index", strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "25%"}}), "guarded"),
    ],
)
def test_only_a_rolling_restart_of_a_stateless_deployment_is_routine(objects, expected):
    assert risk(evidence(objects), "k8s.restart", ref(objects[0]["kind"], "index")).startswith(expected)


def stuck_reader(**edited):
    """Its old pods serve, and the new one crashes after an edit of its ConfigMap, and perhaps of its container."""
    reads = {"envFrom": [{"configMapRef": {"name": "tuning"}}]}
    history = pod_spec(container(**reads)), pod_spec(container(**reads, **edited))
    reader = workload("index", *history, old_pods=2, failing=CRASHING)
    for each in reader:
        if each["kind"] == "Deployment" or each["metadata"]["name"] == "index-r2":
            each["spec"]["template"]["metadata"]["annotations"] = {"checksum/config": "2"}
    return evidence(reader, configmap("tuning", {"a": "2"}), known_good=[configmap("tuning", {"a": "1"})])


def test_restarting_a_stuck_deployment_is_routine_only_if_the_serving_pods_run_its_spec():
    same, other = stuck_reader(), stuck_reader(image="never-served")
    plain, rollout = (classified(each, "k8s.configmap_flag_set", TUNING, key="a", value="1") for each in (same, other))
    assert (plain.risk.level, plain.writes[1].no_inverse) == ("routine", "the old pods cannot be brought back")
    assert plain.writes[1].endangered == ["index-r1-0", "index-r1-1"]
    assert str(rollout.risk).startswith("guarded: it has no inverse: it removes serving pods")
    assert [risk(each, "k8s.restart").partition(":")[0] for each in (same, other)] == ["routine", "guarded"]


def test_scaling_away_or_evicting_the_pods_that_outlived_a_stuck_rollout_is_guarded():
    assert risk(stuck_reader(), "k8s.scale", replicas=1).startswith("guarded: it has no inverse: it removes serving")
    assert risk(stuck_reader(), "k8s.evict", ref("Pod", "index-r1-0")).startswith("guarded: it has no inverse")


@pytest.mark.parametrize("scaler", [[], [autoscaler("index", 1, 3)]])
@pytest.mark.parametrize(("replicas", "expected"), [(1, "guarded: it stops a running pod"), (3, "routine")])
def test_scaling_down_stops_a_pod_with_data(scaler, replicas, expected):
    assert risk(evidence(workload("index", with_data()), scaler), "k8s.scale", replicas=replicas).startswith(expected)


@pytest.mark.parametrize("annotations", [{}, {"reloader.stakater.com/auto": "true"}])
def test_a_configmap_is_guarded_if_it_restarts_a_pod_with_data_whoever_does_that(annotations):
    reader = workload("index", with_data(envFrom=[{"configMapRef": {"name": "tuning"}}]))
    reader[0]["metadata"]["annotations"] = annotations
    found = evidence(reader, configmap("tuning", {"a": "2"}), known_good=[configmap("tuning", {"a": "1"})])
    assert risk(found, "k8s.configmap_flag_set", TUNING, key="a", value="1").startswith("guarded: it stops a running")


def test_other_kinds_and_verbs():
    node, gone = resource("Node", "first", spec={"unschedulable": True}), service("desk", (80, 80))
    found = evidence(workload("index"), service("index", (80, 1)), node, known_good=[gone, configmap("tuning", {})])
    assert risk(found, "k8s.uncordon", ref("Node", "first")) == "guarded: node/first belongs to the whole cluster"
    assert risk(found, "k8s.evict", ref("Pod", "index-r1-0")).startswith("guarded: it has no inverse")
    assert risk(found, "k8s.service_port_set", ref("Service", "index"), target_port=80).startswith("routine")
    assert risk(found, "k8s.recreate", ref("Service", "desk")).startswith("routine")
    assert risk(found, "k8s.recreate", TUNING).startswith("routine")


@pytest.mark.parametrize(
    ("path", "new"),
    [
        (("status", "replicas"), 1),
        (("metadata", "finalizers"), ["a"]),
        (("metadata", "ownerReferences"), []),
        (("spec", "template", "spec", "volumes"), [{"name": "v", "secret": {"secretName": "other"}}]),
        (("spec", "template", "spec", "imagePullSecrets"), [{"name": "other"}]),
        (("spec", "template", "spec", "containers"), secret("other")["containers"]),
    ],
)
def test_a_harmless_name_does_not_hide_a_forbidden_diff(path, new):
    write = Write(verb="patch", target=INDEX, changes=[Change(path=path, new=new)])
    step = Step(call=ActionCall(action="k8s.scale", target=INDEX), writes=[write])
    assert risk_of(evidence(workload("index")), step, write).level is RiskClass.FORBIDDEN


@pytest.mark.parametrize(
    ("new", "weaker"),
    [
        (None, True),
        ({"tcpSocket": {"port": 80}}, True),
        ({"exec": {"command": ["true"]}}, True),
        (HTTP | {"timeoutSeconds": 2}, True),
        (HTTP | {"periodSeconds": 11}, True),
        (HTTP | {"failureThreshold": 4}, True),
        (HTTP | {"initialDelaySeconds": 1}, True),
        (HTTP | {"timeoutSeconds": 1, "periodSeconds": 10, "failureThreshold": 3}, False),
        (HTTP | {"failureThreshold": 1}, False),
        ({"httpGet": {"path": "/ready", "port": 81}}, False),
    ],
)
def test_what_loosens_a_probe(new, weaker):
    before, after = (workload("index", pod_spec(container(livenessProbe=probe)))[0] for probe in (HTTP, new))
    assert bool(weakened_probes(before, after)) is weaker


def test_what_an_approval_in_advance_covers():
    found = evidence(workload("index", pod_spec(hostPID=True), pod_spec()))
    changes = [
        classified(found, "k8s.scale", INDEX, replicas=3),
        classified(found, "k8s.image_set", INDEX, image="new"),
        classified(found, "k8s.rollout_undo", INDEX),
    ]
    changes = [DryRun.model_validate_json(change.model_dump_json()) for change in changes]
    assert list(map(Approver("ada").covers, changes)) == [True, False, False]
    assert list(map(Approver("ada", RiskClass.GUARDED).covers, changes)) == [True, True, False]


def test_a_plan_with_a_restart_does_not_say_that_it_can_be_undone():
    found = evidence(workload("index"))
    scale, restart = classified(found, "k8s.scale", INDEX, replicas=3), classified(found, "k8s.restart", INDEX)
    both = DryRun(plan=scale.plan, steps=[*scale.steps, *restart.steps])
    assert str(scale.risk).startswith("routine: it can be undone")
    assert (both.is_reversible, both.risk) == (False, restart.risk)
