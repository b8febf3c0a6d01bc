"""Plays incidents into a real ledger through its own methods, with no cluster."""

from pawl.domain.cases import Rationale
from pawl.domain.diff import Change
from pawl.domain.plans import ActionCall, BlastRadius, Cause, DryRun, Plan, Step, Write
from pawl.domain.reports import Report, TransactionResult
from pawl.domain.states import ProposalState
from pawl.ledger.database import new_id
from pawl.ledger.incidents import Run
from pawl.ledger.journal import TransactionRecord
from tests.support.objects import NAMESPACE, ref

CLUSTER, ACTION, TARGET = "east", "k8s.scale", "deployment/index"
SYMPTOMS = [f"capacity of {TARGET}"]
HELPED = TransactionResult(state="committed", verdict="recovered")
USELESS = TransactionResult(state="undone", verdict="unchanged")
HARMED = TransactionResult(state="undone", verdict="regressed")
CUT_SHORT = TransactionResult(state="undone", interrupted=True)


def change(name="index", radius=None, by_model=False, call=None, **write):
    target = ref("Deployment", name)
    call = call or ActionCall(action=ACTION, target=target, params={"replicas": 2})
    edit = Write(
        **{"verb": "patch", "target": target, "changes": [Change(path=("spec", "replicas"), old=0, new=2)]} | write
    )
    step = Step(call=call, writes=[edit], blast_radius=BlastRadius(**radius or {}))
    return DryRun(plan=Plan(calls=[call], summary=f"scale {target}", causes=[target], by_model=by_model), steps=[step])


def opened(ledger, key=TARGET, confidence=0.9, **fields):
    """A diagnosed incident. Returns its run, itself and its diagnosis's id."""
    run = Run(**{"id": new_id("run"), "cluster": CLUSTER, "namespace": NAMESPACE, "unattended": True} | fields)
    ledger.incidents.start(run)
    incident, diagnosis = ledger.incidents.join(run.id, key), new_id("diag")
    ledger.cases.note(incident.id, SYMPTOMS)
    cause = Cause(**dict(ref("Deployment", "index")), summary="it is at zero", confidence=confidence)
    ledger.diagnoses.record(diagnosis, incident.id, cause)
    return run, incident, diagnosis


def proposed(ledger, run, diagnosis=None, preview=None, expiry=900):
    proposal = new_id("prop")
    ledger.proposals.add(proposal, run.id, proposal, preview or change(), None, expiry, Rationale(diagnosis=diagnosis))
    return ledger.proposals.get(proposal)


def attempted(ledger, proposal, result):
    ledger.proposals.decide(proposal.id, ProposalState.APPROVED, "ada")
    place = {"cluster": CLUSTER, "namespace": proposal.namespace, "scope": "cluster", "incident": proposal.incident}
    record = TransactionRecord(
        id=new_id("txn"), **place, previews=[proposal.preview], result=TransactionResult(state="open")
    )
    with ledger.locks.acquire(CLUSTER, "cluster", lease=60, patience=5, waiting=print) as lock:
        ledger.transactions.admit(lock, record, proposal.id)
        ledger.transactions.update(lock, record.model_copy(update={"result": result}))
    return record.id


def played(ledger, *results, key=None, preview=None, **fields):
    """A whole incident, with one attempt for each result. Without a key it is one of its own."""
    run, incident, diagnosis = opened(ledger, key or new_id("trouble"), **fields)
    for result in results:
        attempted(ledger, proposed(ledger, run, diagnosis, preview), result)
    outcome = "resolved" if results[-1].state == "committed" else "escalated"
    ledger.incidents.conclude(Report(incident=incident.id, outcome=outcome))
    ledger.incidents.end(run.id)
    return incident
