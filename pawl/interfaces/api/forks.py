"""The routes for checkpoints, forks and their receipts. A viewer may read and fork, and the rest needs `approver`."""

from typing import Annotated

from fastapi import APIRouter, Body, Depends, Request
from fastapi.responses import JSONResponse
from pydantic import Field

from pawl.config.settings import Role
from pawl.domain.objects import Value
from pawl.interfaces.api.dependencies import Approver, Controller, RequestLedger, Viewer
from pawl.interfaces.api.schemas import Id, Why
from pawl.interfaces.forks import fork_context
from pawl.ledger.holds import Pause
from pawl.service.forks import branches, runs, steps
from pawl.service.forks.context import ForkContext
from pawl.service.forks.edits import ForkAuthor, ForkEdit
from pawl.service.forks.receipts import receipt_of
from pawl.service.forks.views import ComparisonView, ReceiptView, RunView, TreeView
from pawl.service.views import IncidentView

router = APIRouter(tags=["steering"], prefix="/incidents/{incident}")


class NewFork(ForkEdit):
    checkpoint: str | None = Field(default=None, max_length=100, description="Default: before the latest diagnosis.")


class Reconciling(Why):
    reverted: bool = Field(default=False, description="It is gone. Otherwise it remains, and the branch may go on.")


class CheckpointList(RunView):
    next: None = None


class BranchList(TreeView):
    next: None = None


class QueuedRun(Value):
    run: str


def _context(controller: Controller) -> ForkContext:
    return fork_context(controller)


def _author(request: Request, actor: Viewer) -> ForkAuthor:
    return ForkAuthor(actor, request.state.caller.has(Role.APPROVER))


Context = Annotated[ForkContext, Depends(_context)]


@router.get("/checkpoints")
def list_checkpoints(ledger: RequestLedger, _: Viewer, incident: Id) -> CheckpointList:
    """Oldest first, each with the input, output, model calls, time and tokens of the node that led to it."""
    return CheckpointList.read(ledger, incident)


@router.get("/branches")
def list_branches(ledger: RequestLedger, _: Viewer, incident: Id) -> BranchList:
    """The whole tree that the incident is part of, depth first."""
    return BranchList.read(ledger, incident)


@router.post("/branches", status_code=201, response_model=ReceiptView)
def fork(
    context: Context,
    by: Annotated[ForkAuthor, Depends(_author)],
    incident: Id,
    edit: Annotated[NewFork | None, Body()] = None,
) -> ReceiptView | JSONResponse:
    """Makes a branch without running it. An unknown checkpoint gets 404, with an `invalid_lineage` receipt."""
    edit = edit or NewFork()
    receipt = ReceiptView.of(branches.fork(context, incident, edit.checkpoint, edit, by))
    if receipt.branch is None:
        return JSONResponse({"detail": receipt.gates[0].detail, **receipt.model_dump(mode="json")}, 404)
    return receipt


@router.get("/compare/{other}")
def compare(ledger: RequestLedger, _: Viewer, incident: Id, other: Id) -> ComparisonView:
    """Two investigations node by node. `first_difference` is the index of a row."""
    return ComparisonView.of(steps.compare(ledger, incident, other))


@router.get("/receipt")
def show_receipt(context: Context, _: Viewer, incident: Id) -> ReceiptView:
    return ReceiptView.of(receipt_of(context, incident))


@router.post("/effects/{effect}/reconcile")
def reconcile(
    context: Context, actor: Approver, incident: Id, effect: Id, how: Annotated[Reconciling | None, Body()] = None
) -> ReceiptView:
    """Decides on a pending or irreversible effect, for this branch."""
    how = how or Reconciling()
    return ReceiptView.of(branches.reconcile(context, incident, effect, how.reverted, actor, how.reason))


@router.post("/authorise")
def authorise(context: Context, actor: Approver, incident: Id) -> ReceiptView:
    """Allows an edit that widens the target, scope or budget."""
    return ReceiptView.of(branches.authorise(context, incident, actor))


@router.post("/pin")
def pin(context: Context, actor: Approver, incident: Id) -> ReceiptView:
    """Records that the service's configuration differs from the checkpoint's on purpose."""
    return ReceiptView.of(branches.pin(context, incident, actor))


@router.post("/run", status_code=202)
def run_branch(context: Context, actor: Approver, incident: Id) -> ReceiptView:
    """Queues a branch that is `resume_ready`. Any other gets 409."""
    runs.queue_run(context, incident, actor)
    return ReceiptView.of(receipt_of(context, incident))


@router.post("/discard")
def discard(ledger: RequestLedger, actor: Approver, incident: Id) -> IncidentView:
    """Ends a branch for good, and withdraws its proposal. A change that it kept stays."""
    return IncidentView.of(runs.discard(ledger, incident, actor))


@router.post("/pause")
def pause(ledger: RequestLedger, actor: Approver, incident: Id) -> Pause:
    """Holds the run before its next node, for an hour at most. An open transaction is seen through first."""
    return runs.pause(ledger, incident, actor)


@router.post("/step", status_code=202)
def step(context: Context, actor: Approver, incident: Id) -> QueuedRun:
    """Queues one node, after which the run is paused. A transaction is one step."""
    return QueuedRun(run=runs.queue_step(context, incident, actor).id)


@router.post("/continue", status_code=202)
def carry_on(ledger: RequestLedger, actor: Approver, incident: Id) -> QueuedRun:
    """Ends a pause."""
    return QueuedRun(run=runs.queue_continue(ledger, incident, actor).id)
