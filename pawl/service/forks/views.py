"""What the interfaces show of receipts, runs, trees of branches and comparisons, with credentials masked."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Self, TypeVar

from pydantic import ConfigDict, Field, PlainSerializer

from pawl.agents.forks import masked_hint
from pawl.domain.conversation import ModelExchange, ModelTask
from pawl.domain.forks import Fidelity, HintUse, Pin, ReceiptState, Restoration, SideEffect, Steering, Widening
from pawl.domain.objects import Json, Value
from pawl.domain.plans import ActionCall, Cause, Plan, digest
from pawl.domain.redaction import redact, redact_text, redacted_calls
from pawl.domain.states import Outcome
from pawl.ledger.forks import Branch
from pawl.ledger.holds import Pause
from pawl.ledger.ledger import Ledger
from pawl.orchestrator.graph import ROUTES
from pawl.orchestrator.state import Investigation
from pawl.service.forks.gates import Gate
from pawl.service.forks.receipts import ForkReceipt, receipt_of_started
from pawl.service.forks.steps import RunComparison, RunStep, own_steps
from pawl.service.queries import incident_of
from pawl.service.views import CauseView

T = TypeVar("T")
LONGEST_PART = 80
ORIGINAL = "the original"

Omittable = Annotated[T | None, Field(exclude_if=lambda value: value is None)]
"""Left out of the JSON if it is None."""
OffsetTime = Annotated[datetime, PlainSerializer(datetime.isoformat, return_type=str, when_used="json")]
"""Printed with +00:00, where pydantic would print Z."""


class EditDigestView(Value):
    """What a receipt says of an edit: never its text."""

    classes: list[str]
    hash: str
    hint: HintUse | None
    widens: list[Widening]


class ReceiptView(Value):
    """How far a branch can be trusted. The fields about the branch are null if there was nothing to fork from."""

    parent: str
    branch: str | None
    state: ReceiptState
    gates: list[Gate]
    checkpoint: str
    parent_run: str | None
    run: str | None
    made_by: str | None
    started: bool
    outcome: Outcome | None
    edit: EditDigestView | None
    fidelity: Fidelity
    fingerprints: dict[str, Restoration]
    effects: list[SideEffect]
    pins: dict[str, Pin]
    pinned_by: str | None

    @classmethod
    def of(cls, receipt: ForkReceipt) -> Self:
        branch, findings, edit = receipt.branch, receipt.findings, None
        if branch:
            hashed = digest([branch.id, branch.edit.model_dump(mode="json", exclude_none=True)])
            edit = EditDigestView(classes=branch.edit.classes, hash=hashed, hint=findings.hint, widens=findings.widens)
        return cls(
            parent=receipt.parent,
            branch=branch.id if branch else None,
            state=receipt.state,
            gates=receipt.gates,
            checkpoint=receipt.checkpoint,
            parent_run=branch.parent_run if branch else None,
            run=branch.run if branch else None,
            made_by=branch.made_by if branch else None,
            started=bool(branch and branch.started_at),
            outcome=receipt.result.outcome,
            edit=edit,
            fidelity=findings.fidelity,
            fingerprints=findings.keys,
            effects=findings.effects,
            pins=findings.pins,
            pinned_by=branch.pinned_by if branch else None,
        )


class PlanView(Value):
    """A plan that has had no dry run."""

    summary: str
    actions: list[ActionCall]

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls(summary=redact_text(plan.summary), actions=redacted_calls(plan))


class ForkEditView(Value):
    """What a person changed in a fork."""

    hint: Omittable[str]
    only: Omittable[list[str]]
    cause: Omittable[str]
    plan: Omittable[PlanView]
    message: Omittable[str]
    reply: Omittable[str]
    model: Omittable[str]
    prompts: Omittable[dict[ModelTask, str]]
    max_attempts: Omittable[int]

    @property
    def name(self) -> str:
        """A name for the branch that tells it from its siblings, such as "hint: service/cart targetPort=8080"."""
        said = {
            "hint": self.hint,
            "only": self.only is not None and (", ".join(self.only) or "any object"),
            "cause": self.cause,
            "plan": self.plan and self.plan.summary,
            "message": self.message,
            "reply": self.reply,
            "model": self.model,
            **{f"{task} prompt": text for task, text in (self.prompts or {}).items()},
            "attempts": self.max_attempts,
        }
        lines = {what: " ".join(str(text).split()) for what, text in said.items() if text}
        parts = [f"{what}: {line[:LONGEST_PART]}{'…' if line[LONGEST_PART:] else ''}" for what, line in lines.items()]
        return "; ".join(parts) or "unchanged"

    @classmethod
    def of(cls, edit: Steering) -> Self:
        return cls(
            hint=None if edit.hint is None else masked_hint(edit.hint),
            only=None if edit.only is None else list(map(str, edit.only)),
            cause=str(edit.cause) if edit.cause else None,
            plan=PlanView.of(edit.plan) if edit.plan else None,
            **redact(edit.model_dump(mode="json", exclude={"hint", "only", "cause", "plan"})),
        )


class CauseWithRepairsView(CauseView):
    """A cause, and the summaries of its repairs."""

    model_config = ConfigDict(serialize_by_alias=True)

    repair_summaries: list[str] = Field(default=[], serialization_alias="repairs")

    @classmethod
    def of(cls, cause: Cause) -> Self:
        return super().of(cause).model_copy(update={"repair_summaries": [plan.summary for plan in cause.repairs]})


class StateView(Value):
    """The graph's state at one checkpoint."""

    request: PlanView | None
    edit: ForkEditView
    severity: float
    symptoms: list[str]
    causes: list[CauseWithRepairsView]
    model_causes: list[CauseWithRepairsView]
    plan: PlanView | None
    proposal: str
    transactions: list[str]
    refusals: list[str]
    notes: list[str]
    reason: str

    @classmethod
    def of(cls, state: Investigation) -> Self:
        found = state.detection
        return cls(
            request=PlanView.of(state.request) if state.request else None,
            edit=ForkEditView.of(state.steering),
            severity=found.severity,
            symptoms=[redact_text(symptom.summary) for symptom in found.symptoms],
            causes=list(map(CauseWithRepairsView.of, state.causes)),
            model_causes=list(map(CauseWithRepairsView.of, state.advice.causes)),
            plan=PlanView.of(state.plan) if state.plan else None,
            proposal=state.proposal,
            transactions=state.transactions,
            refusals=[redact_text(refusal.reason) for refusal in state.refusals],
            notes=list(map(redact_text, [*state.steering_notes, *found.notes, *state.advice.notes])),
            reason=redact_text(state.reason),
        )


class StepView(Value):
    """A checkpoint, and what the node that led to it concluded and cost."""

    id: str
    incident: str
    run: str
    at: OffsetTime
    node: str | None
    edge: str
    next: str | None
    gist: str
    seconds: float
    tokens: int

    @staticmethod
    def of(step: RunStep) -> "StepView":
        checkpoint, stamp = step.checkpoint, step.checkpoint.stamp
        return StepView(
            id=checkpoint.id,
            incident=step.incident,
            run=checkpoint.run,
            at=stamp.at,
            node=checkpoint.after,
            edge=checkpoint.state.edge,
            next=checkpoint.next,
            gist=step.gist,
            seconds=stamp.seconds,
            tokens=sum(each.prompt_tokens + each.reply_tokens for each in stamp.exchanges),
        )


class StepDetailView(StepView):
    """A step with its node's input, output and model calls."""

    previous: str | None
    input: Json
    """The fields of a StateView that were not empty before the node."""
    output: Json
    """The fields of a StateView that the node changed."""
    model_calls: list[ModelExchange]

    @staticmethod
    def of(step: RunStep) -> "StepDetailView":
        before = StateView.of(step.before.state if step.before else Investigation()).model_dump(mode="json")
        after = StateView.of(step.checkpoint.state).model_dump(mode="json")
        return StepDetailView(
            **dict(StepView.of(step)),
            previous=step.before.id if step.before else None,
            input={name: value for name, value in before.items() if value},
            output={name: value for name, value in after.items() if value != before[name]},
            model_calls=[
                each.model_copy(update={text: redact_text(getattr(each, text)) for text in ("sent", "reply", "error")})
                for each in step.checkpoint.stamp.exchanges
            ],
        )


class RunView(Value):
    """An incident's own steps, oldest first, and the graph that they ran in."""

    incident: str
    running: bool
    pause: Pause | None
    graph: dict[str, dict[str, str]]
    items: list[StepDetailView]

    @classmethod
    def read(cls, ledger: Ledger, subject: str) -> Self:
        incident = incident_of(ledger, subject)
        running = [run for run in ledger.incidents.unfinished(incident.cluster) if run.incident == incident.id]
        return cls(
            incident=incident.id,
            running=bool(running),
            pause=ledger.pauses.of(running[0].id) if running else None,
            graph=ROUTES,
            items=list(map(StepDetailView.of, own_steps(ledger, incident.id))),
        )


class BranchView(Value):
    """A branch, or with no parent the original incident."""

    id: str
    name: str = ORIGINAL
    parent: str | None = None
    depth: int = 0
    outcome: Outcome | None
    state: ReceiptState | None = None
    """None until the branch starts: before that, a receipt has to query the cluster."""
    edit: list[str] = []
    checkpoint: Omittable[str] = None
    made_by: Omittable[str] = None
    made_at: Omittable[OffsetTime] = None
    discarded_by: Omittable[str] = None

    @classmethod
    def read(cls, ledger: Ledger, branch: Branch, depth: int) -> Self:
        receipt = receipt_of_started(ledger, branch)
        return cls(
            id=branch.id,
            name=ForkEditView.of(branch.edit).name,
            parent=branch.parent,
            depth=depth,
            outcome=incident_of(ledger, branch.id).outcome if receipt else None,
            state=receipt.state if receipt else None,
            edit=branch.edit.classes,
            checkpoint=branch.checkpoint,
            made_by=branch.made_by,
            made_at=branch.made_at,
            discarded_by=branch.discarded_by,
        )


class TreeView(Value):
    """An original incident and all its branches, depth first, so that each follows its parent."""

    root: str
    items: list[BranchView]

    @classmethod
    def read(cls, ledger: Ledger, subject: str) -> Self:
        root = incident_of(ledger, incident_of(ledger, subject).family)
        branches = ledger.branches.of(root.id)

        def below(parent: str, depth: int) -> Iterator[BranchView]:
            for branch in branches:
                if branch.parent == parent:
                    yield BranchView.read(ledger, branch, depth)
                    yield from below(branch.id, depth + 1)

        return cls(root=root.id, items=[BranchView(id=root.id, outcome=root.outcome), *below(root.id, 1)])


class StepPairView(Value):
    """One row of a comparison. A side is None once its incident has no more steps."""

    left: StepView | None
    right: StepView | None


class ComparisonView(Value):
    """Two incidents, step by step. `first_difference` is the index of a row."""

    left: str
    right: str
    names: dict[str, str]
    """By id."""
    first_difference: int | None
    rows: list[StepPairView]

    @classmethod
    def of(cls, comparison: RunComparison) -> Self:
        rows = [
            StepPairView(left=StepView.of(left) if left else None, right=StepView.of(right) if right else None)
            for left, right in comparison.rows
        ]
        names = {side: ForkEditView.of(edit).name if edit else ORIGINAL for side, edit in comparison.edits.items()}
        left, right = comparison.left, comparison.right
        return cls(left=left, right=right, names=names, first_difference=comparison.first_difference, rows=rows)
