"""Checkpoints, forks and their receipts. A viewer may read and fork, and the rest needs `approver`."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Request
from fastapi.responses import JSONResponse
from pydantic import Field

from pawl.config.service import Role
from pawl.domain.objects import Json
from pawl.domain.receipts import Effect, Fidelity, ReceiptState
from pawl.governance.steering_gates import Gate
from pawl.interfaces.api.access import Approver, Here, Viewer
from pawl.interfaces.api.schemas import Answer, Id, Page, Why
from pawl.interfaces.workbench import fork_context
from pawl.service.steering import driving, forking, paths
from pawl.service.steering.documents import comparison_document, receipt_document, run_document, tree_document
from pawl.service.steering.edits import ForkAuthor, ForkEdit
from pawl.service.steering.receipts import receipt_of
from pawl.service.steering.workbench import ForkContext

router = APIRouter(tags=["steering"], prefix="/incidents/{incident}")


class NewFork(ForkEdit):
    checkpoint: str | None = Field(default=None, max_length=100, description="Default: before the latest diagnosis.")


class Reconciling(Why):
    reverted: bool = Field(default=False, description="It is gone. Otherwise it remains, and the branch may go on.")


class Receipt(Answer):
    parent: str
    branch: str | None
    state: ReceiptState
    gates: list[Gate]
    checkpoint: str
    fidelity: Fidelity
    effects: list[Effect]


def _context(station: Here) -> ForkContext:
    return fork_context(station)


def author(request: Request, actor: Viewer) -> ForkAuthor:
    return ForkAuthor(actor, request.state.caller.has(Role.APPROVER))


Context = Annotated[ForkContext, Depends(_context)]


@router.get("/checkpoints", response_model=Page[Answer])
def list_checkpoints(station: Here, _: Viewer, incident: Id) -> Json:
    """Oldest first, each with the input, output, model calls, time and tokens of the node that led to it."""
    return run_document(station.front, incident)


@router.get("/branches", response_model=Page[Answer])
def list_branches(station: Here, _: Viewer, incident: Id) -> Json:
    """The whole tree that the incident is part of, depth first."""
    return tree_document(station.front, incident)


@router.post("/branches", status_code=201, response_model=Receipt)
def fork(
    context: Context,
    by: Annotated[ForkAuthor, Depends(author)],
    incident: Id,
    edit: Annotated[NewFork | None, Body()] = None,
) -> Json | JSONResponse:
    """Makes a branch without running it. An unknown checkpoint gets 404, with an `invalid_lineage` receipt."""
    edit = edit or NewFork()
    receipt = forking.fork(context, incident, edit.checkpoint, edit, by)
    document = receipt_document(receipt)
    return document if receipt.branch else JSONResponse({"detail": receipt.gates[0].detail, **document}, 404)


@router.get("/compare/{other}", response_model=Answer)
def compare(station: Here, _: Viewer, incident: Id, other: Id) -> Json:
    """Two investigations node by node. `first_difference` is the index of a row."""
    return comparison_document(paths.compare(station.front, incident, other))


@router.get("/receipt", response_model=Receipt)
def show_receipt(context: Context, _: Viewer, incident: Id) -> Json:
    return receipt_document(receipt_of(context, incident))


@router.post("/effects/{effect}/reconcile", response_model=Receipt)
def reconcile(
    context: Context, actor: Approver, incident: Id, effect: Id, how: Annotated[Reconciling | None, Body()] = None
) -> Json:
    """Decides on a pending or irreversible effect, for this branch."""
    how = how or Reconciling()
    return receipt_document(forking.reconcile(context, incident, effect, how.reverted, actor, how.reason))


@router.post("/authorise", response_model=Receipt)
def authorise(context: Context, actor: Approver, incident: Id) -> Json:
    """Allows an edit that widens the target, scope or budget."""
    return receipt_document(forking.authorise(context, incident, actor))


@router.post("/pin", response_model=Receipt)
def pin(context: Context, actor: Approver, incident: Id) -> Json:
    """Records that the service's configuration differs from the checkpoint's on purpose."""
    return receipt_document(forking.pin(context, incident, actor))


@router.post("/run", status_code=202, response_model=Receipt)
def run_branch(context: Context, actor: Approver, incident: Id) -> Json:
    """Queues a branch that is `resume_ready`. Any other gets 409."""
    driving.queue_run(context, incident, actor)
    return receipt_document(receipt_of(context, incident))


@router.post("/pause", response_model=Answer)
def pause(station: Here, actor: Approver, incident: Id) -> Json:
    """Holds the run before its next node, for an hour at most. An open transaction is seen through first."""
    return driving.pause(station.front, incident, actor).model_dump(mode="json")


@router.post("/step", status_code=202, response_model=Answer)
def step(context: Context, actor: Approver, incident: Id) -> Json:
    """Queues one node, after which the run is paused. A transaction is one step."""
    return {"run": driving.queue_step(context, incident, actor).id}


@router.post("/continue", status_code=202, response_model=Answer)
def carry_on(station: Here, actor: Approver, incident: Id) -> Json:
    """Ends a pause."""
    return {"run": driving.queue_continue(station.front, incident, actor).id}
