"""The nodes that run under the lock: gates, execute, verify, reconsider, commit and undo.

A run that resumes after `gates` has lost the lock, and goes to `undo`.
"""

from dataclasses import replace

from pawl.agents import pipeline
from pawl.agents import undo as undo_agent
from pawl.domain.errors import ClusterError, RefusedError, TelemetryError
from pawl.domain.forks import Steering
from pawl.domain.plans import Cause, DryRun, Plan, Route, Write
from pawl.domain.reports import ProgressEvent, TransactionResult
from pawl.domain.states import ProposalState, State, Verdict
from pawl.evidence.pods import is_leaving
from pawl.governance.autonomy import AUTO
from pawl.governance.gates import StaleProposalError, pass_gates
from pawl.ledger.database import new_id
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.proposals import Proposal
from pawl.orchestrator import approval_policy
from pawl.orchestrator.case_memory import current_causes, priors_of
from pawl.orchestrator.history import episode_of
from pawl.orchestrator.nodes.approve import investigate_again, proposal_of, withdraw
from pawl.orchestrator.nodes.investigate import advice_during_an_attempt
from pawl.orchestrator.pull_requests import before_the_merge, check_other_pull_requests
from pawl.orchestrator.session import RunSession
from pawl.orchestrator.state import Investigation
from pawl.transaction.dry_run import dry_run_plan
from pawl.transaction.lease import scope_for
from pawl.transaction.recovery import become_writer
from pawl.transaction.transaction import Transaction


def gates(session: RunSession, state: Investigation) -> Investigation:
    """Takes the lock, checks the gates and opens the transaction, between an approval and the first write."""
    ctx, proposal = session.ctx, proposal_of(session, state)
    by_merge = proposal.preview.route is Route.PULL_REQUEST
    if by_merge and proposal.state is ProposalState.USED:
        return state.then("in git")  # The process died before its checkpoint.
    if session.transaction is None and session.ledger.transactions.get(state.transactions[-1]):
        return withdraw(session, state, "its transaction was interrupted").then("undo")
    try:
        _open(session, state, proposal)
    except RefusedError as error:
        ctx.say("gates", str(error))
        if state.extending:
            return withdraw(session, state, str(error)).then("undo")
        session.release_lock()
        if isinstance(error, StaleProposalError) and state.request is None:
            return investigate_again(session, state, str(error))
        refused = TransactionResult(
            state=State.NOT_APPLIED, reason=str(error), severity_before=state.detection.severity
        )
        session.ledger.transactions.refuse(_record(session, state, proposal, refused, [proposal.preview]), proposal.id)
        return state.then("refused", reason=str(error))
    ctx.say("gates", "idempotency, breaker, precondition and dry run passed")
    if by_merge:
        session.release_lock()
    return state.then("in git" if by_merge else "passed")


def _open(session: RunSession, state: Investigation, proposal: Proposal) -> None:
    ctx, namespace = session.ctx, session.run.namespace
    scope = scope_for(ctx, namespace, proposal.preview)
    if session.lock is None:
        session.lock = become_writer(ctx, scope)
    elif not session.lock.covers(scope):
        raise RefusedError("the further change needs the whole cluster's lock")
    if halt := session.ledger.halts.over(ctx.cluster, scope):
        raise RefusedError(str(halt))
    approval_policy.confirm(session, state, proposal)
    check_other_pull_requests(ctx, namespace, proposal.preview)
    moved = session.ledger.transactions.last_change(ctx.cluster, namespace) != state.last_change
    evidence = session.refresh_evidence()
    if moved and not state.by_person and not _is_still_advised(session, state, proposal):
        raise StaleProposalError("another transaction has changed the namespace since the diagnosis")
    cleared = pass_gates(ctx, session.incident(proposal.incident), proposal, evidence, state.needs_no_symptom)
    if state.futile:
        # The gates treated it as a person's plan, which needs no symptom. It still has to keep an agent's limits.
        dry_run_plan(ctx, evidence, proposal.preview.plan, by_person=False, route=proposal.preview.route)
    if cleared.preview.route is Route.PULL_REQUEST:
        session.ledger.pull_requests.begin(
            session.lock, proposal.id, before_the_merge(ctx, cleared.preview, cleared.baseline)
        )
        return
    blank = _record(session, state, proposal, TransactionResult(state=State.OPEN), [])
    transaction = session.transaction or Transaction(ctx, session.lock, blank)
    transaction.admit(proposal.id, cleared.preview, cleared.baseline)
    session.transaction = transaction


def _is_still_advised(session: RunSession, state: Investigation, proposal: Proposal) -> bool:
    """Whether a fresh diagnosis still suggests the approved plan.

    The service repairs unrelated incidents side by side, and one's commit need not cost the other its approval.
    """
    if not session.run.unattended:
        return False
    causes = current_causes(session, state, priors_of(session, state))
    return any(plan.digest == proposal.preview.plan.digest for cause in causes for plan in cause.repairs)


def _record(
    session: RunSession, state: Investigation, proposal: Proposal, result: TransactionResult, previews: list[DryRun]
) -> TransactionRecord:
    return TransactionRecord(
        id=state.transactions[-1],
        cluster=session.ctx.cluster,
        namespace=session.run.namespace,
        scope=scope_for(session.ctx, session.run.namespace, proposal.preview),
        incident=proposal.incident,
        previews=previews,
        result=result,
    )


def execute(session: RunSession, state: Investigation) -> Investigation:
    """Journals the approved writes, and applies them."""
    transaction = session.transaction
    if transaction is None:
        return state.then("lost")
    if not transaction.execute():
        session.ctx.say("execute", transaction.result.reason)
        return state.then("failed")
    writes = transaction.record.previews[-1].writes
    targets = ", ".join(dict.fromkeys(str(write.target) for write in writes))
    session.ctx.say("execute", f"{transaction.record.id}: journaled, then applied to {targets}")
    return state.then("applied")


def verify(session: RunSession, state: Investigation) -> Investigation:
    """Measures the change against the baseline."""
    if session.transaction is None:
        return state.then("lost")
    result = session.transaction.verify()
    session.ctx.say("verify", f"{result.verdict or 'cut short'}: {result.reason}")
    if result.may_stay:
        return state.then("gain")
    return state.then("unchanged" if result.verdict is Verdict.UNCHANGED and state.request is None else "abort")


def reconsider(session: RunSession, state: Investigation) -> Investigation:
    """Looks for a second fault that hides the first repair's effect, while that repair is still in place."""
    transaction = session.transaction
    if transaction is None:
        return state.then("no")
    try:
        session.refresh_evidence()
    except (ClusterError, TelemetryError) as error:
        session.ctx.say("diagnose", f"could not look for a further cause: {error}")
        return state.then("no")
    state = state.then("no", advice=advice_during_an_attempt(session, state))
    # The hidden fault may be another incident's, so there is no scope. A fork's hint or plan would keep blaming the
    # object that was just repaired, so of its steering only the limit on targets applies.
    priors = replace(priors_of(session, state), scope=None, steering=Steering(only=state.steering.only))
    only = pipeline.allowed_targets(session.evidence, state.selected)
    causes = pipeline.usable_causes(current_causes(session, state, priors), state.advice, only)
    plan = _further_plan(session, state, transaction.record, causes)
    if plan is None:
        return state.then("no")
    cause = next(cause for cause in causes if plan in cause.repairs)
    session.ctx.listener(ProgressEvent("diagnose", cause.summary, cause=cause))
    state = state.then("no", earlier_causes=[*state.earlier_causes, cause])
    # One pull request has to hold all of a repair.
    if (session.approver or _is_on_auto(session, state)) and not transaction.record.previews[-1].commit:
        return state.then("extend", plan=plan, proposal=new_id("prop"), extending=True)
    return state.then("no", joint_plan=pipeline.join_plans([*transaction.record.attempt.plans, plan]))


def _further_plan(
    session: RunSession, state: Investigation, current: TransactionRecord, causes: list[Cause]
) -> Plan | None:
    applied = current.attempt.plans
    excluded = [*applied, *(refusal.preview.plan for refusal in state.refusals)]
    showed_no_gain = []
    for proposal, record in episode_of(session, state):
        if record and record.id != current.id and record.result.verdict is Verdict.UNCHANGED:
            showed_no_gain.append(proposal.preview.plan)
        else:
            excluded.append(proposal.preview.plan)
    # An alternative can be tried alone only if an undo makes way for it.
    can_be_undone = all(_can_still_be_undone(session, write) for each in current.previews for write in each.writes)
    alternatives = pipeline.untried_alternatives(applied, state.causes, showed_no_gain) if can_be_undone else []
    return pipeline.further_plan(applied, causes, {plan.digest for plan in excluded}, alternatives)


def _can_still_be_undone(session: RunSession, write: Write) -> bool:
    """A write that endangers pods can be undone for as long as those pods remain."""
    if not write.endangered:
        return not write.no_inverse
    pods = [session.evidence.view.find("Pod", name) for name in write.endangered]
    return all(pod and not is_leaving(pod) for pod in pods)


def commit(session: RunSession, state: Investigation) -> Investigation:
    """Keeps the change, unless slower signals overrule the verdict."""
    if session.transaction is None:
        return state.then("lost")
    session.transaction.commit()
    _report_state(session, "commit", session.transaction.result)
    if not session.transaction.watch_slower_signals():
        session.ctx.say("verify", f"{session.transaction.result.verdict}: {session.transaction.result.reason}")
        return state.then("overruled")
    paused = session.transaction.record.previews[-1].pauses
    session.release_lock()
    return state.then("in git" if paused else "committed", refusals=[])


def undo(session: RunSession, state: Investigation) -> Investigation:
    """Undoes the open transaction. If the lock was lost, it takes it again, which recovers the transaction."""
    if session.transaction:
        _report_state(session, "undo", undo_agent.undo(session.transaction))
    elif (record := session.ledger.transactions.get(state.transactions[-1])) and record.closed_at is None:
        session.lock = become_writer(session.ctx, record.scope)
    session.release_lock()
    return state.then("done", extending=False)


def _is_on_auto(session: RunSession, state: Investigation) -> bool:
    proposal = session.ledger.proposals.get(state.proposal)
    return proposal is not None and proposal.decided_by == AUTO


def _report_state(session: RunSession, stage: str, result: TransactionResult) -> None:
    session.ctx.say(stage, f"{result.state}: {result.state.meaning}")
