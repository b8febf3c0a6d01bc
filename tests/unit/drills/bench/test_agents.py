"""What an agent with a model is started with. A stand-in takes the place of the lab, and a script that of the model."""

import sys
import time
from dataclasses import replace
from string import Template
from types import SimpleNamespace

import pytest

from benchmarks import kubectl_agent
from pawl.config import ModelConfig
from pawl.drills.bench.agent_env import AgentEnv
from pawl.drills.bench.agents import work
from pawl.drills.bench.variants import COMMAND, Ablation, Launcher, Variant
from pawl.drills.field.incidents import INCIDENTS
from tests.support.scripted_model import scripted

PROBLEM = replace(INCIDENTS[0], complaint="${front} is slow.")
ECHO = "import json, sys; print(json.dumps({'reason': '|'.join(sys.argv[1:])}))"


@pytest.fixture
def run(tmp_path):
    fixture = SimpleNamespace(
        namespace="team-0a1b2c",
        lab=SimpleNamespace(kubectl_path=tmp_path / "kubectl"),
        application=SimpleNamespace(owns_neighbours=False),
        fill=lambda text: Template(text).substitute(front="web"),
        pause=time.sleep,
    )
    variables = {"PAWL_CONFIG": str(tmp_path / "pawl.yaml"), "KUBECONFIG": "unused", "NAMESPACE": fixture.namespace}
    return lambda variant: work(fixture, AgentEnv(tmp_path, "agent", variables, 200, ()), variant, PROBLEM, 1)


def test_a_command_gets_the_complaint_and_the_model_at_an_address_of_its_own(run):
    with scripted('{"outcome": "healthy"}') as endpoint:
        model = ModelConfig(name="any", url=endpoint.settings["url"].replace("/v1", "/{namespace}/v1"))
        report = run(Variant(agent=COMMAND, command=(sys.executable, kubectl_agent.__file__), model=model))
    assert (endpoint.paths, endpoint.prompts) == (["/team-0a1b2c/v1/chat/completions"], ["web is slow."])
    assert (report.outcome, report.tokens) == ("healthy", 1010)


def test_pawl_is_told_the_complaint_only_with_a_model(run):
    alone = Variant(launcher=Launcher(label="echo", command=(sys.executable, "-c", ECHO)))
    with_model = alone.model_copy(update={"model": ModelConfig(name="any", url="http://127.0.0.1/v1")})
    assert ("--ask" in run(alone).reason, "|--ask|web is slow.|" in run(with_model).reason) == (False, True)
    assert "--ask" not in run(with_model.model_copy(update={"ablation": Ablation.NO_COMPLAINT})).reason
