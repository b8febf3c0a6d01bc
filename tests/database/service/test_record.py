"""What an incident's record keeps, and the post-mortem that is written from it. The cluster is a stand-in."""

import json
from contextlib import closing

import pytest

from pawl.domain.episodes import Diagnosis, Opening
from pawl.domain.errors import LedgerError
from pawl.domain.impact import Effect
from pawl.ledger.database import Database
from pawl.ledger.ledger import Ledger
from pawl.service import oncall, queries
from pawl.service.postmortem import postmortem
from pawl.service.views import StoryView
from tests.support import stored
from tests.support.objects import slo
from tests.support.past import opened
from tests.support.pawl import Pawl
from tests.support.slack.incidents import Trouble, cause


def view(ledger, incident):
    return StoryView.of(queries.story_of(ledger, incident))


def test_the_record_outlasts_an_undo_a_repair_by_hand_and_a_second_fault(stepped, ledger):
    service = stepped()
    service.cluster.misroute("index")
    service.settle()
    incident = ledger.proposals.pending()[0].incident
    [found] = view(ledger, incident).episodes
    for ask in (oncall.approve, oncall.undo):
        ask(ledger, incident, "ada")
        service.settle()
    assert view(ledger, incident).causes[0] == found.causes[0]
    service.cluster.mend("index")
    service.settle()
    service.cluster.crash("index")
    service.settle()

    first, second = view(ledger, incident).episodes
    assert (first.symptoms, first.causes[0], first.ending.outcome) == (found.symptoms, found.causes[0], "healthy")
    assert [edit.author for edit in first.edits] == ["kubectl-edit", "kubectl-patch"]
    assert ("port 80" in first.symptoms[0], "port 80" in str(second.symptoms), second.ending) == (True, False, None)
    text = postmortem(ledger, incident)
    for expected in [
        "## Episode 1: The cause, as it was found",
        "service/index was changed by kubectl-edit",
        "```sh\nkubectl ",
        "Verdict: it had helped",
        "Healthy: the symptoms ended without any change of Pawl's",
        "service/index was changed by kubectl-patch",
        "It has not ended: a person is being called.",
    ]:
        assert expected in text
    assert "pawl-undo" not in text


def test_a_later_account_of_the_same_object_is_kept_beside_the_first(ledger):
    trouble = Trouble(ledger).escalate()
    first, trouble.cause = trouble.cause, cause("Pawl knows no repair").model_copy(update={"confidence": 1})
    story = view(ledger, trouble.escalate().id)
    assert [each.summary for each in (*story.causes, *ledger.incidents.get(trouble.id).report.causes)] == [
        first.summary
    ] * 2
    assert [each.causes[0].summary for each in story.episodes[0].diagnoses] == [first.summary, "Pawl knows no repair"]


@pytest.mark.parametrize("statement", ["UPDATE episode_entries SET episode = 2", "DELETE FROM episode_entries"])
def test_the_record_is_append_only(ledger, statement):
    ledger.episodes.add(opened(ledger)[1].id, Opening(symptoms=["it is down"]))
    with pytest.raises(LedgerError, match="append-only"):
        ledger.database.rows(statement)


def test_impact_follows_the_measurements_and_only_notable_changes_are_announced(ledger):
    trouble = Trouble(ledger)
    [began] = ledger.database.rows("SELECT now() - interval '250 seconds' AS at")
    for failed in (29, 35, 100, 50):
        reading = slo(failed / 100, requests={"total": 100, "failed": failed})
        ledger.episodes.measure(trouble.id, Effect.of(reading, None, "purchases"), began["at"])
        assert view(ledger, trouble.id).impact.text == f"{failed}% of purchases fail, for 4 minutes"
    assert [each.detail for each in ledger.audit.of(trouble.id)[1:]] == ["100% of purchases fail"]
    trouble.propose().resolve()
    assert view(ledger, trouble.id).impact.text == "over after 4 minutes. At its worst: 100% of purchases fail"
    assert {"- At its worst: 100% of purchases fail", "- Duration: 4 minutes"} <= {
        *postmortem(ledger, trouble.id).splitlines()
    }


def test_incidents_of_the_last_release_get_their_whole_record(database_url, tmp_path):
    old = Pawl(tmp_path, "/nonexistent", database_url, "default")
    places = stored.load(stored.DIRECTORY / "schema-6.sql.gz", old)
    before = {row["namespace"]: row for row in old.sql("SELECT * FROM incidents")}
    grounds = {row["incident"]: row["grounds"] for row in old.sql("SELECT * FROM proposals")}
    resolved = before[places["resolved"]]["id"]
    later = {"outcome": "escalated", "symptoms": [{"key": "k", "kind": "slo", "value": 1, "summary": "a \0 too"}]}
    later["causes"] = [cause("another\0fault").model_dump(mode="json")]
    old.sql(
        "INSERT INTO audit (incident, subject, event, actor, detail) VALUES (%s, %s, 'reopened', '', '')",
        resolved,
        resolved,
    )
    reopening = "UPDATE incidents SET episode = 2, outcome = 'escalated', report = %s, updated_at = now() WHERE id = %s"
    old.sql(reopening, json.dumps(later), resolved)

    with closing(Database(database_url)) as database:
        ledger = Ledger(database)
        for role, namespace in places.items():
            incident = before[namespace]["id"]
            first, [named] = view(ledger, incident).episodes[0], grounds[incident]["causes"]
            assert first.symptoms == grounds[incident]["symptoms"] != []
            assert (first.causes[0].summary, first.causes[0].evidence) == (named["summary"], named["evidence"])
            assert (first.ending and first.ending.outcome) == ("resolved" if role == "resolved" else None)
        second = ledger.episodes.of(resolved)[1]
        assert (second.openings[0].symptoms, second.causes([])[0].summary) == (["a \0 too"], "another\0fault")
        assert "- Duration: " in postmortem(ledger, resolved)


def test_a_post_mortem_leaves_out_remote_guesses(ledger):
    trouble = Trouble(ledger).escalate()
    guess = cause("the moon is full").model_copy(update={"name": "moon", "confidence": 0.01})
    ledger.episodes.add(trouble.id, Diagnosis(causes=[trouble.cause, guess]))
    assert guess.summary in [each.summary for each in view(ledger, trouble.id).episodes[0].causes]
    assert (trouble.cause.summary in postmortem(ledger, trouble.id), "moon" in postmortem(ledger, trouble.id)) == (
        True,
        False,
    )
