"""Takes an incident through the ledger as the orchestrator would, without a cluster."""

from pawl.domain.cases import PastCases, Rationale
from pawl.domain.diff import Change
from pawl.domain.plans import ActionCall, BlastRadius, Cause, DryRun, Plan, Step, Write
from pawl.domain.reports import Report, TransactionResult
from pawl.domain.states import Outcome, ProposalState, State
from pawl.ledger.database import new_id
from pawl.ledger.incidents import Run
from pawl.ledger.journal import TransactionRecord
from tests.support.objects import NAMESPACE, ref

CLUSTER = "east"


def change(summary="point service/index at port 8080", old=9090, new=8080, no_inverse="", warnings=(), risk=None):
    target = ref("Service", "index")
    changes = [Change(path=("spec", "ports", "[port=80]", "targetPort"), old=old, new=new)]
    call = ActionCall(action="set_target_port", target=target)
    write = Write(verb="patch", target=target, changes=changes, no_inverse=no_inverse, risk=risk)
    step = Step(call=call, writes=[write], blast_radius=BlastRadius(pods_replaced=2, callers=["loans"]))
    return DryRun(plan=Plan(calls=[call], summary=summary, confidence=0.85), steps=[step], warnings=list(warnings))


def cause(summary="service/index targets a closed port", evidence=("no container listens on 9090",)):
    place = {"kind": "Service", "namespace": NAMESPACE, "name": "index"}
    return Cause(**place, summary=summary, confidence=0.9, evidence=list(evidence))


class Trouble:
    def __init__(self, ledger, key="deployment/index", cluster=CLUSTER, because=None, **run):
        self.ledger, self.cluster, self.cause = ledger, cluster, because or cause()
        self.run = Run(id=new_id("run"), cluster=cluster, namespace=NAMESPACE, **run)
        ledger.incidents.start(self.run)
        self.id = ledger.incidents.join(self.run.id, key).id
        self.diagnosis = new_id("diag")
        ledger.diagnoses.record(self.diagnosis, self.id, self.cause)

    def propose(self, preview=None, expiry=900, waits=True):
        self.proposal, self.preview = new_id("prop"), preview or change()
        past = PastCases(occurrences=2, lessons=["inc-0 (2026-01-05): this helped: the same change"])
        grounds = Rationale(causes=[self.cause], symptoms=["40% of requests fail"], past_cases=past)
        self.ledger.proposals.add(self.proposal, self.run.id, "key", self.preview, "checkpoint-7", expiry, grounds)
        if waits:
            self.conclude(Outcome.AWAITING_APPROVAL, proposal=self.proposal, preview=self.preview)
        return self

    def begin(self):
        if self.state is ProposalState.PENDING:
            self.ledger.proposals.decide(self.proposal, ProposalState.APPROVED, "cleo")
        place = {"cluster": self.cluster, "namespace": NAMESPACE, "scope": "cluster", "incident": self.id}
        self.record = TransactionRecord(
            id=new_id("txn"), **place, previews=[self.preview], result=TransactionResult(state=State.OPEN)
        )
        with self._lock() as lock:
            self.ledger.transactions.admit(lock, self.record, self.proposal)
        return self

    def end(self, state, reason="it was measured"):
        self.record = self.record.model_copy(update={"result": TransactionResult(state=state, reason=reason)})
        with self._lock() as lock:
            self.ledger.transactions.update(lock, self.record)
        return self

    def resolve(self):
        return self.begin().end(State.COMMITTED).conclude(Outcome.RESOLVED, "every symptom is gone")

    def escalate(self, reason="no repair is known"):
        self.conclude(Outcome.ESCALATED, reason)
        self.ledger.pages.escalate(self.id, "episode 1", reason)
        return self

    def conclude(self, outcome, reason="", **more):
        place = {"incident": self.id, "namespace": NAMESPACE}
        self.ledger.incidents.conclude(Report(**place, outcome=outcome, reason=reason, causes=[self.cause], **more))
        return self

    @property
    def state(self):
        return self.ledger.proposals.get(self.proposal).state

    @property
    def events(self):
        return [each.event for each in self.ledger.audit.of(self.id)]

    def _lock(self):
        return self.ledger.locks.acquire(self.cluster, "cluster", lease=3600, patience=0, waiting=print)
