"""The pages for a run's nodes, its branches and their receipts, and the forms that fork, pause and step it."""

from collections import deque
from collections.abc import Sequence
from typing import Literal

from fastapi import APIRouter, Response

from pawl.domain.conversation import ModelTask
from pawl.domain.errors import NotFoundError
from pawl.domain.forks import EffectState, Steering
from pawl.domain.objects import Json
from pawl.interfaces.console.auth import Approver, Viewer
from pawl.interfaces.console.drawing.graphs import Drawing, GraphEdge, GraphNode, layered
from pawl.interfaces.console.pages.incidents import incident_page, story_for
from pawl.interfaces.forks import fork_context
from pawl.service.forks import branches, runs
from pawl.service.forks.edits import LONGEST_MESSAGE, ForkAuthor, ForkEdit
from pawl.service.forks.gates import effect_in_words
from pawl.service.forks.receipts import ForkReceipt, NamespaceReading, receipt_of
from pawl.service.forks.steps import compare, title_of
from pawl.service.forks.views import ComparisonView, ForkEditView, ReceiptView, RunView, StepView, TreeView
from pawl.service.queries import incident_of


def run_drawing(run: RunView, selected: StepView | None) -> Drawing:
    """Draws the nodes of the graph that ran, and the one that is due. The whole graph would hide the path."""
    steps = [(each.node, each) for each in run.items if each.node and each.node in run.graph]
    due = run.items[-1].next if run.running and run.items else None

    def node(name: str) -> GraphNode:
        own = [step for ran, step in steps if ran == name]
        tone = "wait" if name == due else "info" if selected and selected.node == name else "plain"
        caption, link = (_caption(own), f"?at={own[-1].id}#node") if own else ("next", "")
        return GraphNode(name, title_of(name), caption, tone, link)

    names = [name for name in run.graph if name == due or name in dict(steps)]
    taken = dict.fromkeys((ran, step.next) for ran, step in steps if step.next and step.next in names)
    return layered(list(map(node, names)), [GraphEdge(source, target, "strong") for source, target in taken])


def _caption(steps: Sequence[StepView]) -> str:
    facts = [f"{len(steps)} times"] if len(steps) > 1 else []
    facts.append(f"{sum(step.seconds for step in steps):.1f} s")
    if tokens := sum(step.tokens for step in steps):
        facts.append(f"{tokens:,} tok")
    return " · ".join(facts)


EDIT_FIELDS = ("hint", "only", "lift", "cause", "plan", "message", "reply", "model", "task", "prompt", "max_attempts")

_readings: deque[tuple[str, NamespaceReading]] = deque(maxlen=200)
"""The latest readings of a namespace for a receipt, newest first, each with its branch's id."""

router = APIRouter(prefix="/incidents/{incident}")


@router.get("/run")
def run_page(visit: Viewer, incident: str, at: str = "") -> Response:
    run = RunView.read(visit.ledger, incident)
    steps = [each for each in run.items if each.node]
    selected = next((each for each in steps if each.id == at), steps[-1] if steps else None)
    context = {"run": run, "steps": steps, "selected": selected, "drawing": run_drawing(run, selected)}
    return incident_page(visit, story_for(visit, incident), "run.html", "/run", **context)


@router.get("/branches")
def branches_page(visit: Viewer, incident: str) -> Response:
    tree = TreeView.read(visit.ledger, incident).items
    return incident_page(visit, story_for(visit, incident), "branches.html", "/branches", tree=tree)


@router.get("/compare")
def compare_page(visit: Viewer, incident: str, other: str) -> Response:
    comparison = ComparisonView.of(compare(visit.ledger, other, incident))
    return incident_page(visit, story_for(visit, incident), "compare.html", "/branches", comparison=comparison)


@router.get("/receipt")
def receipt_page(visit: Viewer, incident: str, check: bool = False) -> Response:
    """Judges the gates afresh. The whole namespace is slow to read, so the last reading serves until `check`."""
    story = story_for(visit, incident)
    last = next((reading for branch, reading in list(_readings) if branch == story.id and not check), None)
    receipt = receipt_of(fork_context(visit.controller), story.id, last)
    if last is None:
        _remember(receipt)
    context = {"receipt": ReceiptView.of(receipt), "notes": receipt.notes, "reading": receipt.reading}
    edit = ForkEditView.of(receipt.branch.edit if receipt.branch else Steering())
    # Until the branch starts, each load of its receipt queries the cluster and Slack, so it is not refreshed.
    live = bool(receipt.branch and receipt.branch.started_at)
    return incident_page(visit, story, "receipt.html", "/receipt", edit=edit, live=live, **context)


@router.get("/fork")
def fork_page(visit: Viewer, incident: str, checkpoint: str = "") -> Response:
    story = story_for(visit, incident)
    point = branches.fork_point(visit.ledger, incident_of(visit.ledger, story.id), checkpoint or None)
    if point is None:
        raise NotFoundError(f"{story.id} has no such checkpoint. Old ones are pruned")
    message = _next_message(RunView.read(visit.ledger, story.id), point.id)
    context = {"point": point, "message": message, "model": visit.controller.config.model, "tasks": list(ModelTask)}
    return incident_page(visit, story, "fork.html", "/branches", live=False, **context)


@router.post("/fork")
def fork_form(visit: Viewer, incident: str) -> Response:
    checkpoint, author = visit.field("checkpoint"), ForkAuthor(visit.actor, visit.may("approver"))
    typed = {name: visit.field(name, 2 * LONGEST_MESSAGE) for name in EDIT_FIELDS}
    edit = _edit(typed, _next_message(RunView.read(visit.ledger, incident), checkpoint))
    receipt = branches.fork(fork_context(visit.controller), incident, checkpoint or None, edit, author)
    if receipt.branch is None:
        raise NotFoundError(receipt.gates[0].detail)
    _remember(receipt)
    return visit.done("You made a branch. Nothing has run yet.", f"/incidents/{receipt.branch.id}/receipt")


@router.post("/effects/{effect}/{state}")
def reconcile_form(visit: Approver, incident: str, effect: str, state: Literal["reconciled", "reverted"]) -> Response:
    branches.reconcile(fork_context(visit.controller), incident, effect, state == "reverted", visit.actor, "")
    notice = f"You confirmed that it is {effect_in_words(EffectState(state))}."
    return visit.back_to_incident(incident, notice, "/receipt")


@router.post("/authorise")
def authorise_form(visit: Approver, incident: str) -> Response:
    branches.authorise(fork_context(visit.controller), incident, visit.actor)
    notice = "You authorised the edit. Each change will still need an approval."
    return visit.back_to_incident(incident, notice, "/receipt")


@router.post("/pin")
def pin_form(visit: Approver, incident: str) -> Response:
    branches.pin(fork_context(visit.controller), incident, visit.actor)
    return visit.back_to_incident(incident, "You accepted the new configuration.", "/receipt")


@router.post("/resume")
def resume_form(visit: Approver, incident: str) -> Response:
    runs.queue_run(fork_context(visit.controller), incident, visit.actor)
    return visit.back_to_incident(incident, "You started the branch. It will ask before it changes anything.")


@router.post("/step")
def step_form(visit: Approver, incident: str) -> Response:
    runs.queue_step(fork_context(visit.controller), incident, visit.actor)
    return visit.back_to_incident(incident, "You asked for one step.", "/run")


@router.post("/discard")
def discard_form(visit: Approver, incident: str) -> Response:
    discarded = runs.discard(visit.ledger, incident, visit.actor)
    return visit.back_to_incident(discarded.family, f"You discarded the branch {discarded.id}.", "/branches")


@router.post("/pause")
def pause_form(visit: Approver, incident: str) -> Response:
    runs.pause(visit.ledger, incident, visit.actor)
    return visit.back_to_incident(incident, "You paused the run. A change in progress is finished first.", "/run")


@router.post("/continue")
def continue_form(visit: Approver, incident: str) -> Response:
    runs.queue_continue(visit.ledger, incident, visit.actor)
    return visit.back_to_incident(incident, "You ended the pause.", "/run")


def _remember(receipt: ForkReceipt) -> None:
    if receipt.branch and receipt.reading:
        _readings.appendleft((receipt.branch.id, receipt.reading))


def _next_message(run: RunView, checkpoint: str) -> str:
    """The message that the parent run sent to the model after this checkpoint, if any."""
    following = (each for each in run.items if each.previous == checkpoint)
    return next((call.sent.strip() for each in following for call in each.model_calls), "")


def _edit(typed: dict[str, str], message_as_sent: str) -> ForkEdit:
    given: Json = {
        **{name: typed[name] for name in ("hint", "cause", "reply", "model", "max_attempts")},
        "only": typed["only"].replace(",", " ").split(),
        "plan": [line for line in typed["plan"].splitlines() if line.strip()],
        "message": typed["message"] != message_as_sent and typed["message"],
        "prompts": typed["prompt"] and {typed["task"]: typed["prompt"]},
    }
    return ForkEdit.of(
        **({"only": []} if typed["lift"] else {}) | {name: value for name, value in given.items() if value}
    )
