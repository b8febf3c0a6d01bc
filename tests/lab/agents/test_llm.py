"""The model path on a real cluster. A scripted endpoint stands in for a capable model."""

import json
import os
from pathlib import Path

import pytest

from tests.support import apps
from tests.support.picky import PLANTED, deploy_what_no_analyser_explains
from tests.support.scripted_model import SILENCE, blaming, looking, ordering, scripted

KEY = "sk-planted-key-0123456789"
TINY_MODEL = Path(__file__).parent / "cassettes" / "tiny-model.json"


def run(pawl, *flags):
    return pawl("run", "-n", pawl.namespace, *pawl.approval, "--json", *flags)


def test_a_model_repairs_what_no_analyser_can_and_sees_no_credential(lab, pawl, tmp_path):
    deploy_what_no_analyser_explains(lab, pawl.namespace)
    script = [
        looking("get deploy/site", "describe deploy/site", "logs deployment/site", "get cm/files", "changes all"),
        looking("get secrets", "get secret/login", "describe secret/login", "get nodes", "promql up", "get nonsense"),
        blaming("deployment/site", "its MODE is not steady"),
        ordering("k8s.env_set", "deployment/site", name="MODE", value="steady"),
    ]
    pawl.environment["MODEL_KEY"], cassette = KEY, tmp_path / "cassette.json"
    with scripted(*script) as model:
        pawl.config["model"] = model.settings | {"api_key_env": "MODEL_KEY"}
        done = run(pawl, "--record", str(cassette))

    assert (done.json["outcome"], done.endings) == ("resolved", [("recovered", "committed")])
    assert (done.json["attempts"][0]["by_model"], done.json["causes"][0]["by_model"]) == (True, True)
    assert (done.json["model"]["calls"], done.json["tokens"], set(model.keys)) == (4, 4040, {f"Bearer {KEY}"})
    for shown in ("colour: red", "db login [hidden]", "does not serve", "login  Opaque", "never read", "Ready"):
        assert shown in model.prompts[2]
    everything = json.dumps(model.requests) + cassette.read_text() + done.stdout + done.stderr
    assert [value for value in (*PLANTED.values(), KEY) if value in everything] == []


def test_a_harmful_plan_is_undone_and_the_model_is_told(lab, pawl, broken_site):
    script = [
        blaming("service/site"),
        ordering("k8s.service_selector_set", "service/site", selector={"tier": "none"}),
        '{"answer": {"causes": []}}',
    ]
    with scripted(*script) as model:
        pawl.config["model"] = model.settings | {"consult": "first"}
        done = run(pawl)
    outcomes = [(attempt["by_model"], attempt["state"]) for attempt in done.json["attempts"]]
    assert (done.json["outcome"], outcomes) == ("resolved", [(True, "undone"), (False, "committed")])
    assert "[attempts]" in model.prompts[2]
    assert lab.get("service", "site", pawl.namespace)["spec"]["selector"] == {"role": "site"}


@pytest.mark.thorough
def test_approval_in_advance_does_not_cover_a_models_plan_that_has_no_undo(lab, pawl):
    deploy_what_no_analyser_explains(lab, pawl.namespace)
    with scripted(blaming("deployment/site"), ordering("k8s.restart", "deployment/site")) as model:
        pawl.config["model"] = model.settings
        done = run(pawl)
    assert (done.json["outcome"], apps.writes_by_pawl(lab, pawl.namespace)) == ("awaiting_approval", [])


@pytest.mark.thorough
def test_a_model_that_fails_leaves_the_analysers_answer_and_the_report_says_so(pawl, broken_site):
    for failure, told in [(SILENCE, "did not answer within"), (429, "rate-limited"), ("Sure!", "were unusable")]:
        with scripted(failure) as model:
            pawl.config["model"] = model.settings | {"consult": "first", "timeout": 3 if failure is SILENCE else 60}
            report = (run(pawl) if failure == "Sure!" else pawl.diagnose()).json
        assert (report["causes"][0]["name"], report["causes"][0]["by_model"]) == ("site", False)
        assert any(told in note and "analysers alone" in note for note in report["notes"])
    assert report["outcome"] == "resolved"


def test_a_real_but_tiny_model_does_no_harm(lab, pawl, broken_site):
    """To record again, serve SmolLM2-135M-Instruct with llama.cpp, and set PAWL_TEST_MODEL_URL."""
    live = os.environ.get("PAWL_TEST_MODEL_URL")
    with scripted(500) as unused:
        limits = {"reply_tokens": 100, "max_steps": 3, "timeout": 250, "time_limit": 250}
        pawl.config["model"] = {
            "name": "smollm2-135m",
            "url": live or unused.settings["url"],
            "consult": "first",
            **limits,
        }
        done = run(pawl, "--record" if live else "--replay", str(TINY_MODEL))
    assert (done.json["outcome"], unused.requests) == ("resolved", [])
    assert done.json["model"]["calls"] == len(json.loads(TINY_MODEL.read_text())["interactions"]) > 1
    assert apps.target_port(lab, pawl.namespace) == 7000


@pytest.mark.thorough
def test_a_replay_of_another_incident_fails_and_changes_nothing(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service())
    apps.set_target_port(lab, pawl.namespace, 7002)
    with scripted(500) as unused:
        pawl.config["model"] = unused.settings | {"name": "smollm2-135m", "consult": "first", "reply_tokens": 100}
        done = run(pawl, "--replay", str(TINY_MODEL))
    assert (done.status, "the prompt has changed" in done.stderr, unused.requests) == (1, True, [])
    assert apps.writes_by_pawl(lab, pawl.namespace) == []
