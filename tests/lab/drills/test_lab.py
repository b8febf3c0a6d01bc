"""What drills rely on the lab's cluster to do."""

import json
from pathlib import Path
from uuid import uuid4

import pytest

from pawl.drills.lab import LabError, wait_until


@pytest.fixture
def namespace(lab):
    name = f"lab-{uuid4().hex[:8]}"
    lab.kubectl("create", "namespace", name)
    wait_until(lambda: lab.get("serviceaccount", "default", name), "the default service account")
    yield name
    lab.kubectl("delete", "namespace", name, "--wait=false")


def create(lab, namespace, kind, name, spec, api="v1"):
    body = {"apiVersion": api, "kind": kind, "metadata": {"name": name, "labels": {"app": name}}, "spec": spec}
    lab.kubectl("create", "-n", namespace, "-f", "-", stdin=json.dumps(body))


def create_pod(lab, namespace, name, script, volume=None):
    container = {"name": name, "image": lab.image, "command": ["sh", "-c", script], "securityContext": {"runAsUser": 0}}
    spec = {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    if volume:
        container["volumeMounts"] = [{"name": "data", "mountPath": "/data"}]
        spec["volumes"] = [{"name": "data", **volume}]
    create(lab, namespace, "Pod", name, spec)


def await_phase(lab, namespace, name, phase):
    path = f"/api/v1/namespaces/{namespace}/pods/{name}"
    wait_until(lambda: lab.read(path)["status"]["phase"] == phase, f"pod {name} to be {phase}")


def test_the_audit_log_holds_writes_in_full_and_no_secrets(lab, namespace):
    lab.kubectl("create", "secret", "generic", "login", "-n", namespace, "--from-literal=password=x")
    lab.kubectl("create", "configmap", "settings", "-n", namespace, "--from-literal=mode=old")
    lab.patch("configmap", "settings", namespace, {"data": {"mode": "new"}})

    def events():
        here = [event for event in lab.audit_log() if event["objectRef"].get("namespace") == namespace]
        return [event for event in here if event["userAgent"].startswith("kubectl")]

    wait_until(lambda: len(events()) >= 2, "the audit events")
    assert [(event["verb"], event["responseObject"]["data"]) for event in events()] == [
        ("create", {"mode": "old"}),
        ("patch", {"mode": "new"}),
    ]


def test_a_requested_token_has_only_the_rights_it_is_given(lab, namespace):
    token = lab.kubectl("create", "token", "default", "-n", namespace).strip()
    login = ("--kubeconfig=/dev/null", f"--server={lab.api_url}", f"--certificate-authority={lab.directory}/ca.crt")
    read = (*login, f"--token={token}", "get", "configmaps", "-n", namespace)
    with pytest.raises(LabError, match="Forbidden"):
        lab.kubectl(*read)
    account = f"--serviceaccount={namespace}:default"
    lab.kubectl("create", "rolebinding", "view", "-n", namespace, "--clusterrole=view", account)
    wait_until(lambda: "kube-root-ca.crt" in lab.kubectl(*read), "the right to be granted")


def test_budgets_quotas_and_autoscalers_have_their_controllers(lab, namespace):
    lab.kubectl("create", "quota", "pods", "-n", namespace, "--hard=pods=5")
    lab.kubectl("create", "deployment", "idle", "-n", namespace, f"--image={lab.image}")
    lab.kubectl("create", "pdb", "idle", "-n", namespace, "--selector=app=idle", "--min-available=1")
    lab.kubectl("autoscale", "deployment/idle", "-n", namespace, "--min=2", "--max=3")
    wait_until(lambda: lab.get("pdb", "idle", namespace)["status"]["disruptionsAllowed"] == 1, "a pod to spare")
    wait_until(lambda: lab.get("quota", "pods", namespace)["status"]["used"] == {"pods": "2"}, "the quota's count")


def test_a_host_path_volume_binds_and_keeps_data_off_the_machine(lab, namespace):
    path = f"/mnt/{namespace}"
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": namespace}
    size = {"storage": "1Mi"}
    create(lab, namespace, "PersistentVolume", namespace, {**common, "capacity": size, "hostPath": {"path": path}})
    try:
        create(lab, namespace, "PersistentVolumeClaim", "data", {**common, "resources": {"requests": size}})
        for name, script in {"writer": "echo kept > /data/note", "reader": "cat /data/note"}.items():
            create_pod(lab, namespace, name, script, {"persistentVolumeClaim": {"claimName": "data"}})
            await_phase(lab, namespace, name, "Succeeded")
        assert lab.kubectl("logs", "reader", "-n", namespace) == "kept\n"
        assert not Path(path).exists()
    finally:
        lab.kubectl("delete", "persistentvolume", namespace, "--wait=false")


def test_the_native_node_has_no_default_route_and_a_read_only_root(lab):
    if lab.provider != "native":
        pytest.skip("kind's node is a container with a network")
    view = Path("/proc", (lab.directory / "supervisor.pid").read_text())
    destinations = [line.split()[1] for line in (view / "net/route").read_text().splitlines()[1:]]
    assert destinations
    assert "00000000" not in destinations
    mounts = [line.split() for line in (view / "mountinfo").read_text().splitlines()]
    assert [options.split(",")[0] for _, _, _, _, point, options, *_ in mounts if point == "/"] == ["ro"]
