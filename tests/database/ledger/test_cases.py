import pytest

from pawl.domain.errors import UsageError
from pawl.domain.plans import Cause
from pawl.ledger.drills import DrillGrade
from pawl.service import governance
from tests.support.objects import NAMESPACE, ref
from tests.support.past import CLUSTER, CUT_SHORT, HELPED, TARGET, USELESS, opened, played


def precedents(ledger):
    return ledger.cases.precedents(CLUSTER, NAMESPACE)


def test_a_case_keeps_its_occurrences_the_confirmed_cause_and_only_a_verified_resolution(ledger):
    played(ledger, USELESS, key=TARGET)
    assert precedents(ledger) == []
    incident = played(ledger, HELPED, key=TARGET)
    governance.mark(ledger, incident.id, True, "ada")
    [precedent] = precedents(ledger)
    assert (str(precedent.confirmed.ref), precedent.confirmed.by) == (TARGET, "ada")
    assert [each.held for each in precedent.resolutions] == [True]

    assert opened(ledger)[1].episode == 2
    assert ledger.cases.count(incident.id).occurrences == 1
    assert [each.held for each in precedents(ledger)[0].resolutions] == [False]


def test_a_drill_is_an_occurrence_and_leaves_the_real_resolution_alone(ledger):
    real = played(ledger, HELPED, key=TARGET)
    before = precedents(ledger)
    drill = ledger.drills.register(CLUSTER, NAMESPACE, 600)
    practice = played(ledger, HELPED, key=TARGET, drill=drill)
    governance.mark(ledger, practice.id, False, "ada", "deployment/desk")
    beside = played(ledger, HELPED, key=TARGET)
    assert len({real.id, practice.id, beside.id}) == 3
    assert precedents(ledger) == before
    assert ledger.cases.count(beside.id).model_dump() == {"occurrences": 2, "drills": 1, "lessons": []}


def test_a_rehearsal_writes_to_memory_and_stays_marked_as_injected(ledger):
    drill = ledger.drills.register(CLUSTER, NAMESPACE, 600, learns=True)
    governance.mark(ledger, played(ledger, HELPED, drill=drill).id, True, "ada")
    [precedent] = precedents(ledger)
    assert ["an injected fault" in lesson for lesson in precedent.lessons] == [True, True]


def test_calibration_keeps_drills_apart_and_a_persons_word_beats_the_measurement(ledger):
    played(ledger, HELPED, confidence=0.9)
    played(ledger, USELESS, confidence=0.6)
    played(ledger, CUT_SHORT, confidence=0.3)
    governance.mark(ledger, played(ledger, HELPED, confidence=0.9).id, False, "ada")
    drill = ledger.drills.register(CLUSTER, NAMESPACE, 600)
    played(ledger, HELPED, drill=drill, confidence=0.8)
    ledger.drills.calibrate(drill, DrillGrade(agent="pawl", cause=TARGET, confidence=0.8, correct=False))

    real, drills = governance.calibration(ledger).model_dump().values()
    assert [real[count] for count in ("diagnoses", "marked", "measured", "unknown")] == [4, 1, 2, 1]
    assert real["brier"] == pytest.approx((0.1**2 + 0.6**2 + 0.9**2) / 3, abs=1e-4)
    assert [(band["low"], band["diagnoses"], band["right"]) for band in real["bands"]] == [(0.6, 1, 0), (0.9, 2, 0.5)]
    assert (drills["diagnoses"], drills["brier"]) == (1, 0.64)


@pytest.mark.parametrize(("right", "cause", "note"), [(True, TARGET, ""), (False, None, "why"), (False, "index", "")])
def test_a_mark_that_makes_no_sense_is_refused_whole(ledger, right, cause, note):
    incident = played(ledger, HELPED)
    with pytest.raises(UsageError):
        governance.mark(ledger, incident.id, right, "ada", cause, note)
    assert [each.correct for each in ledger.diagnoses.of(incident.id)] == [None]


def test_ruling_out_one_cause_keeps_another_that_was_confirmed(ledger):
    _, incident, first = opened(ledger)
    other = Cause(**dict(ref("Service", "desk")), summary="its port is wrong", confidence=0.5)
    ledger.diagnoses.record("diag-2", incident.id, other)

    def remembered(diagnosis, right):
        governance.mark(ledger, diagnosis, right, "ada")
        [precedent] = precedents(ledger)
        return [each and str(each.ref) for each in (precedent.confirmed, precedent.refuted)]

    assert remembered(first, True) == [TARGET, None]
    assert remembered("diag-2", False) == [TARGET, "service/desk"]
    assert remembered(first, False) == [None, TARGET]
    assert remembered(first, True) == [TARGET, None]


def test_rehearsals_do_not_crowd_a_real_case_out_of_memory(ledger, monkeypatch):
    monkeypatch.setattr("pawl.ledger.cases.MAX_PRECEDENTS", 2)
    played(ledger, HELPED)
    drill = ledger.drills.register(CLUSTER, NAMESPACE, 600, learns=True)
    for _ in range(3):
        played(ledger, HELPED, drill=drill)
    assert [each.kind for each in precedents(ledger)] == ["rehearsal", "rehearsal", "real"]


def test_saying_the_same_of_an_incident_again_counts_once(ledger):
    incident = [opened(ledger)[1] for _ in range(3)][-1]
    governance.mark(ledger, incident.id, True, "ada")
    assert (len(ledger.diagnoses.of(incident.id)), governance.calibration(ledger).real.marked) == (3, 1)
