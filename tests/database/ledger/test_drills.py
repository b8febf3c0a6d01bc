import pytest

from pawl.domain.reports import Report
from pawl.ledger.drills import DrillGrade
from tests.support.objects import NAMESPACE

KEY = "deployment/index"


def test_a_drill_and_a_real_incident_never_merge(ledger, start_run, incident):
    drill = ledger.drills.register("east", NAMESPACE, 600)
    practice = ledger.incidents.join(start_run(), KEY)
    elsewhere = ledger.incidents.join(start_run(namespace="b"), KEY)
    ledger.drills.end(drill, "example")
    assert (practice.drill, elsewhere.drill) == (drill, None)
    assert ledger.incidents.join(start_run(), KEY).id == incident != practice.id
    assert {each.id for each in ledger.incidents.recent(10)} == {incident, elsewhere.id}


def test_a_real_incident_is_never_left_to_a_drill(ledger, start_run):
    run = start_run()
    real = ledger.incidents.join(run, KEY).id
    ledger.incidents.conclude(Report(incident=real, outcome="escalated", covered=True))
    ledger.incidents.end(run)
    ledger.drills.register("east", NAMESPACE, 600)
    ledger.incidents.join(start_run(), "deployment/desk")
    assert [each.id for each in ledger.responders.without_a_responder("east", 0, 0)] == [real]


@pytest.mark.parametrize("is_earlier", [True, False])
def test_symptoms_are_left_only_to_an_incident_that_was_open_by_then(ledger, start_run, is_earlier):
    run = start_run()
    covered = ledger.incidents.join(run, KEY).id
    if is_earlier:
        ledger.incidents.join(start_run(), "deployment/desk")
    ledger.incidents.conclude(Report(incident=covered, outcome="escalated", covered=True))
    ledger.incidents.end(run)
    if not is_earlier:
        ledger.incidents.join(start_run(), "deployment/desk")
    assert [each.id for each in ledger.responders.without_a_responder("east", 0, 0)] == (
        [] if is_earlier else [covered]
    )


def test_a_drill_whose_process_died_lapses(ledger, start_run):
    ledger.drills.register("east", NAMESPACE, 0)
    assert ledger.incidents.join(start_run(), KEY).drill is None


def test_the_problem_is_named_only_once_the_agent_is_done(ledger):
    drill = ledger.drills.register("east", NAMESPACE, 600)
    assert ledger.database.rows("SELECT problem FROM drills") == [{"problem": None}]
    ledger.drills.end(drill, "example")
    assert ledger.database.rows("SELECT problem FROM drills") == [{"problem": "example"}]


def test_a_calibration_record_is_tagged_and_written_once(ledger, start_run):
    drill = ledger.drills.register("east", NAMESPACE, 600)
    incident = ledger.incidents.join(start_run(), KEY).id
    for _ in range(2):
        ledger.drills.calibrate(drill, DrillGrade(agent="pawl", cause=KEY, confidence=0.8, correct=False))
    stored = ledger.database.rows("SELECT drill, incident, confidence, correct FROM calibration")
    assert stored == [{"drill": drill, "incident": incident, "confidence": 0.8, "correct": False}]
