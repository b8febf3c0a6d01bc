"""The nodes that detect, diagnose, plan and ask a model. They hold no lock."""

import time

from pawl.agents import forks, pipeline
from pawl.agents.context import DiagnosisContext
from pawl.agents.incident_scope import root_workload
from pawl.agents.llm import loop
from pawl.agents.llm.session import ModelSession
from pawl.agents.undo import reason_to_stop
from pawl.domain.conversation import Advice, ModelTask
from pawl.domain.objects import Ref
from pawl.domain.reports import Detection, ProgressEvent, rank_causes
from pawl.domain.states import Outcome, State, Verdict
from pawl.evidence.known_good import seen_failing
from pawl.ledger.database import new_id
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.locks import namespace_scope
from pawl.orchestrator import case_memory
from pawl.orchestrator.case_memory import record_diagnosis
from pawl.orchestrator.history import commits_of, cured_by, records_of, spent_plans, tried_plans
from pawl.orchestrator.session import RunSession
from pawl.orchestrator.state import Investigation

PASSING_POLL = 2


def detect(session: RunSession, state: Investigation) -> Investigation:
    """Reads the namespace, and decides whether it is healthy."""
    ctx = session.ctx
    last_change = session.ledger.transactions.last_change(ctx.cluster, session.run.namespace)
    commits = commits_of(session, state)
    found = _detect_what_lasts(session, wait=state.request is None, commits=commits)
    session.has_detected = True
    if not found.passing:
        failing = seen_failing(session.evidence, found.symptoms)
        session.ledger.histories.note_health(ctx.cluster, session.run.namespace, failing)
    if halt := session.ledger.halts.over(ctx.cluster, namespace_scope(session.run.namespace)):
        found = found.model_copy(update={"notes": [str(halt), *found.notes]})
    # A conversation that a crash cut short was about other evidence.
    advice = state.advice.model_copy(update={"conversation": None})
    state = _without_stale_messages(state).then("", detection=found, last_change=last_change, advice=advice)
    symptoms = "".join(f"\n{symptom.summary}" for symptom in found.symptoms[:5])
    ctx.say("detect", f"{found.outcome}, severity {found.severity}{symptoms}")
    if state.incident:
        session.ledger.charts.sample(state.incident, found.measured_severity)
    if state.request and not commits:
        key = f"by hand: {state.request.summary}" if state.by_person else state.request.summary
        incident = session.ledger.incidents.join(session.run.id, key)
        case_memory.note_occurrence(session, incident, found.symptoms)
        _record_charts(session, state, incident.id, [call.target for call in state.request.calls])
        return state.then("requested", incident=incident.id)
    if ctx.model and not state.incident and not advice.failure and loop.wants_review(ctx.model.config, found.outcome):
        return state.then("ask")
    if found.outcome is Outcome.HEALTHY or (commits and _only_unrelated_alerts(found, commits[-1])):
        return state.then("healthy")
    if state.incident and found.symptoms and session.incident_scope(state.incident).is_clear_of(found.symptoms):
        return state.then("healthy")
    if state.request or found.outcome is Outcome.UNKNOWN:
        unknown = found.coverage.why_unknown or "some signals cannot be read"
        return state.then("stop", reason="symptoms remain" if found.symptoms else unknown)
    return state.then("unhealthy")


def diagnose(session: RunSession, state: Investigation) -> Investigation:
    """Finds the causes, opens or joins the incident, and records the diagnosis."""
    if not session.has_detected:
        return state.then("stale")
    symptoms, priors = state.detection.symptoms, case_memory.priors_of(session, state)
    analysis = pipeline.diagnose(session.evidence, state.detection, priors)
    causes = analysis.causes
    if state.steering.hint:
        notes = [*state.steering_notes, *forks.unused_hint_notes(analysis.hint, session.ctx.model is not None)]
        state = state.then("", steering_notes=list(dict.fromkeys(notes)))
    if priors.scope and priors.scope.others and not causes:
        reason = f"what remains belongs with the incident on {', '.join(sorted(priors.scope.others))}"
        return state.then("covered", reason=reason, covered=True)
    for cause in causes[:3]:
        session.ctx.listener(ProgressEvent("diagnose", cause.summary, cause=cause))
    subjects = [*(cause.ref for cause in causes), *filter(None, (s.subject for s in symptoms))]
    key = root_workload(session.evidence, subjects[0]) if subjects else symptoms[0].key
    incident = session.ledger.incidents.join(session.run.id, key)
    case_memory.note_occurrence(session, incident, symptoms)
    _record_charts(session, state, incident.id, [cause.ref for cause in causes[:3]])
    if not state.incident:
        session.ctx.say("incident", f"{incident.id} is {session.kind.noun}: {session.kind.meaning}")
    earlier, advice = [*state.earlier_causes, *state.causes, *state.advice.causes], state.advice
    advice = advice.model_copy(update={"causes": []})
    past = case_memory.past_cases_of(session, incident, causes, analysis.precedents)
    found_now = {"causes": causes, "earlier_causes": earlier, "advice": advice, "past_cases": past}
    return case_memory.record_diagnosis(session, state.then("done", incident=incident.id, **found_now))


def mitigate(session: RunSession, state: Investigation) -> Investigation:
    """Chooses the next plan, or has a model consulted first."""
    if not session.has_detected:
        return state.then("stale")
    tried, refused = tried_plans(session, state), {refusal.preview.plan.digest for refusal in state.refusals}
    chosen = state.request or state.joint_plan
    if state.request and refused:
        return state.then("none", reason=state.refusals[0].reason)
    if not chosen and _should_consult(session, state, tried, refused):
        return state.then("ask")
    plan = chosen or pipeline.next_plan(state.causes, tried, refused, state.advice.causes, state.steering.only)
    if plan is None:
        return state.then("none", reason=_why_no_plan(state, bool(tried)))
    transactions = [*state.transactions, new_id("txn")]
    return state.then(
        "plan", plan=plan, joint_plan=None, proposal=new_id("prop"), transactions=transactions, extending=False
    )


def reflect(session: RunSession, state: Investigation) -> Investigation:
    """Decides, after an undo, whether to try again or to escalate."""
    records = records_of(session, state)
    result, limit = records[-1].result, session.max_attempts(state.steering)
    if result.state is State.COMMITTED:
        return state.then("again")  # The process died between the commit and its checkpoint.
    if reason := reason_to_stop(result):
        return state.then("stop", reason=reason)
    if state.request:
        return state.then("stop", reason=f"the change was not kept, and {result.state.meaning}")
    if sum(record.result.state is not State.COMMITTED and not record.result.interrupted for record in records) >= limit:
        return state.then("stop", reason=f"{limit} attempts were undone")
    return state.then("again")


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
    """Whether to ask a model now: at most once for each plan, and no more often than the limit on attempts."""
    model, asked = session.model(state.steering), state.consulted_after
    may_ask = len(state.transactions) not in asked and len(asked) < session.max_attempts(state.steering)
    if model is None or not may_ask or state.advice.failure:
        return False
    return pipeline.wants_advice(model.config, state.causes, tried, refused)


def _detect_what_lasts(session: RunSession, wait: bool, commits: list[TransactionRecord]) -> Detection:
    """Detects, and with `wait` repeats that while the symptoms may be transient or the requests are too few.

    Trouble that is ending by itself would make any change look like a cure.
    """
    config = session.ctx.config
    give_up_at = time.monotonic() + ((config.timing.rollout or config.timing.deadline) if wait else 0)
    while True:
        found = pipeline.detect(session.refresh_evidence(), config.weights, cured_by(commits))
        # After a repair, someone else's rollout is no reason to hold back the report.
        passing = found.passing and bool(found.symptoms or not commits)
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
    advice, state = _step(session, state, ModelTask.DETECTION), _with_messages_used(state)
    if advice.conversation:
        return state.then("again", advice=advice)
    if state.detection.outcome is Outcome.HEALTHY:
        return state.then("healthy", advice=advice)
    return state.then("stop", advice=advice, reason="some signals cannot be read")


def consult(session: RunSession, state: Investigation) -> Investigation:
    """Asks a model for a diagnosis and a plan. Each pass is one request, and so one checkpoint."""
    if not session.has_detected:
        return state.then("stale")
    advice, state = _step(session, state, ModelTask.DIAGNOSIS), _with_messages_used(state)
    if advice.conversation:
        return state.then("again", advice=advice)
    for cause in advice.causes[:3]:
        session.ctx.listener(ProgressEvent("diagnose", cause.summary, cause=cause))
    consulted_after = [*state.consulted_after, len(state.transactions)]
    return record_diagnosis(session, state.then("done", advice=advice, consulted_after=consulted_after))


def _with_messages_used(state: Investigation) -> Investigation:
    return state.model_copy(update={"steering": state.steering.without_messages()})


def _step(session: RunSession, state: Investigation, task: ModelTask) -> Advice:
    ctx, model, advice = session.ctx, session.model(state.steering), state.advice
    if model is None:
        return advice.with_failure(f"{task}: it is no longer configured")
    context = DiagnosisContext(session.evidence, state.detection.symptoms)
    spent = spent_plans(session, state)
    inputs = ModelSession(model, ctx.collector, context, state.causes, spent, state.steering, session.exchanges)
    if advice.conversation is None:
        advice = loop.begin(inputs, advice.model_copy(update={"causes": []}), task)
    if talk := advice.conversation:
        ctx.say("model", f"{talk.task}, step {len(talk.turns)}: asking {model.config.name}")
    advice = loop.step(inputs, advice, to_plan=True)
    if advice.failure:
        ctx.say("model", advice.notes[-1])
    return advice
