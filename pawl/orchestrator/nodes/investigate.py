"""The nodes that detect, diagnose, plan and ask a model. They hold no lock."""

import time
from collections.abc import Collection
from functools import partial

from pawl.agents import complaints, forks, pipeline
from pawl.agents.complaints import why_unknown
from pawl.agents.context import DiagnosisContext
from pawl.agents.incident_scope import incident_key, reach_of
from pawl.agents.llm import briefing, loop
from pawl.agents.llm.session import ModelSession
from pawl.agents.undo import reason_to_stop
from pawl.domain.cases import RunKind
from pawl.domain.conversation import Advice, Decision
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause, Plan
from pawl.domain.reports import Detection, ProgressEvent, TransactionResult, a_few_of, rank_causes
from pawl.domain.states import Outcome, State, Verdict
from pawl.evidence.coverage import doubtful_starts
from pawl.evidence.evidence import Evidence
from pawl.evidence.known_good import seen_failing
from pawl.ledger.database import new_id
from pawl.ledger.incidents import Incident
from pawl.ledger.journal import TransactionRecord
from pawl.orchestrator import case_memory
from pawl.orchestrator.case_memory import record_diagnosis
from pawl.orchestrator.history import commits_of, cured_by, episode_of, records_of, tried_plans
from pawl.orchestrator.nodes.propose import dry_run_for_model
from pawl.orchestrator.session import RunReader, RunSession
from pawl.orchestrator.state import Investigation, Refusal

PASSING_POLL = 2


def detect(session: RunSession, state: Investigation) -> Investigation:
    """Reads the namespace, and decides whether it is healthy."""
    ctx = session.ctx
    last_change = session.ledger.transactions.last_change(ctx.cluster, session.run.namespace)
    commits = commits_of(session, state)
    found = _detect_what_lasts(session, state, commits)
    session.has_detected = True
    if not found.passing:
        failing = seen_failing(session.evidence, found.symptoms)
        session.ledger.histories.note_health(ctx.cluster, session.run.namespace, failing)
    if not ctx.model:
        found = complaints.with_words_unused(found, ctx.collector, session.evidence, state.ask)
    # A conversation that a crash cut short goes on with fresh evidence.
    advice = state.advice.undecided() if state.advice.is_thinking else state.advice
    state = _without_stale_messages(state).then("", detection=found, last_change=last_change, advice=advice)
    symptoms = "".join(f"\n{symptom.summary}" for symptom in found.symptoms[:5])
    ctx.say("detect", f"{found.outcome}, symptom score {found.severity}{symptoms}")
    if state.incident:
        session.ledger.charts.sample(state.incident, found.measured_severity)
    if state.request and not commits:
        key = f"by hand: {state.request.summary}" if state.by_person else state.request.summary
        incident = session.ledger.incidents.join(session.run.id, key)
        case_memory.note_occurrence(session, incident, found.symptoms)
        _record_charts(session, state, incident.id, [call.target for call in state.request.calls])
        return state.then("requested", incident=incident.id)
    may_ask = not state.incident and not advice.failure
    if may_ask and ctx.model and pipeline.wants_review(ctx.model.config, found.outcome, state.ask):
        return state.then("ask")
    if not found.symptoms and (callers := _failing_callers(session, state)):
        return state.then("stop", reason=f"symptoms remain in what depends on it: {a_few_of(callers)}")
    if found.outcome is Outcome.HEALTHY or (commits and _only_unrelated_alerts(found, commits[-1])):
        return state.then("healthy")
    if state.incident and found.symptoms and session.incident_scope(state.incident).is_clear_of(found.symptoms):
        return state.then("healthy")
    if state.request or found.outcome is Outcome.UNKNOWN:
        return state.then("stop", reason="symptoms remain" if found.symptoms else why_unknown(found, Advice()))
    return state.then("unhealthy")


def diagnose(session: RunSession, state: Investigation) -> Investigation:
    """Finds the causes, opens or joins the incident, and records the diagnosis."""
    if not session.has_detected:
        return state.then("stale")
    priors = case_memory.priors_of(session, state)
    analysis = pipeline.diagnose(session.evidence, state.detection, priors)
    causes = analysis.causes
    if state.steering.hint:
        notes = [*state.steering_notes, *forks.unused_hint_notes(analysis.hint, session.ctx.model is not None)]
        state = state.then("", steering_notes=list(dict.fromkeys(notes)))
    if priors.scope and priors.scope.others and not causes:
        reason = f"what remains belongs with the incident on {', '.join(sorted(priors.scope.others))}"
        return state.then("covered", reason=reason, covered=True)
    incident = _join_incident(session, state, causes)
    earlier = [*state.earlier_causes, *state.causes, *state.advice.causes]
    advice = standing_advice(session, incident.id, state.advice)
    past = case_memory.past_cases_of(session, incident, causes, analysis.precedents)
    found_now = {
        "causes": causes,
        "earlier_causes": earlier,
        "advice": advice,
        "past_cases": past,
        "consulted_after": [],
    }
    return case_memory.record_diagnosis(session, state.then("done", incident=incident.id, **found_now))


def mitigate(session: RunSession, state: Investigation) -> Investigation:
    """Chooses the next plan, or has a model consulted first."""
    if not session.has_detected:
        return state.then("stale")
    if any(
        each.status.stage.waits and not each.transaction
        for each in session.ledger.pull_requests.of(state.incident or "")
    ):
        return state.then("waiting")
    tried, refused = tried_plans(session, state), {refusal.preview.plan.digest for refusal in state.refusals}
    chosen = state.request or state.joint_plan
    if state.request and refused:
        return state.then("none", reason=state.refusals[0].reason)
    if not chosen and _should_consult(session, state, tried, refused):
        return state.then("ask")
    plan = chosen or next_plan(session, state)
    if plan is None:
        reason = state.advice.why_no_repair or _why_no_plan(state, bool(tried))
        return state.then("none", reason=reason, refusals=_with_handed_over(state, state.advice))
    transactions = [*state.transactions, new_id("txn")]
    return state.then(
        "plan", plan=plan, joint_plan=None, proposal=new_id("prop"), transactions=transactions, extending=False
    )


def standing_advice(session: RunReader, incident: str | None, advice: Advice) -> Advice:
    """The advice that a new diagnosis starts with. What a model has ruled out in this episode stays so."""
    earlier = session.ledger.episodes.of(incident)[-1].ruled_out if incident else []
    return advice.undecided().but(causes=[], ruled_out=list(dict.fromkeys([*advice.ruled_out, *earlier])))


def next_plan(session: RunReader, state: Investigation) -> Plan | None:
    """The best plan that has not been tried, rejected, refused or ruled out."""
    refused = {refusal.preview.plan.digest for refusal in state.refusals}
    only = pipeline.allowed_targets(session.evidence, state.selected, state.steering.only)
    return pipeline.next_plan(state.causes, tried_plans(session, state), refused, state.advice, only)


def reflect(session: RunSession, state: Investigation) -> Investigation:
    """Decides, after an undo, whether to try again or to escalate."""
    records = records_of(session, state)
    result, limit = records[-1].result, session.max_attempts(state.steering)
    if result.state is State.COMMITTED:
        return state.then("again")  # The process died between the commit and its checkpoint.
    if reason := reason_to_stop(records[-1].attempt):
        return state.then("stop", reason=reason)
    if state.request:
        return state.then("stop", reason=f"the change was not kept, and {result.state.meaning}")
    if sum(record.result.state is not State.COMMITTED and not record.result.interrupted for record in records) >= limit:
        return state.then("stop", reason=f"{limit} attempts did not help")
    return state.then("again")


def _join_incident(session: RunSession, state: Investigation, causes: list[Cause]) -> Incident:
    symptoms = state.detection.symptoms
    for cause in causes[:3]:
        session.ctx.listener(ProgressEvent("diagnose", cause.summary, cause=cause))
    incident = session.ledger.incidents.join(session.run.id, incident_key(session.evidence, causes, symptoms))
    case_memory.note_occurrence(session, incident, symptoms)
    _record_charts(session, state, incident.id, [cause.ref for cause in causes[:3]])
    if not state.incident:
        kind = session.kind
        session.ctx.say("incident", incident.id + ("" if kind is RunKind.REAL else f" is {kind.noun}: {kind.meaning}"))
    return incident


def _without_stale_messages(state: Investigation) -> Investigation:
    if not state.steering.rewrites_a_message:
        return state
    notes = [*state.steering_notes, "the edited message is unused: the cluster had moved, so the model began afresh"]
    return state.then("", steering=state.steering.without_messages(), steering_notes=notes)


def _record_charts(session: RunSession, state: Investigation, incident: str, causes: list[Ref]) -> None:
    ailing = list(dict.fromkeys(symptom.subject for symptom in state.detection.symptoms if symptom.subject))
    session.ledger.charts.sample(incident, state.detection.measured_severity)
    session.ledger.charts.keep_graph(incident, session.evidence.dependencies.around(causes, ailing))


def _should_consult(session: RunSession, state: Investigation, tried: set[str], refused: set[str]) -> bool:
    """Whether to ask a model now: once for each plan. Once it is on an incident, it stays."""
    model, advice = session.model(state.steering), state.advice
    is_held_back = any(refusal.by_request for refusal in state.refusals)
    if model is None or advice.failure or is_held_back or len(state.transactions) in state.consulted_after:
        return False
    has_failed = any(record.result.state is not State.COMMITTED for record in records_of(session, state))
    in_question = bool(state.ask or advice.conversation or advice.ruled_out or has_failed)
    return pipeline.wants_advice(model.config, state.causes, tried, refused, in_question)


def _detect_what_lasts(session: RunSession, state: Investigation, commits: list[TransactionRecord]) -> Detection:
    """Detects, and unless a plan is given repeats that while the symptoms may be transient or the requests are too few.

    Trouble that is ending by itself would make any change look like a cure.
    """
    config, wait = session.ctx.config, state.request is None
    give_up_at = time.monotonic() + ((config.timing.rollout or config.timing.deadline) if wait else 0)
    while True:
        found = _detect_with_model_checks(session, state, session.refresh_evidence(), cured_by(commits))
        # After a repair, another rollout holds back the report only if it may be about to fail.
        is_in_doubt = found.outcome is not Outcome.HEALTHY or bool(doubtful_starts(session.evidence.view))
        passing = found.passing and (is_in_doubt or not commits)
        thin = pipeline.needs_more_requests(session.evidence, found, config.timing.deadline / 2)
        if time.monotonic() >= give_up_at or not (thin or passing or pipeline.may_be_a_blip(session.evidence, found)):
            return found
        what = (
            "for enough requests to judge a repair by"
            if thin
            else "to see whether a rollout or a fading symptom passes"
        )
        session.ctx.say("detect", f"waiting {what}", routine=True)
        session.ctx.pause(PASSING_POLL)


def _detect_with_model_checks(
    session: RunSession, state: Investigation, evidence: Evidence, cured: Collection[str] = ()
) -> Detection:
    if checks := state.advice.checks:
        evidence = session.last_evidence = session.ctx.collector.with_model_checks(evidence, checks)
    return pipeline.detect(evidence, session.ctx.config.weights, cured, state.selected)


def _failing_callers(session: RunSession, state: Investigation) -> list[str]:
    """What fails outside a narrowed run's selection, and is still its incident's, which therefore may not end."""
    if not (state.incident and (others := state.detection.coverage.other_symptoms)):
        return []
    reach = reach_of(session.evidence, [session.incident(state.incident).key])
    return [each for each in others if each in reach]


def _only_unrelated_alerts(found: Detection, commit: TransactionRecord) -> bool:
    unrelated = commit.yardstick.unrelated_alerts if commit.yardstick else set()
    remaining = {symptom.key for symptom in found.symptoms}
    return commit.result.verdict is Verdict.RECOVERED and bool(remaining) and remaining <= unrelated


def _why_no_plan(state: Investigation, tried_some: bool) -> str:
    if state.refusals:
        return state.refusals[0].reason
    if step := next(
        (cause.next_step for cause in rank_causes([*state.causes, *state.advice.causes])[:1] if cause.next_step), ""
    ):
        return step
    if tried_some:
        return "every repair that the evidence supports has been tried or rejected"
    return "the evidence is too weak to act on" if state.causes else "no cause was found"


def review(session: RunSession, state: Investigation) -> Investigation:
    """Asks a model about a namespace with no measured symptom. Each pass is one request, and so one checkpoint."""
    if not session.has_detected:
        return state.then("stale")
    state = _after_a_step(session, state)
    if state.advice.is_thinking:
        return state.then("again")
    found = state.detection
    if state.advice.decision is Decision.REPAIR:
        found = _detect_with_model_checks(session, state, session.evidence)
    found, advice = complaints.reviewed(found, state.advice, state.ask)
    if found.symptoms:
        return _with_an_incident_on_a_check(session, state.then("", detection=found)).then("unhealthy")
    if found.outcome is Outcome.HEALTHY:
        return state.then("healthy", advice=advice)
    refusals = _with_handed_over(state, advice)
    return state.then("stop", detection=found, advice=advice, refusals=refusals, reason=why_unknown(found, advice))


def _with_an_incident_on_a_check(session: RunSession, state: Investigation) -> Investigation:
    """Opens the incident whose symptom is the model's check. The model has already given its diagnosis and plan."""
    causes, symptoms = state.advice.causes, state.detection.symptoms
    session.ctx.say("detect", "\n".join(["the model's check fails", *(symptom.summary for symptom in symptoms)]))
    incident = _join_incident(session, state, causes)
    consulted = {"incident": incident.id, "consulted_after": [len(state.transactions)]}
    return record_diagnosis(session, state.then("", **consulted))


def consult(session: RunSession, state: Investigation) -> Investigation:
    """Asks a model for a diagnosis and a plan. Each pass is one request, and so one checkpoint."""
    if not session.has_detected:
        return state.then("stale")
    state = _after_a_step(session, state)
    if state.advice.is_thinking:
        return state.then("again")
    for cause in state.advice.causes[:3]:
        session.ctx.listener(ProgressEvent("diagnose", cause.summary, cause=cause))
    # A new diagnosis replaces the model's earlier ones, except those that a measurement has borne out.
    kept = {ref for record in commits_of(session, state) for plan in record.attempt.plans for ref in plan.causes}
    earlier = [
        cause for cause in state.earlier_causes if not (cause.by_model and state.advice.causes) or cause.ref in kept
    ]
    consulted_after = [*state.consulted_after, len(state.transactions)]
    return record_diagnosis(session, state.then("done", earlier_causes=earlier, consulted_after=consulted_after))


def advice_during_an_attempt(session: RunSession, state: Investigation) -> Advice:
    """Keeps, for a model, what the latest evidence shows of a change that is about to be undone."""
    advice, context = state.advice, DiagnosisContext(session.evidence, state.detection.symptoms)
    if session.ctx.model is None or advice.failure:
        return advice
    shown = advice.conversation.exhibits if advice.conversation else []
    return advice.but(unseen=briefing.during_an_attempt(ModelSession(session.ctx.collector, context), shown))


def _with_handed_over(state: Investigation, advice: Advice) -> list[Refusal]:
    """The plans that were not proposed. One that the model has left to a person comes first, for the report to show."""
    handed_over = [Refusal(reason=advice.why_no_repair, preview=change) for change in [advice.handed_over] if change]
    return [*handed_over, *state.refusals]


def _after_a_step(session: RunSession, state: Investigation) -> Investigation:
    ctx, model, advice = session.ctx, session.model(state.steering), state.advice
    if model is None:
        advice = advice.undecided().but(failure="it is no longer configured")
    else:
        ctx.say("model", f"step {advice.conversation.steps + 1 if advice.conversation else 1}: {model.config.name}")
        advice = loop.step(model, _model_session(session, state), advice)
    if advice.failure:
        ctx.say("model", advice.notes[-1])
    return state.then("", advice=advice, steering=state.steering.without_messages())


def _model_session(session: RunSession, state: Investigation) -> ModelSession:
    ctx = session.ctx
    session.last_evidence = complaints.with_its_logs(ctx.collector, session.evidence)
    attempts = [
        (proposal.preview.plan, _ending_of(record.result) if record else f"{proposal.state} {proposal.note}")
        for proposal, record in episode_of(session, state)
    ]
    return ModelSession(
        ctx.collector,
        DiagnosisContext(session.evidence, state.detection.symptoms),
        state.causes,
        state.ask,
        dry_run=partial(dry_run_for_model, ctx, session.evidence, state.detection),
        attempts=[*attempts, *((each.preview.plan, f"refused: {each.reason}") for each in state.refusals)],
        spent={*tried_plans(session, state), *(each.preview.plan.digest for each in state.refusals)},
        steering=state.steering,
        exchanges=session.exchanges,
    )


def _ending_of(result: TransactionResult) -> str:
    return f"{result.verdict or 'not judged'}: {result.reason}. It is {result.state}: {result.state.meaning}"
