"""Finds what a person means by an id."""

from pawl.domain.errors import UsageError
from pawl.domain.redaction import printable
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.proposals import Proposal


def incident_of(ledger: Ledger, subject: str) -> Incident:
    """`subject` is the id of an incident, a proposal or a transaction."""
    subject = printable(subject.strip())
    part = ledger.proposals.get(subject) or ledger.transactions.get(subject)
    incident = ledger.incidents.get(part.incident if part else subject)
    if incident is None:
        raise UsageError(f"there is no incident, proposal or transaction {subject[:80]!r}: `pawl status` lists them")
    return incident


def waiting_proposal(ledger: Ledger, subject: str) -> Proposal:
    """The proposal with this id, or else its incident's latest."""
    proposals = ledger.proposals.of(incident_of(ledger, subject).id)
    if not proposals:
        raise UsageError(f"{subject} has no proposal")
    return next((proposal for proposal in proposals if proposal.id == subject.strip()), proposals[-1])
