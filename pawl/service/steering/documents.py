"""The JSON of receipts, checkpoints, trees and comparisons. Credentials are masked here."""

from pawl.agents.hints import masked
from pawl.domain.objects import Json
from pawl.domain.plans import Cause, Plan, digest
from pawl.domain.receipts import ReceiptState
from pawl.domain.redaction import redact, redact_text
from pawl.domain.steering import Steering
from pawl.ledger.branches import Branch
from pawl.ledger.ledger import Ledger
from pawl.orchestrator.graph import ROUTES
from pawl.orchestrator.investigation import Investigation
from pawl.service.documents import call_documents, cause_document
from pawl.service.lookup import incident_of
from pawl.service.steering.paths import RunComparison, RunStep, own_steps
from pawl.service.steering.receipts import Receipt, receipt_of_started


def receipt_document(receipt: Receipt) -> Json:
    branch, findings = receipt.branch, receipt.findings.model_dump(mode="json")
    return {
        "parent": receipt.parent,
        "branch": branch and branch.id,
        "state": receipt.state,
        "gates": [gate.model_dump(mode="json") for gate in receipt.gates],
        "checkpoint": receipt.checkpoint,
        "parent_run": branch and branch.parent_run,
        "run": branch and branch.run,
        "made_by": branch and branch.made_by,
        "started": bool(branch and branch.started_at),
        "outcome": receipt.result.outcome,
        "edit": branch
        and {
            "classes": branch.edit.classes,
            "hash": digest([branch.id, branch.edit.model_dump(mode="json", exclude_none=True)]),
            "hint": findings["hint"],
            "widens": findings["widens"],
        },
        "fidelity": findings["fidelity"],
        "fingerprints": findings["keys"],
        "effects": findings["effects"],
        "pins": findings["pins"],
        "pinned_by": branch and branch.pinned_by,
    }


def edit_document(edit: Steering) -> Json:
    shown = {
        "hint": masked(edit.hint or ""),
        "only": [str(ref) for ref in edit.only or []],
        "cause": edit.cause and str(edit.cause),
        "plan": edit.plan and _plan(edit.plan),
    }
    document: Json = redact(edit.model_dump(mode="json"))
    return {name: shown.get(name, document[name]) for name in edit.classes}


def run_document(ledger: Ledger, subject: str) -> Json:
    """Each checkpoint, with the input, output and cost of the node that led to it."""
    incident = incident_of(ledger, subject)
    running = [run for run in ledger.incidents.unfinished(incident.cluster) if run.incident == incident.id]
    pause = ledger.pauses.of(running[0].id) if running else None
    return {
        "incident": incident.id,
        "running": bool(running),
        "pause": pause and pause.model_dump(mode="json"),
        "graph": ROUTES,
        "items": [_waypoint(each) | _details(each) for each in own_steps(ledger, incident.id)],
    }


def tree_document(ledger: Ledger, subject: str) -> Json:
    """Depth first, so that each branch follows its parent. Judging one that has not started takes its own receipt."""
    root = incident_of(ledger, incident_of(ledger, subject).family)
    branches = ledger.branches.of(root.id)

    def below(parent: str, depth: int) -> list[Json]:
        children = (branch for branch in branches if branch.parent == parent)
        return [row for child in children for row in (_twig(ledger, child, depth), *below(child.id, depth + 1))]

    trunk: Json = {"id": root.id, "parent": None, "depth": 0, "outcome": root.outcome, "state": None, "edit": []}
    return {"root": root.id, "items": [trunk, *below(root.id, 1)]}


def comparison_document(comparison: RunComparison) -> Json:
    rows = [{"left": left and _waypoint(left), "right": right and _waypoint(right)} for left, right in comparison.rows]
    return {
        "left": comparison.left,
        "right": comparison.right,
        "first_difference": comparison.first_difference,
        "rows": rows,
    }


def _twig(ledger: Ledger, branch: Branch, depth: int) -> Json:
    receipt = receipt_of_started(ledger, branch)
    state: ReceiptState | None = receipt.state if receipt else None
    return {
        "id": branch.id,
        "parent": branch.parent,
        "depth": depth,
        "outcome": incident_of(ledger, branch.id).outcome if receipt else None,
        "state": state,
        "edit": branch.edit.classes,
        "checkpoint": branch.checkpoint,
        "made_by": branch.made_by,
        "made_at": branch.made_at.isoformat(),
    }


def _waypoint(step: RunStep) -> Json:
    checkpoint = step.checkpoint
    exchanges = checkpoint.stamp.exchanges
    return {
        "id": checkpoint.id,
        "incident": step.incident,
        "run": checkpoint.run,
        "at": checkpoint.stamp.at.isoformat(),
        "node": checkpoint.after,
        "edge": checkpoint.state.edge,
        "next": checkpoint.next,
        "gist": step.gist,
        "seconds": checkpoint.stamp.seconds,
        "tokens": sum(each.prompt_tokens + each.reply_tokens for each in exchanges),
    }


def _details(step: RunStep) -> Json:
    """The output is what the node changed."""
    stamp, after = step.checkpoint.stamp, _state(step.checkpoint.state)
    before = _state(step.before.state if step.before else Investigation())
    return {
        "previous": step.before and step.before.id,
        "input": {key: value for key, value in before.items() if value},
        "output": {key: value for key, value in after.items() if value != before[key]},
        "model_calls": [
            each.model_dump(mode="json")
            | {text: redact_text(getattr(each, text)) for text in ("sent", "reply", "error")}
            for each in stamp.exchanges
        ],
    }


def _state(state: Investigation) -> Json:
    found = state.detection
    return {
        "request": state.request and _plan(state.request),
        "edit": edit_document(state.steering),
        "severity": found.severity,
        "symptoms": [redact_text(symptom.summary) for symptom in found.symptoms],
        "causes": list(map(_cause, state.causes)),
        "model_causes": list(map(_cause, state.advice.causes)),
        "plan": state.plan and _plan(state.plan),
        "proposal": state.proposal,
        "transactions": state.transactions,
        "refusals": [redact_text(refusal.reason) for refusal in state.refusals],
        "notes": list(map(redact_text, [*state.steering_notes, *found.notes, *state.advice.notes])),
        "reason": redact_text(state.reason),
    }


def _cause(cause: Cause) -> Json:
    return cause_document(cause) | {"repairs": [plan.summary for plan in cause.repairs]}


def _plan(plan: Plan) -> Json:
    return {"summary": redact_text(plan.summary), "actions": call_documents(plan)}
