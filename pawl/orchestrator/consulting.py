"""The nodes that ask a model. Each pass is one request, and so one checkpoint."""

from pawl.agents.case import Case
from pawl.agents.model import loop
from pawl.agents.model.sitting import Sitting
from pawl.domain.advice import Advice, Task
from pawl.domain.progress import Event
from pawl.domain.states import Outcome
from pawl.orchestrator.history import spent_plans
from pawl.orchestrator.investigation import Investigation
from pawl.orchestrator.learning import on_record
from pawl.orchestrator.session import Session


def review(session: Session, state: Investigation) -> Investigation:
    """Asks a model about a namespace with no measured symptom. Each pass is one request, and so one checkpoint."""
    if not session.has_detected:
        return state.then("stale")
    advice, state = _step(session, state, Task.DETECTION), _with_messages_used(state)
    if advice.conversation:
        return state.then("again", advice=advice)
    if state.detection.outcome is Outcome.HEALTHY:
        return state.then("healthy", advice=advice)
    return state.then("stop", advice=advice, reason="some signals cannot be read")


def consult(session: Session, state: Investigation) -> Investigation:
    """Asks a model for a diagnosis and a plan. Each pass is one request, and so one checkpoint."""
    if not session.has_detected:
        return state.then("stale")
    advice, state = _step(session, state, Task.DIAGNOSIS), _with_messages_used(state)
    if advice.conversation:
        return state.then("again", advice=advice)
    for cause in advice.causes[:3]:
        session.site.listener(Event("diagnose", cause.summary, cause=cause))
    consulted_after = [*state.consulted_after, len(state.transactions)]
    return on_record(session, state.then("done", advice=advice, consulted_after=consulted_after))


def _with_messages_used(state: Investigation) -> Investigation:
    return state.model_copy(update={"steering": state.steering.without_messages()})


def _step(session: Session, state: Investigation, task: Task) -> Advice:
    site, model, advice = session.site, session.model(state.steering), state.advice
    if model is None:
        return advice.failing(f"{task}: it is no longer configured")
    case = Case(session.evidence, state.detection.symptoms)
    spent = spent_plans(session, state)
    inputs = Sitting(model, site.senses, case, state.causes, spent, state.steering, session.exchanges)
    if advice.conversation is None:
        advice = loop.begin(inputs, advice.model_copy(update={"causes": []}), task)
    if talk := advice.conversation:
        site.say("model", f"{talk.task}, step {len(talk.turns)}: asking {model.config.name}")
    advice = loop.step(inputs, advice, to_plan=True)
    if advice.failure:
        site.say("model", advice.notes[-1])
    return advice
