"""The journal, the halts that stop it, and the trail that it leaves."""

import psycopg
import pytest

from pawl.domain.cases import Rationale
from pawl.domain.errors import LedgerError, RefusedError
from pawl.domain.reports import Report, TransactionResult
from pawl.domain.states import EntryState
from tests.support import past
from tests.support.objects import configmap, evidence, preview, ref, step

AWKWARD = "password=planted \x00 \\u0000 é 😀"
TUNING = configmap("tuning", {"motto": AWKWARD})
STEP = step(evidence(TUNING), "k8s.configmap_flag_set", ref("ConfigMap", "tuning"), key="motto", value="\x00")


def ended(record, state, reason=""):
    return record.model_copy(update={"result": TransactionResult(state=state, reason=reason)})


def outbox(ledger):
    return [
        row["event"] for row in ledger.database.rows("SELECT event FROM outbox JOIN audit ON id = audit ORDER BY id")
    ]


def test_the_inverse_is_stored_exactly_and_in_order(ledger, lock, record):
    first, second = (ledger.journal.intend(lock, record.id, STEP.writes[0], version, False) for version in "12")
    first = ledger.journal.mark(lock, first, EntryState.NOT_APPLIED, AWKWARD)
    assert ledger.journal.of(record.id) == [first, second]
    assert [change.new for change in second.inverse] == [AWKWARD]
    assert "planted" not in first.note


def test_every_document_can_hold_a_nul(ledger, lock, record, run, incident):
    change = preview(STEP)
    ledger.proposals.add("prop-2", run, "key", change, None, 900, Rationale())
    ledger.transactions.update(lock, ended(record, "undone", AWKWARD).model_copy(update={"previews": [change]}))
    ledger.incidents.conclude(Report(incident=incident, outcome="escalated", reason=AWKWARD, preview=change))
    assert ledger.proposals.get("prop-2").preview == change
    assert ledger.transactions.get(record.id).previews == [change]
    assert ledger.incidents.get(incident).report.preview == change
    assert "planted" not in str(ledger.audit.of(incident))


def test_a_halt_stops_new_writes_and_lets_an_undo_through(ledger, lock, record):
    def intend(for_undo):
        return ledger.journal.intend(lock, record.id, STEP.writes[0], "1", for_undo)

    ledger.halts.stop_everything("ada", "a bad night")
    ledger.halts.stop_everything("ben", "the same night")
    with pytest.raises(RefusedError, match="stopped by ada: a bad night"):
        intend(for_undo=False)
    undoing = intend(for_undo=True)
    assert [halt.actor for halt in ledger.halts.lift("east", "ben")] == ["ada"]
    assert [undoing, intend(for_undo=False)] == ledger.journal.of(record.id)
    assert outbox(ledger)[-3:] == ["writes stopped", "stop asked for again", "writes resumed"]


def test_a_failed_undo_halts_its_own_scope(ledger, lock, record):
    ledger.transactions.update(lock, ended(record, "undo_failed").model_copy(update={"scope": "namespace/library"}))
    places = [("east", "namespace/library"), ("east", "cluster"), ("east", "namespace/other"), ("west", "cluster")]
    assert [place for place in places if ledger.halts.over(*place)] == places[:2]
    assert [each.id for each in ledger.transactions.calling_for_a_person()] == [record.id]


def test_each_state_change_is_announced_once(ledger, lock, record):
    assert [each.id for each in ledger.transactions.unsettled()] == [record.id]
    for _ in range(2):
        ledger.transactions.update(lock, ended(record, "committed"))
    assert outbox(ledger) == ["opened", "proposed", "approved", "transaction open", "committed"]
    assert ledger.transactions.unsettled() == []


def test_an_injected_outbox_failure_takes_the_state_change_with_it(ledger, lock, record):
    ledger.database.rows("ALTER TABLE outbox ADD CONSTRAINT injected_failure CHECK (false) NOT VALID")
    with pytest.raises(LedgerError):
        ledger.transactions.update(lock, ended(record, "committed"))
    assert ledger.transactions.get(record.id).result.state == "open"


@pytest.mark.parametrize("tampering", ["UPDATE audit SET actor = 'x'", "DELETE FROM audit", "TRUNCATE audit CASCADE"])
def test_the_audit_trail_is_append_only(ledger, incident, tampering):
    with pytest.raises(psycopg.Error, match="append-only"), ledger.database.transaction() as db:
        db.execute(tampering)


def test_an_incident_is_no_longer_resolved_once_a_harmless_edit_is_undone(ledger):
    incident = past.played(ledger, TransactionResult(state="committed", verdict="harmless"))
    [record] = ledger.transactions.of(incident.id)
    undone = TransactionResult(state="undone", verdict="harmless")
    with ledger.locks.acquire(past.CLUSTER, "cluster", lease=60, patience=5, waiting=print) as lock:
        ledger.transactions.update(lock, record.model_copy(update={"result": undone}))
    assert ledger.incidents.get(incident.id).outcome == "escalated"
