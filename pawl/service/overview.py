"""What the ledger holds, for a person who has just been woken. None of it needs the cluster."""

import os
from dataclasses import dataclass

from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.reports import Report
from pawl.domain.states import Outcome, ProposalState
from pawl.home import home
from pawl.ledger.audit import AuditEvent
from pawl.ledger.embedded import EmbeddedServer
from pawl.ledger.halts import Halt
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import open_ledger
from pawl.ledger.proposals import Proposal
from pawl.ledger.transactions import Record
from pawl.service.lookup import incident_of

RECENT_INCIDENTS = 20


@dataclass(frozen=True)
class Status:
    halts: list[Halt]
    proposals: list[Proposal]
    transactions: list[Record]
    """Those that are open, or ended in a state that calls a person."""
    incidents: list[Incident]


@dataclass(frozen=True)
class Story:
    incident: Incident
    report: Report
    proposals: list[Proposal]
    audit: list[AuditEvent]


def status() -> Status:
    with open_ledger() as ledger:
        waiting = [proposal for proposal in ledger.proposals.waiting() if proposal.state is ProposalState.PENDING]
        troubled = ledger.transactions.calling_for_a_person()
        return Status(ledger.halts.all(), waiting, troubled, ledger.incidents.recent(RECENT_INCIDENTS))


def show(subject: str) -> Story:
    with open_ledger() as ledger:
        incident = incident_of(ledger, subject)
        stored = incident.report or Report(incident=incident.id, namespace=incident.namespace, outcome=incident.outcome)
        update: dict[str, object] = {"attempts": [record.attempt for record in ledger.transactions.of(incident.id)]}
        audit = ledger.audit.of(incident.id)
        if incident.outcome is not stored.outcome:
            latest = f"last event: {audit[-1].subject} {audit[-1].event}"
            update |= {"outcome": incident.outcome, "reason": latest, "proposal": None, "preview": None}
        if incident.outcome is Outcome.HEALTHY:
            update |= {"severity": 0, "symptoms": []}
        return Story(incident, stored.model_copy(update=update), ledger.proposals.of(incident.id), audit)


def resume(actor: str) -> list[Halt]:
    with open_ledger() as ledger:
        return ledger.halts.lift(actor)


def stop_database() -> bool:
    """False if the embedded server was not running."""
    if os.environ.get("PAWL_DATABASE_URL"):
        raise UsageError("PAWL_DATABASE_URL is set, and that server is not Pawl's to stop")
    server = EmbeddedServer(home())
    if server.exists and server.is_running():
        with open_ledger() as ledger:
            if ledger.locks.held():
                raise RefusedError("another Pawl command is using the database: let it finish, or `pawl stop` it")
    return server.stop()
