from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import psycopg
import pytest

from pawl.domain.states import ProposalState, State
from pawl.interfaces.slack import handlers
from pawl.ledger.queue import JobKind
from tests.support.slack.incidents import CLUSTER, Trouble, change
from tests.support.slack.people import PATIENCE, Person, until
from tests.support.slack.workspace import RATE_LIMITED, UNAVAILABLE


def at_once(transport, *payloads):
    with ThreadPoolExecutor(len(payloads)) as pool:
        assert list(pool.map(transport.send, payloads)) == [{}] * len(payloads)


def jobs(ledger):
    return [(job.kind, job.subject, job.actor) for job in ledger.jobs.due(CLUSTER)]


def test_an_approval_is_recorded_under_the_persons_name_and_queued(pawl, slack, ledger, trouble, ada):
    ada.name = "ada:token=<x>"

    assert ada.press(pawl.card(trouble.propose()), "Approve").startswith(f"You approved {trouble.proposal}.")
    assert jobs(ledger) == [(JobKind.RESUME, trouble.run.id, "ada-token-x (Slack U0ADA)")]
    card = pawl.card(trouble)
    assert "was approved by ada-token-x (Slack U0ADA)" in card.words
    until(lambda: {each.thread for each in slack.ephemerals} == {None, card.ts}, "the reply to show in the thread too")


@pytest.mark.parametrize("way_in", ["signing_secret", "app_token"])
def test_a_click_is_recorded_before_it_is_acknowledged(pawl, database, database_url, trouble, ada, monkeypatch):
    monkeypatch.setattr(handlers, "TIME_TO_RECORD", PATIENCE)
    click = ada.click(pawl.card(trouble.propose()), "Approve")
    blocked = "SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'proposals'::regclass"

    with ThreadPoolExecutor(1) as pool, psycopg.connect(database_url) as blocker:
        blocker.execute("LOCK pawl.proposals")
        acknowledged = pool.submit(ada.transport.send, click)
        until(lambda: database.rows(blocked), "the click to reach the ledger")
        assert not acknowledged.done()
        blocker.rollback()
        assert (acknowledged.result(), trouble.state) == ({}, ProposalState.APPROVED)


def test_a_rejection_needs_a_reason(pawl, ledger, transport, trouble, ada):
    form = ada.open_form(pawl.card(trouble.propose()))

    assert transport.send(ada.submission(form, " \n"))["errors"] == {"reason": "Give a reason."}
    assert trouble.state is ProposalState.PENDING
    assert "will not propose that plan again" in ada.reply_to(ada.submission(form, "<!channel> 9090 is right"))
    rejected = ledger.proposals.get(trouble.proposal)
    assert (rejected.state, rejected.note) == (ProposalState.REJECTED, "<!channel> 9090 is right")
    card = pawl.card(trouble)
    assert ("9090 is right" in card.words, "Approve" in card.buttons) == (True, False)
    assert not any(each.interpreted for each in (card, *pawl.thread(trouble)[1:]))


def test_a_form_that_does_not_open_is_explained(pawl, slack, trouble, ada):
    slack.faults["views.open"] = ["expired_trigger_id"]

    assert "Press Reject again" in ada.press(pawl.card(trouble.propose()), "Reject")
    assert trouble.state is ProposalState.PENDING


def test_someone_who_is_not_listed_changes_nothing(pawl, slack, ledger, transport, trouble, ada):
    trouble.propose().resolve().propose()
    ledger.pages.escalate(trouble.id, "episode 1", "a call")
    card, before = pawl.card(trouble), trouble.events
    eve = Person(slack, transport, "ada", "U0EVE")

    assert len(card.buttons) == 7
    replies = [eve.press(card, caption) for caption in card.buttons]
    replies.append(eve.reply_to(eve.submission(ada.open_form(card), "no")))
    assert all("did nothing: only Pawl's approvers may act" in reply for reply in replies)
    assert (trouble.events, jobs(ledger), slack.forms) == (before, [], {})


def test_two_people_answering_at_once_give_one_outcome(pawl, transport, trouble, ada, ben):
    card = pawl.card(trouble.propose())
    at_once(transport, ben.submission(ben.open_form(card), "too risky"), ada.click(card, "Approve"))
    until(lambda: ada.replies and ben.replies, "both replies")

    winner, loser = (ada, ben) if trouble.state is ProposalState.APPROVED else (ben, ada)
    assert winner.replies[0].startswith(f"You {trouble.state}")
    assert f"did nothing: {trouble.proposal} was already {trouble.state} by {winner.name}" in loser.replies[0]
    assert trouble.events.count("approved") + trouble.events.count("rejected") == 1


def test_a_double_click_on_any_button_acts_once(pawl, transport, trouble, ada):
    def twice(caption, event):
        card, seen = pawl.card(trouble), len(ada.replies)
        at_once(transport, ada.click(card, caption), ada.click(card, caption))
        until(lambda: len(ada.replies) == seen + 2, "both replies")
        assert sorted(reply.startswith(f"{caption} did nothing: ") for reply in ada.replies[seen:]) == [False, True]
        assert trouble.events.count(event) == 1

    trouble.propose()
    twice("Approve", "approved")
    trouble.resolve().escalate()
    twice("Acknowledge", "acknowledged")
    twice("Diagnosis wrong", "marked wrong")
    twice("Diagnosis right", "marked right")
    twice("Take over", "snoozed")
    twice("Hand back", "snooze ended")
    twice("Undo", "undo asked for")


def test_a_click_after_expiry_changes_nothing_and_the_card_offers_another_look(pawl, database, ledger, trouble, ada):
    card = pawl.card(trouble.propose())
    database.rows("UPDATE proposals SET expires_at = now()")

    assert "has expired, and nothing was changed" in ada.press(card, "Approve")
    assert (trouble.state, jobs(ledger)) == (ProposalState.EXPIRED, [])
    assert f"{trouble.proposal} expired, and was not applied" in pawl.card(trouble).words
    assert ada.press(card, "Look again") == f"Pawl will look at {trouble.id} again."
    assert jobs(ledger) == [(JobKind.REVIEW, "", "ada (Slack U0ADA)")]


def test_a_stale_card_cannot_approve_a_later_proposal(pawl, ledger, trouble, ada):
    stale = deepcopy(pawl.card(trouble.propose()))
    ledger.proposals.withdraw(trouble.proposal, "the target changed")
    trouble.propose(change(new=8081))

    assert "was already superseded" in ada.press(stale, "Approve")
    stale.buttons["Approve"]["value"] = trouble.id
    assert "there is no proposal" in ada.press(stale, "Approve")
    assert trouble.state is ProposalState.PENDING


def test_undo_takes_back_the_transaction_on_the_card(pawl, ledger, trouble, ada):
    card = pawl.card(trouble.propose().resolve().propose(change(new=8081)).resolve())

    assert "Earlier changes stay" in card.buttons["Undo"]["confirm"]["text"]["text"]
    assert trouble.record.id in ada.press(card, "Undo")
    assert jobs(ledger) == [(JobKind.UNDO, trouble.record.id, "ada (Slack U0ADA)")]
    assert pawl.card(trouble).headline == "Undo asked for, not done yet"
    assert pawl.card(trouble.end(State.OPEN).end(State.UNDONE)).headline == "Undone"
    assert card.buttons["Undo"]["value"] == ledger.transactions.of(trouble.id)[0].id


def test_an_undo_that_is_refused_twice_is_told_twice_and_can_be_asked_for_again(pawl, ledger, trouble, ada):
    trouble.propose().resolve()
    for _ in range(2):
        ada.press(pawl.card(trouble), "Undo")
        [job] = ledger.jobs.due(CLUSTER)
        ledger.pages.escalate(trouble.id, f"undo of {job.subject}", "another Pawl holds the Lease")
        ledger.jobs.finish(job)
        card = pawl.card(trouble)
        assert (card.headline, "Undo" in card.buttons) == ("Needs a person", True)
        ada.press(card, "Acknowledge")


def test_taking_over_withdraws_the_proposal(pawl, trouble, ada):
    assert "for 1 h" in ada.press(pawl.card(trouble.propose()), "Take over")

    card = pawl.card(trouble)
    assert (trouble.state, card.headline) == (ProposalState.SUPERSEDED, "Taken over")
    assert "ada (Slack U0ADA) has taken over" in card.words


def test_nobody_is_told_that_they_took_over_what_no_snooze_covers(pawl, ledger, ada):
    trouble = Trouble(ledger, by_hand=True).propose()

    assert "did nothing" in ada.press(pawl.card(trouble), "Take over")
    assert ledger.snoozes.all() == []


def test_an_outside_agents_proposal_can_be_taken_over(pawl, ledger, ada):
    trouble = Trouble(ledger, by_hand=True, unattended=True).propose()

    assert "for 1 h" in ada.press(pawl.card(trouble), "Take over")
    assert trouble.state is ProposalState.SUPERSEDED


def test_another_clusters_proposal_is_refused(pawl, ledger, trouble, ada):
    elsewhere, card = Trouble(ledger, cluster="west").propose(), pawl.card(trouble.propose())
    card.buttons["Approve"]["value"] = elsewhere.proposal

    assert "another cluster" in ada.press(card, "Approve")
    assert elsewhere.state is ProposalState.PENDING


def test_clicks_are_acknowledged_and_forms_open_while_the_ledger_hangs(pawl, database_url, transport, trouble, ada):
    card = pawl.card(trouble.propose())
    with psycopg.connect(database_url) as blocker:
        blocker.execute("LOCK pawl.proposals")
        for _ in range(20):
            transport.send(ada.click(card, "Approve"))
        assert ada.open_form(card)
        assert ada.replies == []

    until(lambda: len(ada.replies) == 20, "every reply")
    assert trouble.events.count("approved") == 1


def test_a_failing_ledger_is_admitted_without_its_details(pawl, database, trouble, ada):
    card = pawl.card(trouble.propose())
    database.rows("ALTER TABLE jobs RENAME TO unreachable")

    reply = ada.press(card, "Approve")
    assert "cannot reach its database, so this may or may not have been recorded" in reply
    assert "jobs" not in reply


def test_a_reply_outlasts_a_429_and_an_outage(pawl, slack, trouble, ada):
    slack.faults["chat.postEphemeral"] = [UNAVAILABLE, RATE_LIMITED]

    assert ada.press(pawl.card(trouble), "Take over").startswith("You have taken over")
