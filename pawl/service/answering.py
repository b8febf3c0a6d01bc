"""Approve, reject, undo and investigate again. They only write to the ledger, and queue slow work for the workers."""

from pawl.domain.errors import RefusedError
from pawl.domain.reports import Report
from pawl.domain.states import ProposalState
from pawl.ledger.calls import UNDO_ASKED
from pawl.ledger.incidents import Incident
from pawl.ledger.jobs import Job, Task
from pawl.ledger.ledger import Ledger
from pawl.ledger.proposals import Proposal
from pawl.service.lookup import changes_left_by, incident_of, waiting_proposal


def approve(ledger: Ledger, subject: str, actor: str) -> Proposal:
    """Approves a proposal, and queues its run to resume.

    `subject` is the proposal, or the incident that waits for it.
    """
    proposal = waiting_proposal(ledger, subject)
    ledger.proposals.decide(proposal.id, ProposalState.APPROVED, actor)
    _queue(ledger, incident_of(ledger, proposal.incident), Task.RESUME, proposal.run, actor)
    return waiting_proposal(ledger, proposal.id)


def reject(ledger: Ledger, subject: str, actor: str, reason: str, overrule: bool = False) -> Report:
    """Rejects a proposal, and escalates its incident.

    With `overrule`, even one that is approved but not yet applied.
    """
    proposal = waiting_proposal(ledger, subject)
    ledger.proposals.decide(proposal.id, ProposalState.REJECTED, actor, reason, overrule)
    incident = incident_of(ledger, proposal.incident)
    why = ": ".join(filter(None, [f"{proposal.id} was rejected by {actor}", reason]))
    ended = incident.escalated(why)
    ledger.incidents.conclude(ended)
    ledger.incidents.end(proposal.run)
    return ended


def undo(ledger: Ledger, subject: str, actor: str) -> list[str]:
    """Queues an undo, and returns the ids of the transactions that it will revert."""
    incident, left = incident_of(ledger, subject), [record.id for record in changes_left_by(ledger, subject)]
    if not _queue(ledger, incident, Task.UNDO, subject.strip(), actor):
        raise RefusedError(f"the undo of {', '.join(left)} has already been asked for")
    ledger.audit.tell(incident.id, subject.strip(), UNDO_ASKED, ", ".join(left), actor)
    return left


def look_again(ledger: Ledger, subject: str, actor: str) -> Incident:
    """Queues a new investigation, as after a proposal has expired or a person has changed something."""
    incident = incident_of(ledger, subject)
    if snooze := ledger.snoozes.over(incident.id, []):
        raise RefusedError(f"{snooze}. End that first")
    if (drill := ledger.drills.get(incident.drill)) and not drill.is_open:
        raise RefusedError(f"{incident.id} was a drill, and it is over")
    ledger.calls.acknowledge(incident.id, actor)
    if _queue(ledger, incident, Task.REVIEW, incident.drill or "", actor):
        ledger.audit.tell(incident.id, incident.id, "look asked for", actor=actor)
    return incident


def _queue(ledger: Ledger, incident: Incident, task: Task, subject: str, actor: str) -> bool:
    place = {"cluster": incident.cluster, "namespace": incident.namespace}
    return ledger.jobs.add(Job(**place, kind=task, subject=subject, actor=actor))
