"""Resolves the ids that people type."""

from pawl.domain.errors import NotFoundError, RefusedError
from pawl.domain.redaction import printable
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.proposals import Proposal
from pawl.ledger.transactions import Record


def incident_of(ledger: Ledger, subject: str) -> Incident:
    """The incident with this id, or the one that this proposal or transaction belongs to."""
    subject = printable(subject.strip())
    part = ledger.proposals.get(subject) or ledger.transactions.get(subject)
    incident = ledger.incidents.get(part.incident if part else subject)
    if incident is None:
        raise NotFoundError(f"there is no incident, proposal or transaction {subject[:80]!r}: `pawl status` lists them")
    return incident


def waiting_proposal(ledger: Ledger, subject: str) -> Proposal:
    """The proposal with this id, or that of this transaction, or else the incident's latest."""
    proposals = ledger.proposals.of(incident_of(ledger, subject).id)
    if not proposals:
        raise NotFoundError(f"{subject} has no proposal")
    return next(
        (proposal for proposal in proposals if subject.strip() in (proposal.id, proposal.transaction)), proposals[-1]
    )


def changes_left_by(ledger: Ledger, subject: str) -> list[Record]:
    """What an undo of this incident, proposal or transaction would take back, oldest first."""
    incident, subject = incident_of(ledger, subject), subject.strip()
    proposal = ledger.proposals.get(subject)
    wanted = proposal.transaction if proposal else subject
    records = [record for record in ledger.transactions.of(incident.id) if wanted in (incident.id, record.id)]
    if left := list(filter(ledger.journal.leaves_a_change, records)):
        return left
    states = "".join(f"; {record.id} is {record.result.state}" for record in records)
    raise RefusedError(f"{subject} has left nothing to undo{states}")
