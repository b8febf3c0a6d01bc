"""The nodes that run while the lock is held. A run that resumes here has lost it, and takes the way to `undo`."""

from dataclasses import replace

from pawl.agents import pipeline
from pawl.agents import undo as undo_agent
from pawl.domain.errors import ClusterError, TelemetryError
from pawl.domain.progress import Event
from pawl.domain.reports import Result
from pawl.domain.states import Verdict
from pawl.domain.steering import Steering
from pawl.governance.autonomy import AUTO
from pawl.ledger.database import new_id
from pawl.orchestrator.history import episode_of
from pawl.orchestrator.investigation import Investigation
from pawl.orchestrator.learning import current_causes, priors_of
from pawl.orchestrator.session import Session
from pawl.transaction.recovery import become_writer


def execute(session: Session, state: Investigation) -> Investigation:
    """Journals the approved writes, and applies them."""
    transaction = session.transaction
    if transaction is None:
        return state.then("lost")
    if not transaction.execute():
        session.site.say("execute", transaction.result.reason)
        return state.then("failed")
    writes = transaction.record.previews[-1].writes
    targets = ", ".join(dict.fromkeys(str(write.target) for write in writes))
    session.site.say("execute", f"{transaction.record.id}: journaled, then applied to {targets}")
    return state.then("applied")


def verify(session: Session, state: Investigation) -> Investigation:
    """Measures the change against the baseline."""
    if session.transaction is None:
        return state.then("lost")
    result = session.transaction.verify()
    session.site.say("verify", f"{result.verdict or 'cut short'}: {result.reason}")
    if result.verdict and result.verdict.keeps:
        return state.then("gain")
    return state.then("unchanged" if result.verdict is Verdict.UNCHANGED and state.request is None else "abort")


def reconsider(session: Session, state: Investigation) -> Investigation:
    """Looks for a second fault that hides the first repair's effect, while that repair is still in place."""
    transaction = session.transaction
    if transaction is None:
        return state.then("no")
    try:
        session.look_again()
    except (ClusterError, TelemetryError) as error:
        session.site.say("diagnose", f"could not look for a further cause: {error}")
        return state.then("no")
    # The hidden fault may be another incident's, so there is no scope. A fork's hint or plan would keep blaming the
    # object that was just repaired, so of its steering only the limit on targets applies.
    priors = replace(priors_of(session, state), scope=None, steering=Steering(only=state.steering.only))
    causes = current_causes(session, state, priors)
    applied = transaction.record.attempt.plans
    harmful = [
        p for p, record in episode_of(session, state) if not record or record.result.verdict is not Verdict.UNCHANGED
    ]
    excluded = {
        plan.digest
        for plan in (*applied, *(p.preview.plan for p in harmful), *(r.preview.plan for r in state.refusals))
    }
    plan = pipeline.further_plan(applied, causes, excluded)
    if plan is None:
        return state.then("no")
    cause = next(cause for cause in causes if plan in cause.repairs)
    session.site.listener(Event("diagnose", cause.summary, cause=cause))
    state = state.then("no", earlier_causes=[*state.earlier_causes, cause])
    if session.approver or _is_on_auto(session, state):
        return state.then("extend", plan=plan, proposal=new_id("prop"), extending=True)
    return state.then("no", joint_plan=pipeline.together([*applied, plan]))


def commit(session: Session, state: Investigation) -> Investigation:
    """Keeps the change, unless slower signals overrule the verdict."""
    if session.transaction is None:
        return state.then("lost")
    session.transaction.commit()
    _report_state(session, "commit", session.transaction.result)
    if not session.transaction.watch_slower_signals():
        session.site.say("verify", f"{session.transaction.result.verdict}: {session.transaction.result.reason}")
        return state.then("overruled")
    session.let_go()
    return state.then("committed", refusals=[])


def undo(session: Session, state: Investigation) -> Investigation:
    """Undoes the open transaction. If the lock was lost, it takes it again, which recovers the transaction."""
    if session.transaction:
        _report_state(session, "undo", undo_agent.undo(session.transaction))
    elif (record := session.ledger.transactions.get(state.transactions[-1])) and record.closed_at is None:
        session.lock = become_writer(session.site, record.scope)
    session.let_go()
    return state.then("done", extending=False)


def _is_on_auto(session: Session, state: Investigation) -> bool:
    proposal = session.ledger.proposals.get(state.proposal)
    return proposal is not None and proposal.decided_by == AUTO


def _report_state(session: Session, stage: str, result: Result) -> None:
    session.site.say(stage, f"{result.state}: {result.state.meaning}")
