"""Starts or discards a branch, and pauses, steps or continues any run.

The `queue_` functions leave the run to the service's workers. The `_here` functions advance it in this process.
"""

from collections.abc import Callable

from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.forks import EffectState, ReceiptState
from pawl.domain.reports import Report
from pawl.domain.states import Outcome, ProposalState, State
from pawl.ledger.forks import Branch, InheritedState
from pawl.ledger.holds import Pause
from pawl.ledger.incidents import Incident, Run
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.ledger.locks import runs_scope
from pawl.ledger.proposals import Proposal
from pawl.ledger.queue import Job, JobKind
from pawl.orchestrator.forks import checkpoint_at
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import Approver, RunSession
from pawl.service.connections import cluster_context_of, lock_namespace
from pawl.service.forks.context import DeliveryCheckFactory, ForkContext, latest_run
from pawl.service.forks.receipts import ForkReceipt, branch_of, receipt_of
from pawl.service.options import Options
from pawl.service.queries import incident_of
from pawl.service.recovery import recover_namespace


def start(context: ForkContext, subject: str, actor: str, unattended: bool, paused: bool = False) -> Run:
    """Starts a branch if its first five gates still hold. One that has already started is left as it is."""
    ledger, branch = context.ledger, branch_of(context.ledger, subject)
    incident = incident_of(ledger, branch.id)
    if branch.discarded_by:
        raise RefusedError(f"{branch.discarded_by} has discarded {branch.id}: fork {branch.parent} again")
    if not branch.started_at:
        if ledger.drills.has_ended(incident.drill):
            raise RefusedError(f"{branch.parent} was a drill, and it is over")
        if context.cluster_context_for(incident) is None:
            raise RefusedError(f"{branch.id} belongs to another cluster")
        receipt = receipt_of(context, branch.id)
        if receipt.state is not ReceiptState.RESUME_READY:
            why = next(gate.detail for gate in receipt.gates if gate.holds is False)
            raise RefusedError(f"{branch.id} is {receipt.state}, and was not started: {why}")
        ledger.branches.start(
            branch, receipt.findings, _inherited_state(ledger, branch, receipt), actor, unattended, paused
        )
    return unfinished_run(ledger, branch.id)


DISCARD_LEASE, DISCARD_PATIENCE = 15, 3


def discard(ledger: Ledger, subject: str, actor: str) -> Incident:
    """Ends a branch for good, and withdraws its proposal. Its record stays, and so does a change that it kept."""
    incident = incident_of(ledger, branch_of(ledger, subject).id)
    # Under the namespace's lock, no process is in the middle of the branch's run.
    scope = runs_scope(incident.namespace)
    with ledger.locks.acquire(incident.cluster, scope, DISCARD_LEASE, DISCARD_PATIENCE, waiting=lambda _: None):
        branch, incident = branch_of(ledger, incident.id), incident_of(ledger, incident.id)
        if branch.discarded_by:
            raise RefusedError(f"{branch.discarded_by} has already discarded {branch.id}")
        if branch.started_at and incident.is_over:
            raise RefusedError(f"{branch.id} has already ended")
        if any(record.result.state is State.OPEN for record in ledger.transactions.of(branch.id)):
            raise RefusedError(f"{branch.id} has a change in progress: run `pawl recover` first")
        reason = f"{actor} discarded the branch"
        for proposal in ledger.proposals.of(branch.id):
            ledger.proposals.withdraw(proposal.id, reason, actor)
        ledger.branches.discard(branch, incident.overtaken(Outcome.UNKNOWN, reason), actor)
    return incident_of(ledger, branch.id)


def pause(ledger: Ledger, subject: str, actor: str) -> Pause:
    """Pauses a run before its next node. An open transaction is finished first."""
    run = unfinished_run(ledger, subject)
    if run.by_hand:
        raise RefusedError(f"{run.incident} is a single chosen change: reject it, or use `pawl stop`")
    ledger.pauses.begin(run.id, actor)
    if (paused := ledger.pauses.of(run.id)) is None:
        raise RefusedError(f"{run.incident} has ended meanwhile")
    return paused


def prepare_step(context: ForkContext, subject: str, actor: str, unattended: bool) -> Run:
    """Pauses a run so that it can be stepped. A branch that has not run is started in a pause."""
    if context.ledger.branches.get(incident_of(context.ledger, subject).id):
        start(context, subject, actor, unattended, paused=True)
    return context.ledger.incidents.run(pause(context.ledger, subject, actor).run)


def unpause(ledger: Ledger, subject: str, actor: str) -> Run:
    run = unfinished_run(ledger, subject)
    if ledger.pauses.of(run.id) is None:
        raise RefusedError(f"{run.incident} is not paused")
    ledger.pauses.end(run.id, actor)
    return run


def queue_run(context: ForkContext, subject: str, actor: str) -> Run:
    run = start(context, subject, actor, unattended=True)
    context.ledger.pauses.end(run.id, actor)
    return _queue(context.ledger, run, JobKind.RESUME, actor)


def queue_step(context: ForkContext, subject: str, actor: str) -> Run:
    return _queue(context.ledger, prepare_step(context, subject, actor, unattended=True), JobKind.STEP, actor)


def queue_continue(ledger: Ledger, subject: str, actor: str) -> Run:
    return _queue(ledger, unpause(ledger, subject, actor), JobKind.RESUME, actor)


def unfinished_run(ledger: Ledger, subject: str) -> Run:
    incident = incident_of(ledger, subject)
    for run in ledger.incidents.unfinished(incident.cluster, incident.namespace):
        if run.incident == incident.id:
            return run
    if (branch := ledger.branches.get(incident.id)) and not branch.started_at:
        raise RefusedError(f"{incident.id} has not started: run it, or step it")
    raise RefusedError(f"the run of {incident.id} has ended: fork it to go on from any of its checkpoints")


def _queue(ledger: Ledger, run: Run, kind: JobKind, actor: str) -> Run:
    ledger.jobs.add(Job(cluster=run.cluster, namespace=run.namespace, kind=kind, subject=run.id, actor=actor))
    return run


def _inherited_state(ledger: Ledger, branch: Branch, receipt: ForkReceipt) -> InheritedState:
    """What a branch must not repeat: plans tried or rejected before the fork point, and changes kept since."""
    point = checkpoint_at(ledger.database, branch.parent_run, branch.checkpoint)
    parent, episode = ledger.branches.get(branch.parent), incident_of(ledger, branch.id).episode
    kept = {e.transaction for e in receipt.findings.effects if e.state is EffectState.RECONCILED and e.transaction}

    def was_tried_or_rejected(proposal: Proposal) -> bool:
        record = ledger.transactions.get(proposal.transaction or "")
        rejected_at = proposal.decided_at if proposal.state is ProposalState.REJECTED else None
        ended_at = record.closed_at if record else rejected_at
        return bool(point and ended_at and ended_at <= point.stamp.at and proposal.episode == episode)

    family = [proposal for member in ledger.fork_trees.members(branch.root) for proposal in ledger.proposals.of(member)]
    own = [p.id for p in family if p.transaction in kept or (p.incident == branch.parent and was_tried_or_rejected(p))]
    return InheritedState(
        proposals=list(dict.fromkeys([*(parent.heritage.proposals if parent else []), *own])), kept=sorted(kept)
    )


def run_branch_here(
    options: Options,
    subject: str,
    check_for: DeliveryCheckFactory,
    actor: str,
    approver: Approver | None,
    namespace: str | None,
) -> Report:
    def ready(context: ForkContext) -> Run:
        if namespace not in (None, actual := incident_of(context.ledger, subject).namespace):
            raise UsageError(f"that branch is in the namespace {actual}")
        run = start(context, subject, actor, unattended=False)
        context.ledger.pauses.end(run.id, actor)
        return run

    return _advance_here(options, subject, check_for, ready, approver)


def step_here(
    options: Options, subject: str, check_for: DeliveryCheckFactory, actor: str, approver: Approver | None
) -> Report:
    def ready(context: ForkContext) -> Run:
        return prepare_step(context, subject, actor, unattended=False)

    return _advance_here(options, subject, check_for, ready, approver, steps=1)


def continue_here(
    options: Options, subject: str, check_for: DeliveryCheckFactory, actor: str, approver: Approver | None
) -> Report:
    def ready(context: ForkContext) -> Run:
        return unpause(context.ledger, subject, actor)

    return _advance_here(options, subject, check_for, ready, approver)


def _advance_here(
    options: Options,
    subject: str,
    check_for: DeliveryCheckFactory,
    ready: Callable[[ForkContext], Run],
    approver: Approver | None,
    steps: int = 0,
) -> Report:
    """Advances a run in this process, connected as the incident's latest run was.

    The namespace is locked before `ready` is called, or a service would take the run as soon as it could go on.
    """
    with open_ledger() as ledger:
        earlier = latest_run(ledger, subject)
        ctx = cluster_context_of(options, ledger, earlier)
        with lock_namespace(ctx, earlier.namespace) as held:
            recover_namespace(ctx, earlier.namespace)
            run = ready(ForkContext(ledger, ctx.config, ctx, check_for(ledger, ctx.config)))
            return advance(RunSession(ctx, run, held, approver, steps=steps))
