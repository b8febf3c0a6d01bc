"""`k8s.patch`, `k8s.create` and `k8s.job_rerun` through the real command."""

import json
import secrets

import pytest

from pawl.drills.lab import wait_until
from pawl.drills.lab.images import SHOP
from tests.support import apps
from tests.support.witness import witnessed

MODE = {"name": "MODE", "value": "1"}


def test_a_patch_repairs_what_no_preset_reaches(lab, pawl):
    unstartable = apps.workload(workingDir="/tmp", **apps.mounting("pagse"))
    apps.apply(lab, pawl.namespace, apps.configmap("pages", a="1"), unstartable, apps.service())
    with witnessed(lab, pawl):
        wait_until(lambda: pawl.diagnose().json["symptoms"], "Pawl to see the pod that cannot mount its volume")
        act = pawl.act(
            "k8s.patch",
            "deployment/site",
            "spec.template.spec.volumes[name=files].configMap.name=pages",
            "metadata.labels.example.test/tier=1",
        )
    assert act.endings == [("recovered", "committed")]
    assert lab.get("deployment", "site", pawl.namespace)["metadata"]["labels"] == {"example.test/tier": "1"}


def job(name, script):
    container = {"name": "main", "image": SHOP, "command": ["sh", "-c", script]}
    spec = {"backoffLimit": 0, "template": {"spec": {"containers": [container], "restartPolicy": "Never"}}}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec}


def await_failure(lab, namespace, name):
    lab.kubectl("wait", "--for=condition=Failed", f"job/{name}", "-n", namespace, "--timeout=90s", timeout=100)


@pytest.mark.thorough
def test_a_failed_job_is_run_again_once_with_an_edit(lab, pawl):
    apps.apply(lab, pawl.namespace, job("load", 'test "$MODE" = 1'))
    await_failure(lab, pawl.namespace, "load")
    edit = "spec.template.spec.containers[name=main].env[name=MODE].value=1"
    assert "immutable" in pawl.act("k8s.patch", "job/load", edit).json["reason"]

    with witnessed(lab, pawl):
        act = pawl.act("k8s.job_rerun", "job/load", edit)
    assert ("risk: guarded" in act.stderr, act.endings) == (True, [("recovered", "committed")])
    assert "has not failed" in pawl.act("k8s.job_rerun", "job/load").json["reason"]
    assert len(lab.read(f"/apis/batch/v1/namespaces/{pawl.namespace}/jobs")["items"]) == 2


@pytest.mark.thorough
def test_a_cronjob_is_repaired_and_its_failed_run_repeated(lab, pawl):
    spec = {"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job("", 'test "$MODE" = 1')["spec"]}}
    cronjob = {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "report"}, "spec": spec}
    apps.apply(lab, pawl.namespace, cronjob)
    lab.kubectl("create", "job", "first", "--from=cronjob/report", "-n", pawl.namespace)
    await_failure(lab, pawl.namespace, "first")
    variable = [{"op": "add", "path": "/spec/jobTemplate/spec/template/spec/containers/0/env", "value": [MODE]}]
    lab.kubectl("patch", "cronjob/report", "--type=json", "-p", json.dumps(variable), "-n", pawl.namespace)
    assert pawl.act("k8s.job_rerun", "cronjob/report").endings == [("recovered", "committed")]


@pytest.mark.thorough
def test_a_created_object_that_does_not_help_is_deleted(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service())
    pawl.config["timing"]["config_propagation"] = 2
    manifest = {"spec": {"podSelector": {"matchLabels": {"role": "none"}}}}
    with witnessed(lab, pawl):
        act = pawl.act("k8s.create", "networkpolicy/shut", f"manifest={json.dumps(manifest)}")
    assert act.endings == [("unchanged", "undone")]
    assert [event["verb"] for event in apps.writes_by_pawl(lab, pawl.namespace)] == ["create", "delete"]
    assert not lab.read(f"/apis/networking.k8s.io/v1/namespaces/{pawl.namespace}/networkpolicies")["items"]


@pytest.fixture
def gadgets(lab):
    """A custom kind in the group that the lab's audit policy covers."""
    kind = f"Gadget{secrets.token_hex(4)}"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "example.test",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    name = f"{kind.lower()}s.example.test"
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name}}
    lab.kubectl("create", "-f", "-", stdin=json.dumps(crd | {"spec": spec}))
    lab.kubectl("wait", "--for=condition=Established", f"crd/{name}")
    yield kind
    lab.kubectl("delete", "crd", name)


@pytest.mark.thorough
def test_the_checker_follows_a_custom_resource_through_a_patch_and_its_undo(lab, pawl, gadgets):
    spec = {"labels": {}, "routes": [{"name": "a", "port": {"number": 80}}, {"name": "b"}]}
    gadget = {"apiVersion": "example.test/v1", "kind": gadgets, "metadata": {"name": "it"}, "spec": spec}
    apps.apply(lab, pawl.namespace, gadget)
    pawl.config["timing"]["config_propagation"] = 2
    edits = ["spec.labels.a=1", "spec.routes[name=a]=null", "spec.limits.cpu=1", "metadata.annotations.note=a"]
    with witnessed(lab, pawl):
        act = pawl.act("k8s.patch", f"{gadgets}/it", *edits)
    assert ("risk: guarded" in act.stderr, act.endings) == (True, [("unchanged", "undone")])
    assert lab.get(gadgets, "it", pawl.namespace)["spec"] == spec
