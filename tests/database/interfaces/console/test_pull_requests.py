"""A stored pull request, as each interface shows it."""

import json

import pytest

from pawl.domain.git import GitLocation, Stage
from pawl.domain.objects import Ref
from pawl.domain.plans import Write
from pawl.domain.states import EntryState, ProposalState
from pawl.interfaces.slack.card import card_of
from pawl.ledger.pull_requests import Progress
from pawl.service import queries
from pawl.service.external_agents.proposals import outcome_of
from pawl.service.postmortem import postmortem
from pawl.service.views import StoryView
from tests.support.past import CLUSTER, HELPED, attempted, change, opened, proposed
from tests.support.reconcilers import BAD, GOOD
from tests.support.reconcilers import URL as REPOSITORY

URL = "https://git.example.test/pulls/7"


def locked(ledger):
    return ledger.locks.acquire(CLUSTER, "cluster", lease=60, patience=5, waiting=print)


def test_one_that_waits_has_its_incident_and_is_shown_without_credentials(ledger, client):
    run, incident, _ = opened(ledger)
    proposal = proposed(ledger, run).id
    ledger.proposals.decide(proposal, ProposalState.APPROVED, "ada")
    with locked(ledger) as lock:
        for _ in range(2):
            ledger.pull_requests.begin(lock, proposal, Progress())
        [record] = ledger.pull_requests.due(CLUSTER)
        status = record.status.model_copy(update={"stage": Stage.OPEN, "url": URL, "problem": "password=planted-one"})
        report = incident.overtaken("awaiting_merge", "")
        ledger.pull_requests.update(lock, record.model_copy(update={"status": status}), 60, report, call=False)
    ledger.incidents.end(run.id)
    ledger.incidents.end_as_healthy_if_idle(incident.id, "the symptoms paused")
    story = StoryView.of(queries.story_of(ledger, incident.id))
    assert (story.outcome, story.responder.kind) == ("awaiting_merge", "pull_request")
    assert (ledger.responders.without_a_responder(CLUSTER, 0, 0), ledger.pull_requests.due(CLUSTER)) == ([], [])
    shown = [
        client().get(f"/incidents/{incident.id}").text,
        str(card_of(story, 60).parts),
        postmortem(ledger, incident.id),
        json.dumps(outcome_of(ledger, ledger.proposals.get(proposal)).model_dump(mode="json")["pull_request"]),
    ]
    assert [("pulls/7" in each, "planted" in each) for each in shown] == [(True, False)] * 4


def test_the_commit_under_a_pause_leaves_a_pull_request_due_and_the_pause_ends_in_a_call(ledger):
    run, _, _ = opened(ledger)
    pause = Write(verb="patch", target=Ref(kind="Application", namespace="argocd", name="shop"), pauses_sync=True)
    transaction = attempted(
        ledger, proposed(ledger, run, preview=change().model_copy(update={"pauses": [pause]})), HELPED
    )
    with locked(ledger) as lock:
        ledger.journal.mark(lock, ledger.journal.intend(lock, transaction, pause, "1", False), EntryState.APPLIED)
    assert [each.status.stage for each in ledger.pull_requests.due(CLUSTER)] == ["opening"]
    ledger.pull_requests.call_for_overdue(CLUSTER, patience=3_600)
    assert ledger.pages.unanswered() == []
    ledger.pull_requests.call_for_overdue(CLUSTER, patience=0)
    [call] = ledger.pages.unanswered()
    assert "The sync of application/shop is paused" in call.reason


@pytest.mark.parametrize(("waits_for_a_schedule", "calls"), [(True, 0), (False, 1)])
def test_nobody_is_called_while_a_synced_change_only_waits_for_a_cronjob(ledger, waits_for_a_schedule, calls):
    run, incident, _ = opened(ledger)
    proposal = proposed(ledger, run).id
    ledger.proposals.decide(proposal, ProposalState.APPROVED, "ada")
    with locked(ledger) as lock:
        ledger.pull_requests.begin(lock, proposal, Progress(waits_for_a_schedule=waits_for_a_schedule))
        [record] = ledger.pull_requests.due(CLUSTER)
        record = record.model_copy(update={"status": record.status.model_copy(update={"stage": Stage.SYNCED})})
        ledger.pull_requests.update(lock, record, 60, incident.overtaken("awaiting_merge", ""), call=False)
    ledger.pull_requests.call_for_overdue(CLUSTER, patience=0)
    assert len(ledger.pages.unanswered()) == calls


def test_each_interface_says_where_in_git_a_change_belongs(ledger, client):
    place = GitLocation(repository=REPOSITORY, revision="main", values_files=["prod.yaml"], suspect=BAD, last_good=GOOD)
    run, incident, _ = opened(ledger)
    proposed(ledger, run, preview=change().model_copy(update={"git": [place], "warnings": [str(place)]}))
    story = StoryView.of(queries.story_of(ledger, incident.id))
    shown = [client().get(f"/incidents/{incident.id}").text, str(card_of(story, 60).parts), story.model_dump_json()]
    facts = ["shop/deploy", "prod.yaml", BAD[:12], GOOD[:12], "git revert -m 1"]
    assert [[fact for fact in facts if fact not in each] for each in shown] == [[]] * 3
