"""Logs as a real kubelet serves them, and repairs that nothing but logs can judge."""

import pytest

from pawl.domain.objects import Ref
from pawl.drills.lab import wait_until
from pawl.drills.lab.images import SHOP
from pawl.evidence.cluster_state import read_cluster_state
from pawl.evidence.logs import read_logs
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from tests.support import apps

CALLER = """
import os, time, traceback, urllib.request
while True:
    try:
        urllib.request.urlopen(os.environ["URL"], timeout=2).read()
        print("fetched the page", flush=True)
    except OSError:
        traceback.print_exc()
    time.sleep(float(os.environ.get("PAUSE", 0.3)))
"""
RIGHT, WRONG = "http://site", "http://127.0.0.1:9"


def dying(name, lines, width):
    program = f"[print('x' * {width}, flush=True) for _ in range({lines})]; print('no shelf is left'); exit(1)"
    return {"name": name, "image": SHOP, "command": ["python", "-c", program]}


def test_last_words_are_read_behind_long_lines_from_jobs_init_containers_and_earlier_runs(lab, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(lab.kubeconfig))
    reader = KubeReader(load_credentials(None))
    template = {"spec": {"restartPolicy": "Never", "containers": [dying("main", 199, 20_000)]}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "count"}}
    once = "test -e /tmp/ran && exec sleep 600; touch /tmp/ran; echo no shelf is left; exit 1"
    scratch = {"pod": {"volumes": [{"name": "tmp"}]}, "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}]}
    apps.apply(
        lab,
        namespace,
        job | {"spec": {"backoffLimit": 0, "template": template}},
        apps.workload("starter", pod={"initContainers": [dying("prepare", 199, 2_000)]}),
        apps.workload("again", command=["sh", "-c", once], **scratch),
    )
    expected = [("Job", "count"), ("Deployment", "starter"), ("Deployment", "again")]

    def has_all_last_words():
        logs = read_logs(reader, view := read_cluster_state(reader, namespace), None)
        said = [logs.own_words(Ref.to(kind, namespace, name)) for kind, name in expected]
        states = [s for pod in view.all("Pod") for s in pod["status"].get("containerStatuses", [])]
        runs_again = any(status["restartCount"] and "running" in status["state"] for status in states)
        return runs_again and [each and each.text for each in said] == ["no shelf is left"] * 3

    wait_until(has_all_last_words, "each container's last words")


def caller(url):
    command = ["python", "-c", CALLER]
    return apps.workload("caller", command=command, env=[{"name": "URL", "value": url}], readinessProbe=None)


def await_log(lab, namespace, text, times):
    def has_logged():
        pods = apps.pods(lab, namespace, "caller")
        return len(pods) == 1 and lab.kubectl("logs", "-n", namespace, pods[0]["metadata"]["name"]).count(text) >= times

    wait_until(has_logged, f"the caller to log {text!r}")


@pytest.fixture
def working_caller(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service())
    apps.await_answer(lab, pawl.namespace)
    apps.deploy(lab, pawl.namespace, caller(RIGHT))


@pytest.fixture
def failing_caller(lab, pawl, working_caller):
    apps.deploy(lab, pawl.namespace, caller(WRONG))
    await_log(lab, pawl.namespace, "URLError", 40)


def url_of_caller(lab, namespace):
    return lab.get("deployment", "caller", namespace)["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"]


@pytest.mark.thorough
def test_a_fault_that_only_logs_show_is_found_repaired_and_verified(lab, pawl, failing_caller):
    assert [symptom["signal"] for symptom in pawl.diagnose().json["symptoms"]] == ["calls of deployment/caller"]
    run = pawl.run()
    assert (run.json["outcome"], run.endings) == ("resolved", [("recovered", "committed")])
    assert url_of_caller(lab, pawl.namespace) == RIGHT


@pytest.mark.thorough
def test_a_useless_change_is_undone_and_the_fault_is_still_reported(pawl, failing_caller):
    assert pawl.act("k8s.env_set", "deployment/caller", "name=UNUSED", "value=1").endings == [("unchanged", "undone")]
    assert pawl.diagnose().json["outcome"] == "unhealthy"


@pytest.mark.thorough
def test_stopping_a_failing_caller_s_work_is_no_repair(pawl, failing_caller):
    pawl.config["timing"]["deadline"] = 40
    act = pawl.act("k8s.env_set", "deployment/caller", "name=PAUSE", "value=600")
    assert act.endings == [("inconclusive", "undone")]


@pytest.mark.thorough
def test_a_change_that_makes_calls_fail_is_harm(lab, pawl, working_caller):
    await_log(lab, pawl.namespace, "fetched", 20)
    act = pawl.act("k8s.env_set", "deployment/caller", "name=URL", f"value={WRONG}")
    assert (act.endings, url_of_caller(lab, pawl.namespace)) == ([("regressed", "undone")], RIGHT)
