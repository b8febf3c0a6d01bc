"""Reads the overall status and an incident's story from the ledger. Neither needs the cluster."""

from dataclasses import dataclass

from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.ledger.alerts import StoredAlert
from pawl.ledger.audit import AuditEvent
from pawl.ledger.breakers import Breaker
from pawl.ledger.calls import Call
from pawl.ledger.diagnoses import Diagnosis
from pawl.ledger.halts import Halt
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.pauses import Pause
from pawl.ledger.proposals import Proposal
from pawl.ledger.snoozes import Snooze
from pawl.ledger.transactions import Record
from pawl.service.lookup import incident_of

RECENT_INCIDENTS = 20
UNSEEN_DAYS = 7
MAX_ALERTS = 50


@dataclass(frozen=True)
class Status:
    """What waits for a person, what holds Pawl back, and the latest incidents."""

    halts: list[Halt]
    proposals: list[Proposal]
    transactions: list[Record]
    """Those that are open, or ended in a state that needs a person."""
    incidents: list[Incident]
    calls: list[Call]
    snoozes: list[Snooze]
    breakers: list[Breaker]
    expired_unseen: int
    pauses: list[Pause]


@dataclass(frozen=True)
class Story:
    """All that the ledger holds about one incident."""

    incident: Incident
    report: Report
    proposals: list[Proposal]
    audit: list[AuditEvent]
    diagnoses: list[Diagnosis]
    alerts: list[StoredAlert]
    calls: list[Call]
    """The pages that nobody has acknowledged."""
    snooze: Snooze | None
    pause: Pause | None
    undoable: list[str]
    """The transactions that an undo would take back."""


def status(ledger: Ledger) -> Status:
    return Status(
        halts=ledger.halts.all(),
        proposals=ledger.proposals.pending(),
        transactions=ledger.transactions.calling_for_a_person(),
        incidents=ledger.incidents.recent(RECENT_INCIDENTS),
        calls=ledger.calls.unanswered(),
        snoozes=ledger.snoozes.all(),
        breakers=ledger.breakers.all_open(),
        expired_unseen=ledger.proposals.expired_unseen(UNSEEN_DAYS),
        pauses=ledger.pauses.all(),
    )


def show(ledger: Ledger, subject: str) -> Story:
    """An incident's story, for a person to read. Its waiting proposal is marked as seen."""
    ledger.proposals.see(incident_of(ledger, subject).id)
    return story_of(ledger, subject)


def story_of(ledger: Ledger, subject: str) -> Story:
    """An incident's story. Its stored report is brought up to date with what has happened since."""
    incident = incident_of(ledger, subject)
    proposals, records = ledger.proposals.of(incident.id), ledger.transactions.of(incident.id)
    audit = ledger.audit.of(incident.id)
    stored = incident.report or Report(incident=incident.id, namespace=incident.namespace, outcome=incident.outcome)
    attempts, kind = [record.attempt for record in records], ledger.drills.kind_of(incident.drill)
    report = stored.model_copy(update={"attempts": attempts, "kind": kind, "namespace": incident.namespace})
    if incident.parent and not incident.report and incident.outcome is Outcome.UNKNOWN:
        report = report.model_copy(update={"reason": f"it is a branch of {incident.parent} that has not been run"})
    if incident.outcome is not stored.outcome:
        report = report.overtaken(incident.outcome, f"last event: {audit[-1].subject} {audit[-1].event}")
    if incident.outcome is Outcome.HEALTHY and stored.outcome is not Outcome.HEALTHY:
        report = report.model_copy(update={"severity": 0, "symptoms": []})
    return Story(
        incident=incident,
        report=report,
        proposals=proposals,
        audit=audit,
        diagnoses=ledger.diagnoses.of(incident.id),
        alerts=ledger.alerts.of(incident.id, MAX_ALERTS),
        calls=[call for call in ledger.calls.unanswered() if call.incident == incident.id],
        snooze=ledger.snoozes.over(incident.id, []),
        pause=next((pause for pause in ledger.pauses.all() if pause.incident == incident.id), None),
        undoable=[record.id for record in records if ledger.journal.leaves_a_change(record)],
    )
