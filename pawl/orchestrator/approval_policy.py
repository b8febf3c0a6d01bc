"""Decides whether a plan may be proposed, and who approves it: `--yes`, autonomy, or a person who has to be asked.

An external agent's run is a single chosen change, like a person's, but with none of a person's rights.
"""

from pawl.domain.errors import RefusedError
from pawl.domain.plans import DryRun, Plan
from pawl.evidence.evidence import Evidence
from pawl.governance import autonomy, breaker
from pawl.governance.autonomy import AUTO, AutoDecision, only_observed
from pawl.ledger.forks import Branch
from pawl.ledger.incidents import Incident
from pawl.ledger.outcomes import AttemptEffect
from pawl.ledger.proposals import Proposal
from pawl.orchestrator.history import same_diff_in_forks
from pawl.orchestrator.session import RunReader, RunSession
from pawl.orchestrator.state import Investigation
from pawl.transaction.context import ClusterContext
from pawl.transaction.lease import scope_for
from pawl.transaction.verifier import take_baseline, why_futile


def objection_to(session: RunReader, state: Investigation, plan: Plan) -> str | None:
    """Why this plan must not be proposed: a snooze, or autonomy at `observe`."""
    if snooze := session.ledger.snoozes.over(state.incident or "", plan.targets):
        return str(snooze)
    if session.run.unattended:
        return autonomy.only_observed(session.ctx.config.autonomy, session.run.namespace, plan)
    return None


def _obstacle_to(session: RunSession, incident: Incident, change: DryRun) -> str | None:
    """The halt or the breaker that would refuse the change if it were approved now."""
    ctx, targets = session.ctx, change.plan.targets
    halt = ctx.ledger.halts.over(ctx.cluster, scope_for(ctx, incident.namespace, change))
    found = halt or breaker.open_breaker_on(ctx.ledger, ctx.config.breaker, incident, targets)
    return str(found) if found else None


def auto_decision_on(session: RunSession, incident: Incident, change: DryRun) -> AutoDecision:
    """Whether autonomy approves the change. It applies only to the service's runs: a command asks whoever typed it."""
    if change.plan.outsider:
        return AutoDecision(False, "an outside agent's proposal always needs a person")
    if not session.run.unattended:
        return AutoDecision(False)
    decision = autonomy.decide_auto(session.ledger, session.ctx.config.autonomy, incident, session.run.id, change)
    if decision.auto and (obstacle := _obstacle_to(session, incident, change)):
        return AutoDecision(False, obstacle)
    return decision


def advance_approval(session: RunSession, proposal: Proposal) -> tuple[str, str] | None:
    """The approver and the reason, if `--yes` or autonomy approves the proposal without asking.

    Autonomy never answers a proposal that people have already been asked about.
    """
    if proposal.preview.plan.outsider:
        return None
    if approver := session.approver:
        change = proposal.preview
        if not approver.covers(change) or change.plan.needs_a_person or _has_done_harm(session, change):
            return None
        return approver.name, ""
    if session.proposed != proposal.id:
        return None
    decision = auto_decision_on(session, session.incident(proposal.incident), proposal.preview)
    return (AUTO, decision.reason) if decision.auto else None


def confirm(session: RunSession, state: Investigation, proposal: Proposal) -> None:
    """Checks that the approval still holds, since minutes may have passed in the wait for the lock."""
    if objection := objection_to(session, state, proposal.preview.plan):
        raise RefusedError(objection)
    if session.branch and _is_unpinned(session.ledger.branches.get(session.branch.id)):
        raise RefusedError("the configuration has changed since the branch started: fork it again, and pin that")
    if proposal.decided_by == AUTO:
        decision = auto_decision_on(session, session.incident(proposal.incident), proposal.preview)
        if not decision.auto:
            raise RefusedError(f"auto no longer covers this change: {decision.reason or 'it was withdrawn'}")


def _has_done_harm(session: RunSession, change: DryRun) -> bool:
    return any(
        record and AttemptEffect.of(record.result) is AttemptEffect.HARMED
        for _, record in same_diff_in_forks(session, change)
    )


def _is_unpinned(branch: Branch | None) -> bool:
    pins = branch.findings.pins.values() if branch and branch.findings else ()
    return any(pin.expected != pin.actual for pin in pins)


def objection_to_external(ctx: ClusterContext, namespace: str, plan: Plan) -> str | None:
    """Why an external agent's plan must not be proposed: a snooze, or `observe`. It needs no incident."""
    for snooze in ctx.ledger.snoozes.within(ctx.cluster, namespace):
        if snooze.incident is None or {*plan.targets} & {*snooze.targets}:
            return str(snooze)
    return only_observed(ctx.config.autonomy, namespace, plan)


def is_futile(ctx: ClusterContext, evidence: Evidence, change: DryRun) -> bool:
    """Whether no measurement could keep the change."""
    return bool(why_futile(take_baseline(ctx, evidence, change), ctx.config.timing))
