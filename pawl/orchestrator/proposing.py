"""The `propose` node, which turns a plan into a proposal."""

from collections.abc import Iterator

from pawl.agents import pipeline, steering
from pawl.domain.errors import UsageError
from pawl.domain.plans import Cause, Plan, Preview, RefusedPlanError
from pawl.domain.progress import Event
from pawl.domain.states import ProposalState, State
from pawl.governance.gates import idempotency_key
from pawl.ledger.audit import EventKind
from pawl.orchestrator import authority, outsiders
from pawl.orchestrator.history import episode_of, spent_twin, tried_plans, twins_in_the_family
from pawl.orchestrator.investigation import Investigation, Refusal
from pawl.orchestrator.learning import grounds_for
from pawl.orchestrator.session import Session
from pawl.sensing.evidence import Evidence
from pawl.transaction.baseline import with_caveats
from pawl.transaction.preview import preview
from pawl.transaction.site import Site


def propose(session: Session, state: Investigation) -> Investigation:
    """Dry-runs the plan, and stores it as a proposal unless it is refused."""
    site, plan = session.site, state.plan or Plan(calls=[], summary="")
    if state.extending and session.transaction is None:
        return state.then("undo")
    incident = session.incident(state.incident)
    change = _unless_refused(session, state, plan)
    if isinstance(change, Refusal):
        site.listener(Event("propose", f"cannot {plan.summary}: {change.reason}"))
        return state.then("undo" if state.extending else "refused", refusals=[*state.refusals, change])
    if routine := routine_instead_of(session, state, change, state.causes):
        note = f"--yes passed over the plan to {plan.summary}, which is {change.risk}"
        site.listener(Event("propose", f"--yes passes over a guarded plan: {plan.summary}", preview=change))
        change, plan = routine, routine.plan
        state = state.then("", plan=plan, steering_notes=list(dict.fromkeys([*state.steering_notes, note])))
    obstacle, testimony = authority.obstacle_to(session, incident, change), plan.outsider and plan.outsider.testimony
    warnings = filter(None, [obstacle, *_warnings_from_forks(session, change), testimony])
    change = change.model_copy(update={"warnings": [*change.warnings, *warnings]})
    ruling = authority.ruling_on(session, incident, change)
    beneath = [
        p.preview for p, r in episode_of(session, state) if r and r.result.state in (State.COMMITTED, State.OPEN)
    ]
    key = idempotency_key(change, incident.key, beneath, incident.drill)
    expiry = site.config.timing.proposal_expiry
    grounds = grounds_for(state, plan, "" if ruling.auto else ruling.reason)
    session.ledger.proposals.add(state.proposal, session.run.id, key, change, session.checkpoint, expiry, grounds)
    session.proposed = state.proposal
    site.listener(Event("propose", f"{state.proposal}: {plan.summary}", preview=change))
    if plan.outsider:
        session.ledger.audit.tell(
            incident.id, state.proposal, EventKind.ASKED_FOR, plan.outsider.testimony, str(plan.outsider)
        )
        return state.then("proposed", futile=outsiders.is_futile(site, session.evidence, change))
    return state.then("proposed")


def worked_out(site: Site, evidence: Evidence, plan: Plan, by_person: bool) -> Preview:
    """Dry-runs a plan, and adds the caveats about measuring it.

    A plan that can cure nothing is refused, unless it is a person's, or an external agent's that can be undone.
    """
    change = preview(site, evidence, plan, by_person)
    may_be_futile = by_person or (plan.outsider is not None and outsiders.can_be_taken_back(change))
    return with_caveats(site, evidence, change, may_be_futile)


def routine_instead_of(session: Session, state: Investigation, change: Preview, causes: list[Cause]) -> Preview | None:
    """The next plan that `--yes` covers, if it does not cover `change`. `change` is proposed again afterwards."""
    approver = session.approver
    if approver is None or approver.covers(change) or state.request or state.extending:
        return None
    found_alone = any(change.plan in cause.repairs for cause in (*state.causes, *state.advice.causes))
    if not found_alone or steering.is_dictated(change.plan, state.causes):
        return None  # It joins repairs that have failed alone, or a person has asked for it.
    tried = tried_plans(session, state)
    out_of_reach = {change.plan.digest, *(refusal.preview.plan.digest for refusal in state.refusals)}
    while plan := pipeline.next_plan(causes, tried, out_of_reach):
        other = _unless_refused(session, state, plan)
        if isinstance(other, Preview) and approver.covers(other):
            return other
        out_of_reach.add(plan.digest)
    return None


def _warnings_from_forks(session: Session, change: Preview) -> Iterator[str]:
    """Warns if the parent or another branch rejected or tried this change. A branch may start from before that."""
    for twin, record in twins_in_the_family(session, change):
        if twin.state is ProposalState.REJECTED:
            why = f": {twin.note}" if twin.note else ""
            yield f"{twin.decided_by} rejected this change in {twin.incident}{why}"
        elif record and record.result.verdict and record.result.state is not State.COMMITTED:
            yield f"this change was tried in {twin.incident}: {record.result.verdict}, and {record.result.state}"


def _unless_refused(session: Session, state: Investigation, plan: Plan) -> Preview | Refusal:
    """Dry-runs the plan, or says why it is refused. A refusal has the diff, for `observe` to show."""
    site = session.site
    unwanted = authority.objection_to(session, state, plan)
    try:
        change = worked_out(site, session.evidence, plan, state.by_person)
    except (RefusedPlanError, UsageError) as error:
        bare = Preview(plan=plan.knowing(session.evidence.credential_variables), steps=[])
        draft = error.preview if isinstance(error, RefusedPlanError) else bare
        return Refusal(reason=unwanted or str(error), preview=draft, by_request=bool(unwanted))
    if unwanted:
        return Refusal(reason=unwanted, preview=change, by_request=True)
    if not state.extending and (twin := spent_twin(session, state, change)):
        return Refusal(reason=f"it is the same change as {twin.id}, which was tried or rejected", preview=change)
    return change
