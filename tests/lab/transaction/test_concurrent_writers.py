"""Other processes, people and controllers that write while Pawl does."""

import json
import os
import signal
import threading

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps
from tests.support.home import empty_database
from tests.support.pawl import LONG_LEASE
from tests.support.proxy import before_the_api
from tests.support.witness import witnessed

pytestmark = pytest.mark.proof


def mid_transaction(pawl):
    """A run whose write is in the cluster, and which will not reach a verdict by itself."""
    pawl.config["timing"] |= {"hold": 200, "deadline": 600}
    run = pawl.start_run().until_it_says("journaled, then applied")
    pawl.config["timing"] |= {"hold": 4}
    return run


def test_eight_processes_on_one_incident_make_one_change(lab, pawl, broken_site):
    pawl.config["timing"]["lease"] = LONG_LEASE
    runs = [run.wait() for run in [pawl.start_run() for _ in range(8)]]
    assert sorted(run.json["outcome"] for run in runs) == ["healthy"] * 7 + ["resolved"]
    assert len(apps.writes_by_pawl(lab, pawl.namespace)) == len(pawl.sql("SELECT 1 FROM incidents")) == 1


@pytest.mark.thorough
def test_later_processes_join_the_incident_and_repeat_no_useless_attempt(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service())
    for revision in ("gone:1", "gone:2"):
        apps.apply(
            lab,
            pawl.namespace,
            apps.workload(
                image=f"localhost/{revision}",
                spec={"revisionHistoryLimit": 1, "strategy": {"type": "Recreate", "rollingUpdate": None}},
            ),
        )
        wait_until(
            lambda r=revision: (
                [p["spec"]["containers"][0]["image"] for p in apps.pods(lab, pawl.namespace)] == [f"localhost/{r}"]
            ),
            revision,
        )
    lab.kubectl("delete", "replicaset", _oldest_replica_set(lab, pawl), "-n", pawl.namespace)
    apps.await_waiting(lab, pawl.namespace, "ErrImagePull", "ImagePullBackOff")

    with witnessed(lab, pawl):
        runs = [run.wait() for run in [pawl.start_run() for _ in range(3)]]
    assert {(run.json["incident"], run.json["outcome"]) for run in runs} == {(runs[0].json["incident"], "escalated")}
    assert sorted(run.endings for run in runs) == [[], [], [("unchanged", "undone")]]


def _oldest_replica_set(lab, pawl):
    sets = lab.get("replicasets", namespace=pawl.namespace)["items"]
    return min(sets, key=lambda rs: rs["metadata"]["annotations"]["deployment.kubernetes.io/revision"])["metadata"][
        "name"
    ]


@pytest.mark.parametrize(
    ("held", "answer"), [("pawl/txn", 409), pytest.param("pawl-lease/", 201, marks=pytest.mark.thorough)]
)
def test_the_request_of_a_holder_paused_past_its_lease_leaves_nothing(lab, pawl, broken_site, held, answer):
    direct, arrived, released, answers = pawl.environment["KUBECONFIG"], threading.Event(), threading.Event(), []

    def hold_the_request(request):
        if request.agent.startswith(held) and not arrived.is_set():
            arrived.set()
            released.wait(200)
            answers.append(request.forward())
            return answers[0]
        return None

    with before_the_api(lab, pawl) as proxy:
        proxy.interfere = hold_the_request
        paused = pawl.start_run()
        assert arrived.wait(120)
        os.kill(paused.popen.pid, signal.SIGSTOP)
        [settled] = pawl("recover", "--json", KUBECONFIG=direct).json["transactions"]
        assert settled["state"] == "not_applied"

        released.set()
        wait_until(lambda: answers, "the late request to be answered")
        os.kill(paused.popen.pid, signal.SIGCONT)
        assert "stalled past its lease" in paused.wait().stderr
    assert answers[0][0] == answer
    assert apps.target_port(lab, pawl.namespace) == 7001
    assert not lab.get("leases", namespace=pawl.namespace)["items"]


def test_a_holder_paused_while_measuring_cannot_commit_what_its_successor_undid(lab, pawl, broken_site):
    paused = mid_transaction(pawl)
    os.kill(paused.popen.pid, signal.SIGSTOP)
    assert pawl.run().endings == [(None, "undone"), ("recovered", "committed")]
    os.kill(paused.popen.pid, signal.SIGCONT)
    assert paused.wait().status == 3
    assert len(apps.writes_by_pawl(lab, pawl.namespace)) == 3
    assert apps.target_port(lab, pawl.namespace) == 7000


@pytest.mark.thorough
def test_a_pawl_with_another_database_stays_out_even_after_the_first_has_died(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    with empty_database() as other, witnessed(lab, pawl, other):
        first = mid_transaction(pawl)
        first.popen.kill()
        rival = pawl.act("k8s.scale", "deployment/site", "replicas=2", PAWL_DATABASE_URL=other)
        assert rival.endings == [(None, "not_applied")]
        assert "another database" in rival.json["reason"]
        assert pawl("recover").status == 0
        assert pawl.run(PAWL_DATABASE_URL=other).json["outcome"] == "resolved"


def test_a_persons_edit_of_the_same_field_is_kept(lab, pawl, broken_site):
    run = mid_transaction(pawl)
    apps.set_target_port(lab, pawl.namespace, 7005)
    assert (run.wait().status, run.endings) == (3, [(None, "undo_conflict")])
    assert apps.target_port(lab, pawl.namespace) == 7005
    assert pawl("run", "-n", pawl.namespace, "--json").json["change"]["diff"][0]["changes"][0]["old"] == 7005


def test_a_persons_edit_of_another_field_survives_the_undo(lab, pawl, broken_site):
    run = mid_transaction(pawl)
    lab.patch("service", "site", pawl.namespace, {"spec": {"ports": [{"port": 80, "appProtocol": "http"}]}})
    run.popen.send_signal(signal.SIGTERM)
    assert run.wait().status == 130
    assert pawl.sql("SELECT state FROM transactions") == [{"state": "undone"}]
    [port] = lab.get("service", "site", pawl.namespace)["spec"]["ports"]
    assert (port["targetPort"], port["appProtocol"]) == (7001, "http")


@pytest.mark.thorough
def test_a_controller_that_reverts_is_watched_for_named_and_not_fought(lab, pawl, broken_site):
    apps.set_target_port(lab, pawl.namespace, 7002, manager="port-operator")
    pawl.config["timing"] |= {"hold": 1, "controller_hold": 120}
    run = pawl.start_run()
    # By the third report the hold window is long over: only the longer watch keeps the transaction open.
    wait_until(lambda: run.stderr.count("measuring") >= 3, "the hold window to pass")
    apps.set_target_port(lab, pawl.namespace, 7002, manager="port-operator")
    assert (run.wait().status, run.endings) == (3, [(None, "reverted_by_controller")])
    assert "port-operator" in run.json["reason"]

    assert pawl.run().json["outcome"] == "escalated"
    assert len(apps.writes_by_pawl(lab, pawl.namespace)) == 1


def test_an_object_made_again_under_the_same_name_is_not_touched(lab, pawl, broken_site):
    run = mid_transaction(pawl)
    os.kill(run.popen.pid, signal.SIGKILL)
    lab.kubectl("delete", "service/site", "-n", pawl.namespace)
    apps.apply(lab, pawl.namespace, apps.service())

    recovery = pawl("recover", "--json")
    assert (recovery.status, recovery.json["transactions"][0]["state"]) == (3, "undo_conflict")
    assert apps.target_port(lab, pawl.namespace) == 7000


def test_the_red_button_undoes_what_is_open_and_holds_until_resume(lab, pawl, broken_site):
    pawl.config["timing"]["lease"] = LONG_LEASE
    run = mid_transaction(pawl)
    assert "is open" in pawl.diagnose().json["notes"][0]
    stop = pawl("stop", "--json")
    assert [transaction["state"] for transaction in stop.json["transactions"]] == ["undone"]
    assert apps.target_port(lab, pawl.namespace) == 7001
    assert (run.wait().status, run.endings) == (3, [(None, "undone")])

    assert pawl.run().endings == [(None, "not_applied")]
    assert "Writes are stopped" in pawl("status").stdout
    pawl("resume")
    assert pawl.run().json["outcome"] == "resolved"


@pytest.mark.thorough
def test_a_commit_is_reverted_on_a_persons_word_and_the_return_of_the_fault_reopens_the_incident(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    incident = pawl.run().json["incident"]
    apps.set_target_port(lab, pawl.namespace, 7001)
    assert pawl.run().json["incident"] == incident
    story = pawl("show", incident, "--json").json
    assert story["episode"] == 2
    assert "the fix did not hold" in [event["detail"] for event in story["audit"]]

    first, latest = (attempt["transaction"] for attempt in story["attempts"])
    assert f"{latest} has changed service/site since" in pawl("undo", first, "--json").json["problems"][0]
    assert apps.target_port(lab, pawl.namespace) == 7000
    undone = pawl("undo", incident, "--json")
    assert (undone.status, [each["state"] for each in undone.json["transactions"]]) == (0, ["undone", "undone"])
    assert apps.target_port(lab, pawl.namespace) == 7001
    assert "nothing to undo" in pawl("undo", latest).stderr


@pytest.mark.thorough
def test_an_undo_that_is_killed_and_recovered_leaves_no_incident_resolved(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    incident, arrived, killed = pawl.run().json["incident"], threading.Event(), threading.Event()

    def hold_the_undo(request):
        if request.method == "PATCH" and "/services/" in request.path:
            arrived.set()
            killed.wait(60)

    with before_the_api(lab, pawl) as proxy:
        proxy.interfere = hold_the_undo
        undo = pawl.start("undo", incident)
        assert arrived.wait(120)
        undo.popen.kill()
        killed.set()
        assert pawl("recover", "--json").json["transactions"][0]["state"] == "undone"
    assert (apps.target_port(lab, pawl.namespace), pawl("show", incident, "--json").json["outcome"]) == (
        7001,
        "escalated",
    )


def test_after_an_undo_the_owners_next_server_side_apply_meets_no_conflict(lab, pawl):
    def release(mode):
        manifest = pawl.directory / "site.json"
        manifest.write_text(json.dumps(apps.workload(env=[{"name": "MODE", "value": mode}])))
        lab.kubectl("apply", "--server-side", "--field-manager=helm", "-n", pawl.namespace, "-f", str(manifest))
        apps.await_ready(lab, pawl.namespace, "deployment/site")

    release("first")
    with witnessed(lab, pawl):
        act = pawl.act("k8s.env_set", "deployment/site", "name=MODE", "value=useless")
        assert [state for _, state in act.endings] == ["undone"]
    release("second")
    [container] = lab.get("deployment", "site", pawl.namespace)["spec"]["template"]["spec"]["containers"]
    assert container["env"] == [{"name": "MODE", "value": "second"}]
