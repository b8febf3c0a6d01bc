"""Each thing that can be wrong around Pawl gives one clear message."""

import re
import socket

import pytest

from tests.support import apps
from tests.support.marks import first_by_default
from tests.support.proxy import write_kubeconfig

PROGRESS = re.compile(r" *[0-9.]+s (cluster|wait) ")


@pytest.fixture
def closed_port():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def one_message(process, status):
    assert (process.status, process.stdout) == (status, "")
    [message] = [line for line in process.stderr.splitlines() if not PROGRESS.match(line)]
    return message


def service_account(lab, pawl, *verbs):
    namespace = pawl.namespace
    lab.kubectl("create", "serviceaccount", "pawl", "-n", namespace)
    if verbs:
        resources = (
            "--resource=pods,pods/log,services,services/proxy,deployments,replicasets,statefulsets,daemonsets,"
            "jobs,cronjobs,leases"
        )
        lab.kubectl("create", "role", "pawl", f"--verb={','.join(verbs)}", resources, "-n", namespace)
        lab.kubectl(
            "create", "rolebinding", "pawl", "--role=pawl", f"--serviceaccount={namespace}:pawl", "-n", namespace
        )
    cluster = {"server": lab.api_url, "certificate-authority": str(lab.directory / "ca.crt")}
    token = lab.kubectl("create", "token", "pawl", "-n", namespace).strip()
    pawl.environment["KUBECONFIG"] = write_kubeconfig(pawl.directory / "limited", cluster, {"token": token})


@pytest.mark.parametrize("command", first_by_default(["diagnose", "run"]))
def test_an_unreachable_cluster_prometheus_or_namespace(pawl, closed_port, command):
    nowhere = write_kubeconfig(pawl.directory / "nowhere", {"server": f"https://127.0.0.1:{closed_port}"}, {})
    assert "cannot reach the cluster" in one_message(pawl(command, "-n", pawl.namespace, KUBECONFIG=nowhere), 1)
    assert "'no-such-place' does not exist" in one_message(pawl(command, "-n", "no-such-place"), 2)
    pawl.config["prometheus"] = {"url": f"http://127.0.0.1:{closed_port}"}
    assert "cannot reach Prometheus" in one_message(pawl(command, "-n", pawl.namespace), 1)


@pytest.mark.thorough
def test_an_unreachable_database_stops_a_run_and_not_a_diagnosis(pawl, closed_port):
    pawl.environment["PAWL_DATABASE_URL"] = f"postgresql://pawl:hunter2@127.0.0.1:{closed_port}/pawl"
    message = one_message(pawl.run(), 1)
    assert "cannot reach PostgreSQL" in message
    assert "hunter2" not in message
    assert pawl.diagnose().status == 0


def test_a_denied_read_is_named(lab, pawl):
    service_account(lab, pawl)
    denied = pawl.diagnose()
    assert (denied.status, denied.json["outcome"]) == (3, "unknown")
    assert "not allowed to list: CronJob, DaemonSet, Deployment, Job, Pod" in denied.json["reason"]


def test_a_denied_write_is_named_with_the_diff(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    service_account(lab, pawl, "get", "list")
    run = pawl.run()
    assert (run.status, run.json["outcome"]) == (3, "escalated")
    assert "not allowed to patch services" in run.json["reason"]
    assert run.json["change"]["diff"][0]["changes"][0]["new"] == 7000
    assert any("not allowed to list: ConfigMap" in note for note in run.json["notes"])


@pytest.mark.thorough
def test_rights_in_one_namespace_are_enough_for_a_repair(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    service_account(lab, pawl, "get", "list", "patch", "create", "delete")
    pawl.config |= {"lock_scope": "namespace", "writes": {}}
    assert pawl.run().json["outcome"] == "resolved"


def test_an_slo_without_data_is_unknown_and_never_healthy(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload())
    slo = {"name": "errors", "namespace": pawl.namespace, "query": "sum(rate(no_such_metric[10s]))", "max": 1}
    pawl.config |= {"prometheus": {"url": lab.prometheus_url}, "slos": [slo]}
    run = pawl.run()
    assert (run.status, run.json["outcome"]) == (3, "unknown")
    assert not pawl.sql("SELECT DISTINCT history FROM versions WHERE good_at IS NOT NULL")


def test_every_namespace_can_be_diagnosed_at_once(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    causes = pawl("diagnose", "-A", "--json").json["causes"]
    assert [cause["name"] for cause in causes if cause["namespace"] == pawl.namespace] == ["site"]


def test_a_missing_target_is_a_usage_error_and_no_incident(pawl):
    assert "deployment/nothing does not exist" in one_message(pawl.act("k8s.scale", "deploy/nothing", "replicas=1"), 2)
    assert not pawl.sql("SELECT 1 FROM incidents")
