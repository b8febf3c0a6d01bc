"""Real models' replies, put to today's tools and checks over the evidence of the recorded incident. It needs no lab.

The replies are Anthropic's Claude's, on the suite `field`, cold.

To add an incident, copy the two files that `pawl bench --model FILE --record DIR` wrote for it into `recordings`. The
endpoint has to have used chat completions. Nothing is read from a cluster, and there is no dry run and no verdict.
"""

from pathlib import Path
from types import SimpleNamespace

import pytest

from pawl.agents.llm import loop
from pawl.config import ModelConfig
from pawl.domain.conversation import Advice
from pawl.drills.mutants.evidence_files import read_evidence, write_evidence
from pawl.tools.cassettes import open_cassette
from pawl.tools.llm import ChatModel
from tests.support.model_replies import looking, order, repairing
from tests.support.model_sessions import ReaderStandIn, library, session_on
from tests.support.recordings import exchanges_in
from tests.support.scripted_model import scripted

RECORDINGS = sorted((Path(__file__).parent / "recordings").glob("*.json"))


def calls_that_worked(cassette, namespace):
    """Each call that the recorded run did not answer with a failure or a refusal."""
    exchanges = exchanges_in(cassette, namespace)
    results = {message.get("tool_call_id"): message["content"] for sent, _ in exchanges for message in sent}
    for _, completion in exchanges:
        for call in completion["choices"][0]["message"].get("tool_calls") or []:
            name = call["function"]["name"]
            if not results.get(call["id"], "").startswith((f">[{name} failed]", f">[{name} refused]", "Not run")):
                yield call["function"]


def replayed(cassette):
    """Checks the arguments of every call, and that the first conclusion is still accepted whole. Returns the advice."""
    session = session_on(read_evidence(cassette.with_suffix(".evidence.gz")))
    calls = list(calls_that_worked(cassette, session.namespace))
    for call in calls:
        loop.TOOLS[call["name"]].model_validate_json(call["arguments"])
    finish = next(call for call in calls if call["name"] == "finish")
    with scripted([finish]) as endpoint:
        advice = loop.step(ChatModel(ModelConfig(**endpoint.settings)), session, Advice())
    assert advice.conversation.turns[-1].results == ["Accepted."]
    said = loop.TOOLS["finish"].model_validate_json(finish["arguments"])
    planned = [call.target for call in advice.change.plan.calls] if advice.change else []
    assert said.decision == "do_nothing" or {session.ref_to(each.target) for each in said.actions} <= set(planned)
    return advice


@pytest.fixture
def knows_secrets(monkeypatch):
    """A model may blame a Secret, which is a kind that Pawl has to ask the cluster about."""
    kinds = {"secret": SimpleNamespace(group_kind="Secret", namespaced=True)}
    monkeypatch.setattr(ReaderStandIn, "discovery", SimpleNamespace(resource=lambda word: kinds[word.lower()]))


@pytest.mark.parametrize("cassette", RECORDINGS, ids=lambda path: path.stem)
def test_what_a_model_concluded_is_still_accepted(cassette, knows_secrets):
    assert replayed(cassette).has_concluded


def test_a_recording_of_the_stand_in_passes_until_its_plan_is_refused(tmp_path):
    cassette, unrelated = tmp_path / "library-1.json", repairing(order("k8s.scale", "deployment/mailer", replicas=3))
    write_evidence(cassette.with_suffix(".evidence.gz"), library())
    script = [looking("get deploy/index"), unrelated, repairing(order("k8s.scale", "deployment/index", replicas=3))]
    with scripted(*script) as endpoint:
        model = ChatModel(ModelConfig(**endpoint.settings), open_cassette(cassette, None, "library"))
        loop.consult(model, session_on(library()))
    assert replayed(cassette).change.plan.calls[0].params == {"replicas": 3}
    cassette.write_text(cassette.read_text().replace("deployment/index", "deployment/mailer"))
    with pytest.raises(AssertionError, match="not connected"):
        replayed(cassette)
