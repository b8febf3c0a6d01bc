"""A model in the service's runs, and questions to it. Both the cluster and the model are stand-ins."""

import re
from contextlib import nullcontext
from dataclasses import replace

import pytest
from fastapi.testclient import TestClient

from pawl.domain.errors import ClusterError, OverloadedError
from pawl.interfaces.api.app import create_app
from pawl.interfaces.auth import Keyring
from pawl.interfaces.console.app import create_console
from pawl.orchestrator.nodes import investigate
from pawl.service import oncall, queries, questions, repair
from pawl.service.controller.manager import Manager
from pawl.service.views import StoryView
from tests.support.model_replies import finishing, order, repairing
from tests.support.objects import NAMESPACE
from tests.support.scripted_model import calling, scripted
from tests.support.stand_in_cluster import SETTINGS

ROLES = ("viewer", "approver")
ANSWER = calling("answer", text="Its <port> was wrong.", evidence=["80->nowhere"])


def routing(port):
    return repairing(order("k8s.patch", "service/index", edits=[{"path": "spec.ports[0].targetPort", "value": port}]))


def misrouted(stepped, model, **settings):
    service = stepped(model=model.settings | {"consult": "first"}, **settings)
    service.cluster.misroute("index")
    service.settle()
    return service, service.ledger.incidents.page(1, None, None, None)[0].id


def story(service, incident):
    return StoryView.of(queries.story_of(service.ledger, incident))


@pytest.mark.thorough
def test_the_model_learns_how_its_attempt_ended_and_tries_again_in_the_same_conversation(stepped):
    useless = repairing(order("k8s.patch", "service/index", edits=[{"path": "metadata.labels.a", "value": "b"}]))
    with scripted(useless, routing(8080)) as model:
        service, incident = misrouted(stepped, model, timing=SETTINGS["timing"] | {"deadline": 20})
        for _ in range(2):
            oncall.approve(service.ledger, incident, "ada")
            service.settle()
    told = story(service, incident)
    assert (told.outcome, [each.state for each in told.attempts]) == ("resolved", ["undone", "committed"])
    first, second = (request["messages"] for request in model.requests)
    assert (second[: len(first)], "It is undone" in second[-1]["content"]) == (first, True)
    assert (told.causes[0].by_model, told.model.calls) == (True, 2)


def test_a_model_that_says_to_do_nothing_has_a_person_called_and_nothing_proposed(stepped, ledger):
    with scripted(finishing("do_nothing")) as model:
        service, incident = misrouted(stepped, model)
    assert (story(service, incident).outcome, ledger.proposals.of(incident)) == ("escalated", [])
    assert ["advises doing nothing" in page.reason for page in ledger.pages.unanswered()] == [True]
    assert len(model.requests) == 1


def test_what_a_model_has_ruled_out_is_not_proposed_by_a_later_run_in_which_it_fails(stepped, ledger):
    with scripted(finishing("do_nothing"), 401) as model:
        service, incident = misrouted(stepped, model)
        oncall.investigate_again(ledger, incident, "ada")
        service.settle()
    assert (len(model.requests), ledger.proposals.of(incident)) == (2, [])
    assert any("ruled out the analysers' repairs of service/index" in note for note in story(service, incident).notes)


def dry_run_in(service, monkeypatch):
    monkeypatch.setattr(repair, "open_cluster_context", lambda *_: nullcontext(service.controller.ctx()))
    return repair.dry_run(service.controller.options, NAMESPACE)


def test_nor_does_a_dry_run_show_it(stepped, monkeypatch):
    with scripted(finishing("do_nothing"), 401) as model:
        report = dry_run_in(misrouted(stepped, model)[0], monkeypatch)
    assert report.preview is None
    assert any("ruled out the analysers' repairs of service/index" in note for note in report.notes)


def test_a_dry_run_does_not_show_what_a_person_has_rejected(stepped, ledger, monkeypatch):
    (service := stepped()).cluster.misroute("index")
    service.settle()
    [proposal] = ledger.proposals.pending()
    assert dry_run_in(service, monkeypatch).preview.digest == proposal.preview.digest
    oncall.reject(ledger, proposal.id, "ada", "not now")
    shown = dry_run_in(service, monkeypatch)
    assert shown.reason != f"dry run: {repair.NOTHING_CHANGED}" or shown.preview.digest != proposal.preview.digest


@pytest.mark.thorough
def test_if_the_model_fails_the_analysers_go_on(stepped, ledger):
    with scripted(401) as model:
        service, incident = misrouted(stepped, model)
    assert [proposal.preview.plan.by_model for proposal in ledger.proposals.pending()] == [False]
    assert any("the model failed" in note for note in story(service, incident).notes)


@pytest.fixture
def asked(stepped, tmp_path):
    """An incident that a model has handed over, with a client of the API and the console."""
    for role in ROLES:
        (tmp_path / role).write_text(f"secret-of-the-{role}")
    with scripted(finishing("hand_over", "service/index"), ANSWER, routing(8080)) as model:
        service, incident = misrouted(stepped, model)
        tokens = [{"name": role, "roles": [role], "secret": {"file": str(tmp_path / role)}} for role in ROLES]
        manager = Manager(service.controller, [], None)
        keyring = Keyring(service.controller.settings.model_validate({"tokens": tokens}).tokens)
        yield service, incident, TestClient(create_app(manager, keyring, create_console(manager, keyring), None))


def test_the_api_answers_a_question_and_a_complaint_and_stores_nothing(asked, ledger):
    service, incident, client = asked

    def ask(path, text="why?", role="approver"):
        return client.post(
            f"/api/v1/{path}/ask", json={"text": text}, headers={"Authorization": f"Bearer secret-of-the-{role}"}
        )

    def stored():
        return [ledger.database.rows(f"SELECT * FROM {table}") for table in ("audit", "runs", "proposals", "jobs")]

    before, about_it = stored(), f"incidents/{incident}"
    found = ask(about_it).json()
    assert (found["answer"], found["model"]["calls"]) == ("Its <port> was wrong.", 1)
    assert found["citations"] == ["services, at the time: service/index: 80->nowhere; selects app=index"]
    report = ask("namespaces/library", "index is down").json()
    assert (report["outcome"], "8080" in report["change"]["kubectl"][0]) == ("unhealthy", True)
    assert (stored(), service.cluster.is_broken("index")) == (before, True)

    refused = [ask(about_it, role="viewer"), ask(about_it, " "), ask(about_it, "y" * 10_001), ask("incidents/inc-0")]
    assert [response.status_code for response in refused] == [403, 400, 400, 404]


def test_the_console_answers_both_too(asked):
    _, incident, client = asked
    csrf = re.search(
        r'name="csrf" value="(\w+)"', client.post("/console/sign-in", data={"token": "secret-of-the-approver"}).text
    )[1]
    for path in (f"/console/incidents/{incident}/ask", "/console/ask"):
        assert f'href="{path}"' in client.get(f"/console/incidents/{incident}").text
        assert f'action="{path}"' in client.get(path).text
    page = client.post(f"/console/incidents/{incident}/ask", data={"csrf": csrf, "text": "why?"}).text
    assert ("Its &lt;port&gt; was wrong." in page, "80-&gt;nowhere" in page) == (True, True)
    page = client.post("/console/ask", data={"csrf": csrf, "namespace": "library", "text": "it is down"}).text
    assert ("is misconfigured" in page, "kubectl" in page) == (True, True)


@pytest.mark.thorough
def test_with_no_model_pawl_says_so_and_reports_on_what_the_question_names(asked):
    service, incident, _ = asked
    found = questions.answer(replace(service.controller.ctx(), model=None), incident, "Why is index not working?")
    assert (found.answer, "cannot use the words" in found.notes[0]) == (None, True)
    assert any(note.startswith("service/index: ") and "nowhere" in note for note in found.notes)


@pytest.mark.thorough
def test_while_the_cluster_is_down_a_question_is_answered_from_the_record_and_a_complaint_is_unknown(asked):
    def failing(*_):
        raise ClusterError("injected outage")

    service, incident, _ = asked
    service.cluster.get = service.cluster.list_all = failing
    found = questions.answer(service.controller.ctx(), incident, "why?")
    assert (bool(found.citations), found.notes) == (True, ["the namespace cannot be read now: injected outage"])
    assert questions.investigate(service.controller.ctx(), "library", "it is down").outcome == "unknown"


@pytest.mark.thorough
def test_only_a_few_questions_are_answered_at_once(stepped):
    def asking_again(_):
        try:
            questions.investigate(service.controller.ctx(), "library", "and now?")
        except OverloadedError as error:
            refusals.append(str(error))
        return finishing("do_nothing")

    with scripted(asking_again) as model:
        service, refusals = stepped(model=model.settings), []
        assert questions.investigate(service.controller.ctx(), "library", "is all well?").outcome == "healthy"
    assert (len(model.requests), len(refusals)) == (questions.MAX_AT_ONCE, 1)


def test_symptoms_that_end_with_an_undo_are_not_said_to_have_ended_by_themselves(stepped, monkeypatch):
    with scripted(routing("elsewhere")) as model:
        service, incident = misrouted(stepped, model, timing=SETTINGS["timing"] | {"deadline": 20})
        reason_to_stop = investigate.reason_to_stop
        monkeypatch.setattr(
            investigate, "reason_to_stop", lambda undone: service.cluster.mend("index") or reason_to_stop(undone)
        )
        oncall.approve(service.ledger, incident, "ada")
        service.settle()
    told = story(service, incident)
    assert (told.outcome, f"Pawl undid {told.attempts[0].transaction}" in told.reason) == ("healthy", True)
