"""The nodes that end a run: `close` and `escalate`."""

from pawl.actions.k8s.workloads import only_replaces_pods
from pawl.agents.undo import is_a_useless_restart
from pawl.agents.unproven_changes import outlived_by_a_restart
from pawl.domain.reports import a_few_of
from pawl.domain.states import Outcome, State
from pawl.evidence.known_good import seen_healthy
from pawl.governance import breaker
from pawl.ledger.journal import TransactionRecord
from pawl.orchestrator.history import commits_of, records_of, report_of
from pawl.orchestrator.recording import record_recovery
from pawl.orchestrator.session import RunSession
from pawl.orchestrator.state import Investigation


def close(session: RunSession, state: Investigation) -> Investigation:
    """Ends a run whose symptoms are gone, and records the present versions as good if the namespace is settled."""
    if not session.has_detected:
        return state.then("stale")
    ctx, namespace, found = session.ctx, session.run.namespace, state.detection
    if undone := _undone_before_recovery(session, state):
        reason = (
            f"the symptoms ended around {undone.id}, which was undone. "
            "A running program may still hold what it changed, so they may return with a restart"
        )
        return _concluded(session, state.then("done", outcome=Outcome.ESCALATED, reason=reason))
    if (last := records_of(session, state)[-1:]) and is_a_useless_restart(last[0].attempt):
        reason = "the symptoms ended after pods were replaced, too late for Pawl to tell whether that was the cure"
        return _concluded(session, state.then("done", outcome=Outcome.ESCALATED, reason=reason))
    left = f"; unrelated and still active: {', '.join(s.key for s in found.symptoms)}" if found.symptoms else ""
    if commits := commits_of(session, state):
        if doubt := found.coverage.why_unresolved or _why_a_restart_may_not_last(session, commits):
            reason = f"the symptoms have ended, but {doubt}"
            return _concluded(session, state.then("done", outcome=Outcome.IMPROVED, reason=reason))
        kept = "the repair was measured and kept" if commits[-1].result.helped else "no harm was measured, so it stays"
        state = state.then("done", outcome=Outcome.RESOLVED, reason=kept + left)
    else:
        reason = "the symptoms ended without any change of Pawl's" if state.incident else "nothing was changed"
        if last and last[0].result.state is State.UNDONE:
            reason = f"the symptoms have ended. Pawl undid {last[0].id}, and cannot tell whether that played a part"
        state = state.then("done", outcome=Outcome.HEALTHY, reason=reason + left)
    is_well = not (found.symptoms or found.coverage.other_symptoms)
    live = session.ledger.incidents.live(ctx.cluster, namespace)
    record_recovery(ctx, [each for each in live if each.id == state.incident or is_well], session.evidence)
    if is_well:
        session.ledger.incidents.end_as_healthy(ctx.cluster, namespace, session.branch.root if session.branch else None)
    # A rollout that is under way may yet go wrong, and so may whatever made an alert flicker, or a person complain.
    if is_well and not found.passing and (commits or not (session.run.unattended or state.ask)):
        update = seen_healthy(session.evidence, ctx.config.service.watcher.known_good_after)
        session.ledger.histories.note_health(ctx.cluster, namespace, update.versions)
        unproven = f", except what is not yet proven: {', '.join(map(str, update.unproven[:5]))}"
        ctx.say("close", "recorded the present versions as known-good" + (unproven if update.unproven else ""))
    return _concluded(session, state)


def escalate(session: RunSession, state: Investigation) -> Investigation:
    """Ends a run that could not restore health, and leaves its incident to a person, whom the service calls."""
    if state.incident is None:
        return state.then("done", outcome=state.detection.outcome)
    attempts = [record.attempt for record in records_of(session, state)]
    alarming = any(each.result.state.needs_escalation and not is_a_useless_restart(each) for each in attempts)
    improved = bool(commits_of(session, state)) and not alarming
    return _concluded(session, state.then("done", outcome=Outcome.IMPROVED if improved else Outcome.ESCALATED))


def _why_a_restart_may_not_last(session: RunSession, commits: list[TransactionRecord]) -> str:
    plans = [plan for record in commits for plan in record.attempt.plans]
    if not all(map(only_replaces_pods, plans)):
        return ""
    restarted = {call.target for plan in plans for call in plan.calls} | {ref for plan in plans for ref in plan.causes}
    changed = a_few_of(list(map(str, outlived_by_a_restart(session.evidence, restarted))))
    return changed and f"the repair only replaced pods, and they had failed with a change that still stands: {changed}"


def _undone_before_recovery(session: RunSession, state: Investigation) -> TransactionRecord | None:
    """The last attempt, if it was undone and may all the same have brought the recovery about."""
    for last in records_of(session, state)[-1:]:
        ran_a_job = any(write.jobs for preview in last.previews for write in preview.writes)
        if last.result.state is State.UNDONE and (ran_a_job or (last.result.verdict and commits_of(session, state))):
            return last
    return None


def _concluded(session: RunSession, state: Investigation) -> Investigation:
    if state.incident is None:
        return state
    incident, records = session.incident(state.incident), records_of(session, state)
    for attempt in () if state.request else filter(is_a_useless_restart, (record.attempt for record in records)):
        told = f"{attempt.transaction} ({attempt.plans[0].summary}) showed no gain, and cannot be undone"
        state = state.then("done", reason=f"{state.reason}; {told}")
    session.ledger.incidents.conclude(report_of(session, state))
    if state.outcome.exit_code:
        targets = [str(call.target) for record in records for plan in record.attempt.plans for call in plan.calls]
        breaker.trip_if_failing(session.ledger, session.ctx.config.breaker, incident, targets)
    return state
