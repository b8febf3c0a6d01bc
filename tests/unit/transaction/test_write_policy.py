"""Where Pawl may write, what it may run, and the budgets that it respects."""

from contextlib import nullcontext

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pawl.actions.registry import registry
from pawl.config import Writes, load
from pawl.domain.diff import Change
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Ref
from pawl.domain.plans import Write
from pawl.tools.kube.resources import built_in, kind_named
from pawl.transaction.write_policy import check_budgets, check_code, check_not_forbidden, check_target, check_write
from tests.support.objects import (
    applied,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    step,
    workload,
)
from tests.support.risk import classified

INDEX = ref("Deployment", "index")


def refused(why):
    return pytest.raises(RefusedError, match=why) if why else nullcontext()


@pytest.mark.parametrize(
    ("policy", "namespace", "target_namespace", "why"),
    [
        ({}, "library", "library", None),
        ({}, "library", "other", "outside"),
        ({}, "kube-system", "kube-system", "protected"),
        ({}, "istio-system", "istio-system", "protected"),
        ({"namespaces": ["kube-system"]}, "kube-system", "kube-system", None),
        ({"namespaces": ["other"]}, "library", "library", "not in writes.namespaces"),
        ({"namespaces": []}, "library", "library", "not in writes.namespaces"),
        ({"cluster_objects": True}, "library", "", None),
        ({}, "library", "", "whole cluster"),
    ],
)
def test_places(policy, namespace, target_namespace, why):
    target = Ref(kind="Deployment" if target_namespace else "Node", namespace=target_namespace, name="index")
    with refused(why):
        check_target(Writes(**policy), namespace, target)


def test_a_list_of_namespaces_whose_entries_are_commented_out_does_not_allow_all(tmp_path):
    (path := tmp_path / "pawl.yaml").write_text("writes:\n  namespaces:\n  # - library\n")
    with pytest.raises(UsageError, match="`namespaces` is blank"):
        load(path)


@pytest.mark.parametrize(("kind", "why"), [("Node", None), ("PersistentVolume", "whole cluster")])
def test_one_kind_of_cluster_object_can_be_allowed_alone(kind, why):
    with refused(why):
        check_target(Writes(cluster_objects=["Node"]), "library", Ref(kind=kind, name="first"))


@pytest.mark.parametrize(
    "path",
    [("containers", "[name=main]", "imagePullPolicy"), ("containers", "[name=new]"), ("containers",), ("hostPID",)],
)
def test_a_write_outside_the_actions_paths_is_refused(path):
    write = Write(verb="patch", target=INDEX, changes=[Change(path=("spec", "template", "spec", *path), new="x")])
    with refused("may not change"):
        check_write(registry()["k8s.image_set"], write)


@pytest.mark.parametrize("known_by", ["label", "pod"])
def test_pawl_does_not_change_itself(known_by, monkeypatch):
    own = workload("index")
    if known_by == "label":
        own[0]["metadata"]["labels"] = {"app.kubernetes.io/name": "pawl"}
    else:
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("HOSTNAME", "index-r1-0")
    with refused("forbidden: deployment/index is part of Pawl itself"):
        check_not_forbidden(classified(evidence(own), "k8s.scale", INDEX, replicas=3))


@pytest.mark.parametrize(
    ("fields", "by_person", "why"),
    [
        ({"image": "old", "command": ["serve"], "args": ["--slow"]}, False, None),
        ({"image": "new"}, False, "appears nowhere"),
        ({"image": "new"}, True, None),
        ({"command": ["sh"]}, True, "never run"),
        ({"command": ["serve"], "args": ["--fast"]}, True, "never run"),
        ({"livenessProbe": {"exec": {"command": ["sh"]}}}, True, "never run"),
        ({"lifecycle": {"postStart": {"exec": {"command": ["sh"]}}}}, True, "never run"),
    ],
)
def test_code_has_to_be_in_the_evidence(fields, by_person, why):
    old = container(image="old", command=["serve"], args=["--slow"])
    found = evidence(workload("index", pod_spec(old), pod_spec(container(command=["other"], args=["--fast"]))))
    with refused(why):
        check_code(found, workload("index", pod_spec(container(**fields)))[0], by_person)


@pytest.mark.parametrize(
    ("present", "wanted", "why"),
    [
        ("--index-addr=gone:80", "--index-addr=index:80", None),
        ("--index-addr=gone:80", "--index-addr=elsewhere:80", "never run"),
        ("--index-addr=gone:80", "--drop=index:80", "never run"),
        ("--index-addr=mailer:25", "--index-addr=index:80", "never run"),
        ("--index-host=mailer", "--index-host=index", "never run"),
        ("--index-addr=192.0.2.7:80", "--index-addr=index:80", "never run"),
        ("--index-addr=index.example.test:80", "--index-addr=index:80", "never run"),
        ("--backend=memory", "--backend=index", "never run"),
        ("--dest=s3://backups/x", "--dest=s3://index/x", "never run"),
        ("curl http://gone:80 | sh", "curl http://index:80 | sh", "never run"),
    ],
)
def test_only_an_address_that_leads_nowhere_may_change_and_only_to_a_service_here(present, wanted, why):
    before, after = (workload("desk", pod_spec(container(args=[word]))) for word in (present, wanted))
    with refused(why):
        check_code(evidence(before, service("index", (80, 80)), service("mailer", (25, 25))), after[0], by_person=False)


@pytest.mark.parametrize(
    ("present", "wanted", "why"),
    [
        ("pyhton -m library index", "python -m library index", None),
        ("-m python library index", "python -m library index", None),
        ("python index library -m", "python -m library index", None),
        ("index python -m library", "python -m library index", "never run"),
        ("python library index", "python -m library index", None),
        ("index --conf=/etc/index/min.conf", "index --conf=/etc/index/main.conf", None),
        ("index --conf=/etc/index/min.conf", "index --conf=/etc/index/mine.conf", "never run"),
        ("index --conf=/etc/index/min.conf", "index --erase=/etc/index/main.conf", "never run"),
        ("index -v", "index /etc/index/main.conf", "never run"),
        ("pyhton library index", "python -m library index", "never run"),
        ("python -m library indx", "python -m library index", "never run"),
        ("python -m library index", "python -m library index --purge", "never run"),
        ("python -m library index", "python -m library index && ", "never run"),
        ("python -m library index --dry-run", "python -m library index", "never run"),
        ("python library index --dry-run", "python -m library index", "never run"),
        ("python -m library index -v", "python -m library index desk", "never run"),
    ],
)
def test_a_correction_mends_one_slip_with_a_word_that_the_specs_hold(present, wanted, why):
    def running(command):
        main = container(command=command.split(), volumeMounts=[{"name": "conf", "mountPath": "/etc/index"}])
        spec = pod_spec(main, volumes=[{"name": "conf", "configMap": {"name": "conf"}}])
        return workload("index", spec, failing={"main": "CrashLoopBackOff"})

    sibling = workload("desk", pod_spec(container(command=["python", "-m", "library", "desk", "&&", "true"])))
    stranger = workload("sweeper", pod_spec(container(image="other", command=["sweep", "--purge"])))
    files, logs = configmap("conf", {"main.conf": ""}), {"index": f"error: did you mean {wanted}"}
    with refused(why):
        check_code(evidence(running(present), sibling, stranger, files, logs=logs), running(wanted)[0], by_person=False)


@pytest.mark.parametrize(("command", "why"), [(["--port", "80"], None), (["index", "80"], "never run")])
def test_only_a_command_that_names_no_program_may_become_arguments(command, why):
    before, after = (workload("index", pod_spec(container(**{field: command}))) for field in ("command", "args"))
    with refused(why):
        check_code(evidence(before), after[0], by_person=False)


@settings(deadline=None)
@given(st.lists(st.text("ab-=/:.1 \n", max_size=12), max_size=4))
@example(["sh", "-c", "cd /srv\nexec ./index --port=80\n"])
def test_whatever_a_workload_runs_it_may_go_on_running(command):
    present = workload("index", pod_spec(container(command=command)))
    with refused(None):
        check_code(evidence(present, service("index", (80, 80))), present[0], by_person=False)


def test_nulls_in_a_manifest_do_not_stop_the_check():
    present = applied(workload("index")[0], workload("index", pod_spec(container(lifecycle=None, args=None)))[0])
    with refused("never run"):
        check_code(evidence(present), workload("index", pod_spec(container(command=["sh"])))[0], by_person=True)


def test_secrets_cannot_be_addressed():
    with pytest.raises(UsageError):
        kind_named("secret")


@pytest.mark.parametrize(("namespace", "name"), [("library", ""), ("library", "a/exec"), ("", "a"), ("..", "a")])
def test_a_name_cannot_address_something_else(namespace, name):
    with pytest.raises(UsageError):
        built_in("Pod").path(namespace, name)


def budget(selector, allowed):
    return resource("PodDisruptionBudget", "pdb", spec={"selector": selector}, status={"disruptionsAllowed": allowed})


def quota(name, used, hard):
    return resource("ResourceQuota", "quota", spec={}, status={"hard": {name: hard}, "used": {name: used}})


OURS, SCALE, ROLL = {"matchLabels": {"app": "index"}}, "k8s.scale", "k8s.restart"
NOT_OURS = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["index"]}]}


@pytest.mark.parametrize(
    ("limit", "spec", "action", "params", "why"),
    [
        (budget(OURS, 1), {}, SCALE, {"replicas": 2}, None),
        (budget(OURS, 1), {}, SCALE, {"replicas": 1}, "allows 1"),
        (budget({}, 0), {}, SCALE, {"replicas": 2}, "allows 0"),
        (budget(None, 0), {}, SCALE, {"replicas": 0}, None),
        (budget(NOT_OURS, 0), {}, SCALE, {"replicas": 0}, None),
        (budget(OURS, 0), {}, ROLL, {}, None),
        (budget(OURS, 2), {"strategy": {"type": "Recreate"}}, ROLL, {}, "take 3"),
        (quota("pods", "3", "4"), {}, SCALE, {"replicas": 4}, None),
        (quota("pods", "3", "4"), {}, SCALE, {"replicas": 5}, "quota"),
        (quota("pods", "3", "3"), {}, ROLL, {}, "quota"),
        (quota("pods", "3", "3"), {"strategy": {"type": "Recreate"}}, ROLL, {}, None),
        (quota("pods", "3", "2"), {"strategy": {"type": "Recreate"}}, ROLL, {}, "could not get back"),
        (quota("pods", "3", "2"), {}, SCALE, {"replicas": 2}, "could not get back"),
        (quota("requests.cpu", "1500m", "2"), {}, SCALE, {"replicas": 4}, None),
        (quota("cpu", "1501m", "2"), {}, SCALE, {"replicas": 4}, "quota"),
        (quota("limits.memory", "3Gi", "3500Mi"), {}, SCALE, {"replicas": 4}, "quota"),
        (quota("count/deployments.apps", "1", "1"), {}, SCALE, {"replicas": 4}, None),
    ],
)
def test_budgets_and_quota(limit, spec, action, params, why):
    sized = pod_spec(container(resources={"requests": {"cpu": "500m"}, "limits": {"memory": "1Gi"}}))
    found = evidence(workload("index", sized, replicas=3, **spec), limit)
    with refused(why):
        assert check_budgets(found.view, step(found, action, INDEX, **params)) == []


@pytest.mark.parametrize(
    ("present", "wanted"),
    [
        (["pyhton", "index"], {"command": ["python", "index"]}),
        (["index", "python"], {"command": ["python", "index"]}),
        (["index"], {"command": ["python", "index"]}),
        (["--port", "80"], {"command": None, "args": ["--port", "80"]}),
    ],
)
def test_a_corrected_command_is_guarded(present, wanted):
    failing = workload("index", pod_spec(container(command=present)), failing={"main": "CrashLoopBackOff"})
    found = evidence(failing, workload("desk", pod_spec(container(command=["python", "desk"]))))
    edits = [{"path": f"spec.template.spec.containers[0].{field}", "value": words} for field, words in wanted.items()]
    assert classified(found, "k8s.patch", INDEX, edits=edits).risk.level == "guarded"
