"""The routes for incidents and proposals. Reading needs `viewer`, and answering `approver`."""

from typing import Annotated

from fastapi import APIRouter, Body

from pawl.domain.states import Outcome, ProposalState
from pawl.interfaces.api.dependencies import Approver, RequestLedger, Viewer
from pawl.interfaces.api.schemas import Before, Id, InNamespace, Limit, Mark, QueuedUndo, Why, page_of
from pawl.ledger.outbox import OnCallPage
from pawl.service import governance, oncall, queries
from pawl.service.governance import MarkedDiagnosisView
from pawl.service.postmortem import postmortem
from pawl.service.queries import waiting_proposal
from pawl.service.views import IncidentView, Paginated, PostmortemView, ProposalView, StoryView, all_redacted

router = APIRouter(tags=["incidents"])


@router.get("/incidents")
def list_incidents(
    ledger: RequestLedger,
    _: Viewer,
    limit: Limit = 100,
    before: Before = None,
    namespace: InNamespace = None,
    outcome: Outcome | None = None,
) -> Paginated[IncidentView]:
    """Newest first. A drill's has `drill` set."""
    return page_of(list(map(IncidentView.of, ledger.incidents.page(limit, before, namespace, outcome))), limit)


@router.get("/incidents/{incident}")
def show_incident(ledger: RequestLedger, _: Viewer, incident: Id) -> StoryView:
    """The whole story, as `pawl show` has it. A proposal that waits counts as seen."""
    return StoryView.of(queries.show(ledger, incident))


@router.get("/incidents/{incident}/postmortem")
def show_postmortem(ledger: RequestLedger, _: Viewer, incident: Id) -> PostmortemView:
    """The story as Markdown, as `pawl show --markdown` has it."""
    return PostmortemView(markdown=postmortem(ledger, incident))


@router.post("/incidents/{incident}/acknowledge")
def acknowledge(ledger: RequestLedger, actor: Approver, incident: Id) -> Paginated[OnCallPage]:
    """Stops the incident's notices from repeating, and returns the calls that this ended."""
    return Paginated(items=all_redacted(oncall.acknowledge(ledger, incident, actor)))


@router.post("/incidents/{incident}/undo", status_code=202)
def undo(ledger: RequestLedger, actor: Approver, incident: Id) -> QueuedUndo:
    """Queues the undo of all that the incident left. A transaction's or a proposal's id undoes that alone."""
    return QueuedUndo(transactions=oncall.undo(ledger, incident, actor))


@router.post("/incidents/{incident}/look", status_code=202)
def look_again(ledger: RequestLedger, actor: Approver, incident: Id) -> IncidentView:
    """Queues a fresh investigation, as after a proposal has expired."""
    return IncidentView.of(oncall.investigate_again(ledger, incident, actor))


@router.post("/incidents/{incident}/mark")
def mark(ledger: RequestLedger, actor: Approver, incident: Id, verdict: Mark) -> MarkedDiagnosisView:
    """Says whether the first cause was right. A diagnosis's id marks that one."""
    return governance.mark(ledger, incident, verdict.right, actor, verdict.cause, verdict.note)


@router.get("/proposals")
def list_proposals(
    ledger: RequestLedger, _: Viewer, limit: Limit = 100, before: Before = None, state: ProposalState | None = None
) -> Paginated[ProposalView]:
    """Newest first."""
    return page_of(list(map(ProposalView.of, ledger.proposals.page(limit, before, state))), limit)


@router.get("/proposals/{proposal}")
def show_proposal(ledger: RequestLedger, _: Viewer, proposal: Id) -> ProposalView:
    """If it waits, it counts as seen."""
    queries.show(ledger, proposal)
    return ProposalView.of(waiting_proposal(ledger, proposal))


@router.post("/proposals/{proposal}/approve")
def approve(ledger: RequestLedger, actor: Approver, proposal: Id) -> ProposalView:
    """Stores the approval, and a worker takes it from there. Any later answer gets 409."""
    return ProposalView.of(oncall.approve(ledger, proposal, actor))


@router.post("/proposals/{proposal}/reject")
def reject(
    ledger: RequestLedger, actor: Approver, proposal: Id, why: Annotated[Why | None, Body()] = None
) -> ProposalView:
    """That plan is not proposed again for the incident. Any later answer gets 409."""
    oncall.reject(ledger, proposal, actor, why.reason if why else "")
    return ProposalView.of(waiting_proposal(ledger, proposal))
