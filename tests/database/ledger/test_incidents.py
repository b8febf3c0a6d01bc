from functools import partial

import pytest

from pawl.domain.reports import Report

KEY = "deployment/index"


def test_runs_that_meet_the_same_trouble_at_once_share_an_incident(ledger, start_run, race):
    joined = race(*(partial(ledger.incidents.join, start_run(), KEY) for _ in range(8)))
    assert {(each.id, each.episode) for each in joined} == {(joined[0].id, 1)}


def test_other_trouble_is_another_incident(ledger, start_run, incident):
    others = [({}, "deployment/desk"), ({"namespace": "b"}, KEY), ({"cluster": "west"}, KEY), ({"by_hand": True}, KEY)]
    assert len({incident, *(ledger.incidents.join(start_run(**fields), key).id for fields, key in others)}) == 5


def test_a_run_keeps_its_incident_when_the_likeliest_cause_changes(ledger, run, incident):
    assert ledger.incidents.join(run, "deployment/desk").id == incident


@pytest.mark.parametrize(("minutes", "same"), [(9, True), (11, False)])
def test_the_cooldown_is_ten_minutes(ledger, start_run, incident, minutes, same):
    ledger.database.rows("UPDATE incidents SET updated_at = now() - %s * interval '1 minute'", minutes)
    assert (ledger.incidents.join(start_run(), KEY).id == incident) == same


@pytest.mark.parametrize(("outcome", "episode"), [("resolved", 2), ("healthy", 2), ("escalated", 1)])
def test_a_symptom_that_returns_starts_an_episode(ledger, start_run, incident, outcome, episode):
    ledger.incidents.conclude(Report(incident=incident, outcome=outcome))
    again = ledger.incidents.join(start_run(), KEY)
    assert (again.id, again.episode, again.outcome) == (incident, episode, "unhealthy")
    assert ("did not hold" in ledger.audit.of(incident)[-1].detail) == (outcome == "resolved")


def test_a_healthy_namespace_ends_only_its_own_escalations(ledger, start_run, incident):
    elsewhere = ledger.incidents.join(start_run(namespace="b"), KEY).id
    for each in (incident, elsewhere):
        ledger.incidents.conclude(Report(incident=each, outcome="escalated"))
    ledger.incidents.end_as_healthy("east", "library")
    assert ledger.incidents.get(incident).outcome == "escalated", "a run is still at work on it"
    for run in ledger.incidents.unfinished("east"):
        ledger.incidents.end(run.id)
    ledger.incidents.end_as_healthy("east", "library")
    assert [ledger.incidents.get(each).outcome for each in (incident, elsewhere)] == ["healthy", "escalated"]
