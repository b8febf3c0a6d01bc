"""The routes for incidents and proposals. Reading needs `viewer`, and answering `approver`."""

from typing import Annotated

from fastapi import APIRouter, Body

from pawl.domain.states import Outcome, ProposalState
from pawl.interfaces.api.dependencies import Approver, Controller, Viewer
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
    controller: Controller,
    _: Viewer,
    limit: Limit = 100,
    before: Before = None,
    namespace: InNamespace = None,
    outcome: Outcome | None = None,
) -> Paginated[IncidentView]:
    """Newest first. A drill's has `drill` set."""
    return page_of(
        list(map(IncidentView.of, controller.front.incidents.page(limit, before, namespace, outcome))), limit
    )


@router.get("/incidents/{incident}")
def show_incident(controller: Controller, _: Viewer, incident: Id) -> StoryView:
    """The whole story, as `pawl show` has it. A proposal that waits counts as seen."""
    return StoryView.of(queries.show(controller.front, incident))


@router.get("/incidents/{incident}/postmortem")
def show_postmortem(controller: Controller, _: Viewer, incident: Id) -> PostmortemView:
    """The story as Markdown, as `pawl show --markdown` has it."""
    return PostmortemView(markdown=postmortem(controller.front, incident))


@router.post("/incidents/{incident}/acknowledge")
def acknowledge(controller: Controller, actor: Approver, incident: Id) -> Paginated[OnCallPage]:
    """Stops the incident's notices from repeating, and returns the calls that this ended."""
    return Paginated(items=all_redacted(oncall.acknowledge(controller.front, incident, actor)))


@router.post("/incidents/{incident}/undo", status_code=202)
def undo(controller: Controller, actor: Approver, incident: Id) -> QueuedUndo:
    """Queues the undo of all that the incident left. A transaction's or a proposal's id undoes that alone."""
    return QueuedUndo(transactions=oncall.undo(controller.front, incident, actor))


@router.post("/incidents/{incident}/look", status_code=202)
def look_again(controller: Controller, actor: Approver, incident: Id) -> IncidentView:
    """Queues a fresh investigation, as after a proposal has expired."""
    return IncidentView.of(oncall.investigate_again(controller.front, incident, actor))


@router.post("/incidents/{incident}/mark")
def mark(controller: Controller, actor: Approver, incident: Id, verdict: Mark) -> MarkedDiagnosisView:
    """Says whether the first cause was right. A diagnosis's id marks that one."""
    return governance.mark(controller.front, incident, verdict.right, actor, verdict.cause, verdict.note)


@router.get("/proposals")
def list_proposals(
    controller: Controller, _: Viewer, limit: Limit = 100, before: Before = None, state: ProposalState | None = None
) -> Paginated[ProposalView]:
    """Newest first."""
    return page_of(list(map(ProposalView.of, controller.front.proposals.page(limit, before, state))), limit)


@router.get("/proposals/{proposal}")
def show_proposal(controller: Controller, _: Viewer, proposal: Id) -> ProposalView:
    """If it waits, it counts as seen."""
    queries.show(controller.front, proposal)
    return ProposalView.of(waiting_proposal(controller.front, proposal))


@router.post("/proposals/{proposal}/approve")
def approve(controller: Controller, actor: Approver, proposal: Id) -> ProposalView:
    """Stores the approval, and a worker takes it from there. Any later answer gets 409."""
    return ProposalView.of(oncall.approve(controller.front, proposal, actor))


@router.post("/proposals/{proposal}/reject")
def reject(
    controller: Controller, actor: Approver, proposal: Id, why: Annotated[Why | None, Body()] = None
) -> ProposalView:
    """That plan is not proposed again for the incident. Any later answer gets 409."""
    oncall.reject(controller.front, proposal, actor, why.reason if why else "")
    return ProposalView.of(waiting_proposal(controller.front, proposal))
