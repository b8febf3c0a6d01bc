"""The node between an approval and the first write."""

from pawl.domain.errors import RefusedError
from pawl.domain.plans import Preview
from pawl.domain.reports import Result
from pawl.domain.states import State
from pawl.governance.gates import OvertakenError, pass_gates
from pawl.ledger.proposals import Proposal
from pawl.ledger.transactions import Record
from pawl.orchestrator import authority
from pawl.orchestrator.approving import look_afresh, proposal_of, withdraw
from pawl.orchestrator.investigation import Investigation
from pawl.orchestrator.learning import current_causes, priors_of
from pawl.orchestrator.session import Session
from pawl.transaction.preview import preview
from pawl.transaction.recovery import become_writer, scope_for
from pawl.transaction.transaction import Transaction


def gates(session: Session, state: Investigation) -> Investigation:
    """Takes the lock, checks the gates and opens the transaction, between an approval and the first write."""
    site, proposal = session.site, proposal_of(session, state)
    if session.transaction is None and session.ledger.transactions.get(state.transactions[-1]):
        return withdraw(session, state, "its transaction was interrupted").then("undo")
    try:
        _open(session, state, proposal)
    except RefusedError as error:
        site.say("gates", str(error))
        if state.extending:
            return withdraw(session, state, str(error)).then("undo")
        session.let_go()
        if isinstance(error, OvertakenError) and state.request is None:
            return look_afresh(session, state, str(error))
        refused = Result(state=State.NOT_APPLIED, reason=str(error), severity_before=state.detection.severity)
        session.ledger.transactions.refuse(_record(session, state, proposal, refused, [proposal.preview]), proposal.id)
        return state.then("refused", reason=str(error))
    site.say("gates", "idempotency, breaker, precondition and dry run passed")
    return state.then("passed")


def _open(session: Session, state: Investigation, proposal: Proposal) -> None:
    site, namespace = session.site, session.run.namespace
    scope = scope_for(site, namespace, proposal.preview)
    if session.lock is None:
        session.lock = become_writer(site, scope)
    elif not session.lock.covers(scope):
        raise RefusedError("the further change needs the whole cluster's lock")
    if halt := session.ledger.halts.over(site.cluster, scope):
        raise RefusedError(str(halt))
    authority.confirm(session, state, proposal)
    moved = session.ledger.transactions.last_change(site.cluster, namespace) != state.last_change
    evidence = session.look_again()
    if moved and not state.by_person and not _is_still_advised(session, state, proposal):
        raise OvertakenError("another transaction has changed the namespace since the diagnosis")
    cleared = pass_gates(site, session.incident(proposal.incident), proposal, evidence, state.needs_no_symptom)
    if state.futile:
        # The gates treated it as a person's plan, which needs no symptom. It still has to keep an agent's limits.
        preview(site, evidence, proposal.preview.plan, by_person=False)
    blank = _record(session, state, proposal, Result(state=State.OPEN), [])
    transaction = session.transaction or Transaction(site, session.lock, blank)
    transaction.admit(proposal.id, cleared.preview, cleared.yardstick)
    session.transaction = transaction


def _is_still_advised(session: Session, state: Investigation, proposal: Proposal) -> bool:
    """Whether a fresh diagnosis still suggests the approved plan.

    The service repairs unrelated incidents side by side, and one's commit need not cost the other its approval.
    """
    if not session.run.unattended:
        return False
    causes = current_causes(session, state, priors_of(session, state))
    return any(plan.digest == proposal.preview.plan.digest for cause in causes for plan in cause.repairs)


def _record(
    session: Session, state: Investigation, proposal: Proposal, result: Result, previews: list[Preview]
) -> Record:
    return Record(
        id=state.transactions[-1],
        cluster=session.site.cluster,
        namespace=session.run.namespace,
        scope=scope_for(session.site, session.run.namespace, proposal.preview),
        incident=proposal.incident,
        previews=previews,
        result=result,
    )
