"""The model path on a real cluster. A scripted endpoint stands in for a capable model."""

import json

import pytest

from tests.support import apps
from tests.support.model_replies import finishing, looking, order, repairing, setting
from tests.support.picky import PLANTED, deploy_what_no_analyser_explains
from tests.support.scripted_model import SILENCE, calling, scripted

KEY = "sk-planted-key-0123456789"
STEADY = setting("deployment/site", "MODE", "steady")


def run(pawl, *flags):
    return pawl("run", "-n", pawl.namespace, *pawl.approval, "--json", *flags)


def test_a_model_repairs_what_no_analyser_can_and_sees_no_credential(lab, pawl, tmp_path):
    apps.deploy_a_scrape_target(lab, pawl.namespace)
    deploy_what_no_analyser_explains(lab, pawl.namespace)
    script = [
        looking("get deploy/site", "describe deploy/site", "logs deployment/site", "get cm/files", "changes all"),
        looking("get secrets", "get secret/login", "describe secret/login", "get nodes", "graph deploy/site")
        + calling("logs", target="svc/site", search="LOGIN|nothing", since=10)
        + calling("promql", query="vector(42)", minutes=5),
        calling("dry_run", actions=[order("k8s.patch", "deploy/site", edits=[{"path": "spec.replicsa", "value": 2}])])
        + calling("dry_run", actions=[STEADY]),
        repairing(STEADY),
    ]
    pawl.config["prometheus"] = {"url": lab.prometheus_url}
    pawl.environment["MODEL_KEY"], cassette = KEY, tmp_path / "cassette.json"
    with scripted(*script) as model:
        pawl.config["model"] = model.settings | {"api_key_env": "MODEL_KEY"}
        done = run(pawl, "--record", str(cassette))

    assert (done.json["outcome"], done.endings) == ("resolved", [("recovered", "committed")])
    assert (done.json["attempts"][0]["by_model"], done.json["causes"][0]["by_model"]) == (True, True)
    assert (done.json["model"]["calls"], set(model.keys)) == (4, {f"Bearer {KEY}"})
    for shown in ("colour: red", "db login [hidden]", "does not serve", "login  Opaque", "never read", "Ready"):
        assert shown in model.prompts[2]
    for shown in ("has the keys word", "allocatable", "-> configmap/files", "42 42 42", "replicsa", "risk: guarded"):
        assert shown in model.prompts[3]
    everything = json.dumps(model.requests) + cassette.read_text() + done.stdout + done.stderr
    assert [value for value in (*PLANTED.values(), KEY) if value in everything] == []


@pytest.mark.thorough
def test_a_model_may_correct_a_command_that_no_record_holds(lab, pawl):
    apps.apply(lab, pawl.namespace, apps.workload(command=["python", "-m", "http.server", "7100"]), apps.service())
    edit = {"path": "spec.template.spec.containers[name=main].command[3]", "value": "7000"}
    with scripted(repairing(order("k8s.patch", "deployment/site", edits=[edit]))) as model:
        pawl.config["model"] = model.settings | {"consult": "first"}
        pawl.config["timing"]["rollout"] = 20
        done = run(pawl)
    assert (done.json["outcome"], done.endings) == ("resolved", [("recovered", "committed")])


def test_a_harmful_plan_is_undone_and_the_model_is_told(lab, pawl, broken_site):
    harm = order("k8s.service_selector_set", "service/site", selector={"tier": "none"})
    script = [repairing(harm), finishing("repair", "service/site", finding=1)]
    with scripted(*script) as model:
        pawl.config["model"] = model.settings | {"consult": "first"}
        done = run(pawl)
    outcomes = [(attempt["by_model"], attempt["state"]) for attempt in done.json["attempts"]]
    assert (done.json["outcome"], outcomes) == ("resolved", [(True, "undone"), (False, "committed")])
    assert "regressed" in model.requests[1]["messages"][-1]["content"]
    assert lab.get("service", "site", pawl.namespace)["spec"]["selector"] == {"role": "site"}


def test_the_model_is_not_asked_about_a_settled_fault_and_can_overrule_its_repair_when_it_is(lab, pawl, broken_site):
    with scripted(finishing("do_nothing", ruled_out=["service/site"])) as model:
        pawl.config["model"] = model.settings
        assert (pawl.diagnose().json["causes"][0]["name"], model.requests) == ("site", [])
        done = run(pawl, "--ask", "we are moving the site to 7001")
    assert (done.json["outcome"], done.json["reason"]) == ("escalated", "the model advises doing nothing: see to it")
    assert apps.writes_by_pawl(lab, pawl.namespace) == []


@pytest.mark.thorough
def test_a_complaint_is_looked_into_although_all_looks_well_and_the_change_is_handed_over(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service())
    complaint = ["--ask", "the site is not fast since noon"]
    alone = pawl("diagnose", "-n", pawl.namespace, "--json", *complaint).json
    assert (alone["outcome"], "cannot use the words" in alone["notes"][0]) == ("healthy", True)
    assert any(note.startswith("deployment/site: ") for note in alone["notes"])
    assert "known-good" not in run(pawl, *complaint).stderr
    with scripted(repairing(order("k8s.scale", "deployment/site", replicas=2))) as model:
        pawl.config["model"] = model.settings
        reports = [
            pawl("diagnose", "-n", pawl.namespace, "--json", *complaint).json,
            run(pawl, *complaint).json,
            run(pawl, "--dry-run", *complaint).json,
        ]
    for report in reports:
        assert (report["outcome"], report["causes"][0]["by_model"]) == ("unknown", True)
        assert "kubectl" in report["change"]["kubectl"][0]
    assert apps.writes_by_pawl(lab, pawl.namespace) == []


@pytest.mark.thorough
def test_a_model_that_fails_leaves_the_analysers_answer_and_the_report_says_so(pawl, broken_site):
    for failure, told in [(SILENCE, "did not answer within"), (401, "401"), ("Sure!", "were unusable")]:
        with scripted(failure) as model:
            pawl.config["model"] = model.settings | {"consult": "first", "timeout": 3 if failure is SILENCE else 60}
            report = (run(pawl) if failure == "Sure!" else pawl.diagnose()).json
        assert (report["causes"][0]["name"], report["causes"][0]["by_model"]) == ("site", False)
        assert any(told in note and "analysers alone" in note for note in report["notes"])
    assert report["outcome"] == "resolved"
