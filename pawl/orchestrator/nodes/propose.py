"""The `propose` node, which turns a plan into a proposal."""

from collections.abc import Iterator
from functools import partial

from pawl.actions.k8s.workloads import only_replaces_pods
from pawl.agents import forks, pipeline
from pawl.agents.unproven_changes import loaded_with_no_way_back
from pawl.config.settings import GitConfig
from pawl.domain.errors import GitError, InstallError, RefusedError, UsageError
from pawl.domain.plans import Cause, DryRun, Plan, RefusedPlanError, Route
from pawl.domain.reports import Detection, ProgressEvent
from pawl.domain.risk import RiskClass
from pawl.domain.states import ProposalState, State
from pawl.evidence.evidence import Evidence
from pawl.gitops.commits import commit_for, values_to_change
from pawl.governance import breaker
from pawl.governance.gates import idempotency_key
from pawl.ledger.audit import EventKind
from pawl.ledger.incidents import Incident
from pawl.orchestrator import approval_policy
from pawl.orchestrator.case_memory import rationale_for
from pawl.orchestrator.history import earlier_same_diff, episode_of, same_diff_in_forks, tried_plans
from pawl.orchestrator.pull_requests import check_other_pull_requests
from pawl.orchestrator.session import Approver, RunReader, RunSession
from pawl.orchestrator.state import Investigation, Refusal
from pawl.transaction.context import ClusterContext
from pawl.transaction.dry_run import dry_run_plan
from pawl.transaction.side_effects import risk_of_side_effects
from pawl.transaction.verifier import with_caveats


def propose(session: RunSession, state: Investigation) -> Investigation:
    """Dry-runs the plan, and stores it as a proposal unless it is refused."""
    ctx, plan = session.ctx, state.plan or Plan(calls=[], summary="")
    if state.extending and session.transaction is None:
        return state.then("undo")
    incident = session.incident(state.incident)
    change = unless_refused(session, state, plan, session.approver)
    if isinstance(change, Refusal):
        ctx.listener(ProgressEvent("propose", f"cannot {plan.summary}: {change.reason}"))
        return state.then("no extension" if state.extending else "refused", refusals=[*state.refusals, change])
    if routine := routine_instead_of(session, state, change, state.causes):
        note = f"--yes passed over the plan to {plan.summary}, which is {change.risk}"
        ctx.listener(ProgressEvent("propose", f"--yes passes over a guarded plan: {plan.summary}", preview=change))
        change, plan = routine, routine.plan
        state = state.then("", plan=plan, steering_notes=list(dict.fromkeys([*state.steering_notes, note])))
    # A breaker that earlier incidents call for opens now, so that nobody is asked to approve in vain.
    breaker.open_breaker_on(session.ledger, ctx.config.breaker, incident, plan.targets)
    for_a_person = (f"--yes does not cover this plan: {why}" for why in change.plan.needs_a_person)
    stated_reason = plan.outsider and plan.outsider.stated_reason
    warnings = filter(None, [*for_a_person, *_warnings_from_earlier(session, incident, change), stated_reason])
    change = change.model_copy(update={"warnings": [*change.warnings, *warnings]})
    decision = approval_policy.auto_decision_on(session, incident, change)
    beneath = [
        p.preview for p, r in episode_of(session, state) if r and r.result.state in (State.COMMITTED, State.OPEN)
    ]
    key = idempotency_key(change, incident.key, beneath, incident.drill)
    expiry = ctx.config.timing.proposal_expiry
    grounds = rationale_for(state, plan, "" if decision.auto else decision.reason)
    session.ledger.proposals.add(state.proposal, session.run.id, key, change, session.checkpoint, expiry, grounds)
    session.proposed = state.proposal
    ctx.listener(ProgressEvent("propose", f"{state.proposal}: {plan.summary}", preview=change))
    if plan.outsider:
        session.ledger.audit.tell(
            incident.id, state.proposal, EventKind.ASKED_FOR, plan.outsider.stated_reason, str(plan.outsider)
        )
        return state.then("proposed", futile=approval_policy.is_futile(ctx, session.evidence, change))
    return state.then("proposed")


def dry_run_with_caveats(
    ctx: ClusterContext, evidence: Evidence, plan: Plan, by_person: bool, may_pause: bool = True
) -> DryRun:
    """Dry-runs a plan, and adds the caveats about measuring it.

    A plan that can cure nothing is refused, unless it is a person's, or an external agent's that can be undone.
    """
    try:
        change = dry_run_plan(ctx, evidence, plan, by_person)
    except RefusedPlanError as error:
        if not (ctx.config.git and error.preview.would_be_reverted):
            raise
        change = _through_git(ctx, ctx.config.git, evidence, error, by_person, may_pause)
    may_be_futile = by_person or (plan.outsider is not None and change.is_reversible)
    change = with_caveats(ctx, evidence, change, may_be_futile)
    if not (by_person or only_replaces_pods(plan)):  # A restart is meant to load what has been edited.
        reasons = dict.fromkeys([*plan.needs_a_person, *loaded_with_no_way_back(evidence, change)])
        change = change.model_copy(update={"plan": change.plan.model_copy(update={"needs_a_person": list(reasons)})})
    values = [] if change.commit else values_to_change(ctx.config.git, ctx.kube, change)
    others = check_other_pull_requests(ctx, evidence.view.namespace, change)
    return change.model_copy(update={"warnings": [*change.warnings, *values, *others]})


def _through_git(
    ctx: ClusterContext, git: GitConfig, evidence: Evidence, refusal: RefusedPlanError, by_person: bool, may_pause: bool
) -> DryRun:
    """The refused change with a pull request: after a live repair if the sync can be paused, and otherwise alone."""
    dry_run = partial(dry_run_plan, ctx, evidence, refusal.preview.plan, by_person)
    change = dry_run(Route.PULL_REQUEST)
    try:
        commit = commit_for(git, ctx.kube, change, partial(risk_of_side_effects, ctx.config.writes, evidence))
    except (GitError, InstallError, RefusedError, UsageError) as error:
        raise RefusedPlanError(f"{refusal}. Pawl can open no pull request: {error}", refusal.preview) from error
    notes = ["A merged change is outside Pawl's guarantee: it measures the result, and can only propose the revert"]
    if git.pause != "never" and may_pause:
        try:
            change = dry_run(Route.PAUSE)
            notes = ["The pause is outside Pawl's guarantee and its deadline: until it ends, nothing is deployed there"]
        except RefusedPlanError as error:
            notes.append(f"Pawl cannot repair it live meanwhile: {error.__cause__}")
    warnings = [commit.summary, *commit.caveats, *notes, *change.warnings]
    return change.model_copy(update={"commit": commit, "warnings": warnings})


def dry_run_for_model(ctx: ClusterContext, evidence: Evidence, found: Detection, plan: Plan) -> DryRun:
    """Dry-runs a model's plan. With no symptom and no check it is only handed over, so nothing has to measure it."""
    return (dry_run_with_caveats if found.symptoms or plan.checks else dry_run_plan)(
        ctx, evidence, plan, by_person=False
    )


def routine_instead_of(session: RunSession, state: Investigation, change: DryRun, causes: list[Cause]) -> DryRun | None:
    """The next plan that `--yes` covers, if it does not cover `change`. `change` is proposed again afterwards."""
    approver = session.approver
    if approver is None or approver.covers(change) or state.request or state.extending:
        return None
    found_alone = any(change.plan in cause.repairs for cause in (*state.causes, *state.advice.causes))
    if not found_alone or forks.is_dictated(change.plan, state.causes):
        return None  # It joins repairs that have failed alone, or a person has asked for it.
    tried = tried_plans(session, state)
    out_of_reach = {change.plan.digest, *(refusal.preview.plan.digest for refusal in state.refusals)}
    while plan := pipeline.next_plan(causes, tried, out_of_reach, state.advice):
        other = unless_refused(session, state, plan, approver)
        if isinstance(other, DryRun) and approver.covers(other):
            return other
        out_of_reach.add(plan.digest)
    return None


def _warnings_from_earlier(session: RunSession, incident: Incident, change: DryRun) -> Iterator[str]:
    """Warns if this change was taken back, or if the parent or another branch rejected or tried it."""
    for own in session.ledger.transactions.of(incident.id):
        if own.result.helped and own.result.state is State.UNDONE and change.digest in [p.digest for p in own.previews]:
            yield f"this change helped in {own.id}, and was then undone: {own.result.reason}"
    for twin, record in same_diff_in_forks(session, change):
        if twin.state is ProposalState.REJECTED:
            why = f": {twin.note}" if twin.note else ""
            yield f"{twin.decided_by} rejected this change in {twin.incident}{why}"
        elif record and record.result.verdict and record.result.state is not State.COMMITTED:
            yield f"this change was tried in {twin.incident}: {record.result.verdict}, and {record.result.state}"


def unless_refused(session: RunReader, state: Investigation, plan: Plan, approver: Approver | None) -> DryRun | Refusal:
    """Dry-runs the plan, or says why it is refused. A refusal has the diff, for `observe` to show."""
    ctx = session.ctx
    unwanted = approval_policy.objection_to(session, state, plan)
    may_pause = approver is None or approver.allows is not RiskClass.ROUTINE
    try:
        change = dry_run_with_caveats(ctx, session.evidence, plan, state.by_person, may_pause)
    except (RefusedPlanError, UsageError) as error:
        bare = DryRun(plan=plan.with_credential_variables(session.evidence.credential_variables), steps=[])
        draft = error.preview if isinstance(error, RefusedPlanError) else bare
        return Refusal(reason=unwanted or str(error), preview=draft, by_request=bool(unwanted))
    if unwanted:
        return Refusal(reason=unwanted, preview=change, by_request=True)
    if state.extending and change.commit:
        return Refusal(reason="it takes a pull request, which cannot join an open transaction", preview=change)
    if not state.extending and (twin := earlier_same_diff(session, state, change)):
        return Refusal(reason=f"it is the same change as {twin.id}, which was tried or rejected", preview=change)
    return change
