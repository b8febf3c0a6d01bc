"""The forms of an on-call engineer: approve, reject, undo, acknowledge, take over, and mark a diagnosis."""

from typing import Literal

from fastapi import APIRouter, Response

from pawl.domain.errors import NotFoundError, RefusedError
from pawl.domain.redaction import printable
from pawl.interfaces.console.auth import Approver, PageVisit
from pawl.ledger.proposals import Proposal
from pawl.service import governance, oncall
from pawl.service.queries import changes_left_by, incident_of
from pawl.service.summaries import in_utc
from pawl.service.views import IncidentView, TransactionView

router = APIRouter()


@router.post("/proposals/{proposal}/approve")
def approve_form(visit: Approver, proposal: str) -> Response:
    approved = oncall.approve(visit.ledger, _proposal_by_id(visit, proposal).id, visit.actor)
    return visit.done(f"You approved {approved.id}.", f"/incidents/{approved.incident}")


@router.post("/proposals/{proposal}/reject")
def reject_form(visit: Approver, proposal: str) -> Response:
    found = _proposal_by_id(visit, proposal)
    oncall.reject(visit.ledger, found.id, visit.actor, visit.field("reason"))
    return visit.done(f"You rejected {found.id}. It will not be proposed again here.", f"/incidents/{found.incident}")


@router.get("/incidents/{subject}/undo")
def undo_page(visit: Approver, subject: str) -> Response:
    """Asks to confirm an undo. `subject` is the incident, or one of its transactions."""
    incident, left = incident_of(visit.ledger, subject), changes_left_by(visit.ledger, subject)
    attempts = list(map(TransactionView.of, left))
    return visit.page("undo.html", incident=IncidentView.of(incident), subject=subject, attempts=attempts)


@router.post("/incidents/{subject}/undo")
def undo_form(visit: Approver, subject: str) -> Response:
    if visit.field("confirmed").split() != [record.id for record in changes_left_by(visit.ledger, subject)]:
        raise RefusedError("what there is to undo is not what you confirmed: look at it again")
    undone = oncall.undo(visit.ledger, subject, visit.actor)
    return visit.back_to_incident(subject, f"You asked for the undo of {', '.join(undone)}.")


@router.post("/incidents/{incident}/acknowledge")
def acknowledge_form(visit: Approver, incident: str) -> Response:
    ended = oncall.acknowledge(visit.ledger, incident, visit.actor)
    notice = "You acknowledged the call." if ended else "It was no longer calling for anyone."
    return visit.back_to_incident(incident, notice)


@router.post("/incidents/{incident}/look")
def look_form(visit: Approver, incident: str) -> Response:
    oncall.investigate_again(visit.ledger, incident, visit.actor)
    return visit.back_to_incident(incident, "You asked Pawl to look again.")


@router.get("/incidents/{incident}/take-over")
def take_over_page(visit: Approver, incident: str) -> Response:
    found = IncidentView.of(incident_of(visit.ledger, incident))
    return visit.page("take_over.html", incident=found, seconds=visit.controller.settings.take_over_for)


@router.post("/incidents/{incident}/take-over")
def take_over_form(visit: Approver, incident: str) -> Response:
    scope, seconds = oncall.incident_scope(visit.ledger, incident), visit.controller.settings.take_over_for
    snooze = oncall.snooze(visit.ledger, scope, seconds, visit.actor, visit.field("reason"))
    return visit.back_to_incident(incident, f"You took over until {in_utc(snooze.until)}.")


@router.post("/incidents/{incident}/hand-back")
def hand_back_form(visit: Approver, incident: str) -> Response:
    oncall.end_snooze(visit.ledger, oncall.incident_scope(visit.ledger, incident), visit.actor)
    return visit.back_to_incident(incident, "You handed the incident back to Pawl.")


@router.post("/diagnoses/{diagnosis}/{verdict}")
def mark_form(visit: Approver, diagnosis: str, verdict: Literal["right", "wrong"]) -> Response:
    cause, note = visit.field("cause") or None, visit.field("note")
    marked = governance.mark(visit.ledger, diagnosis, verdict == "right", visit.actor, cause, note)
    return visit.back_to_incident(marked.incident, f"You marked the diagnosis {verdict}.")


def _proposal_by_id(visit: PageVisit, proposal: str) -> Proposal:
    """The proposal with exactly this id.

    The use cases would also read an incident's id as its latest proposal, which may not be the one on the page.
    """
    found = visit.ledger.proposals.get(printable(proposal))
    if found is None:
        raise NotFoundError(f"there is no proposal {proposal[:80]!r}")
    return found
