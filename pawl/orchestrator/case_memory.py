"""Loads what the pipeline needs from case memory, and records its diagnoses in the ledger."""

from dataclasses import replace

from pawl.agents import pipeline
from pawl.agents.pipeline import Priors
from pawl.domain.cases import PastCases, PastIncident, Rationale, RunKind
from pawl.domain.episodes import Diagnosis
from pawl.domain.plans import Cause, Plan, digest
from pawl.domain.reports import rank_causes
from pawl.domain.signals import Reading
from pawl.ledger.drills import Drill
from pawl.ledger.incidents import Incident
from pawl.orchestrator.history import commits_of, cured_by
from pawl.orchestrator.recording import edits_of_suspects, record_symptoms
from pawl.orchestrator.session import RunSession
from pawl.orchestrator.state import Investigation
from pawl.transaction.context import ClusterContext

MAX_LESSONS = 5


def priors_in(ctx: ClusterContext, namespace: str, drill: Drill | None) -> Priors:
    """Loads a namespace's case memory. A drill may stand for another namespace, and then uses that one's."""
    place = drill.stands_for if drill and drill.stands_for else namespace
    return Priors(ctx.ledger.cases.precedents(ctx.cluster, place), drill.kind if drill else RunKind.REAL)


def priors_of(session: RunSession, state: Investigation) -> Priors:
    """All that a run knows besides the evidence: case memory, its incident's scope and a fork's steering."""
    remembered = priors_in(session.ctx, session.run.namespace, session.drill)
    return replace(
        remembered, scope=session.incident_scope(state.incident), steering=state.steering, selected=state.selected
    )


def current_causes(session: RunSession, state: Investigation, priors: Priors) -> list[Cause]:
    """Detects and diagnoses again on the session's latest evidence, and records nothing."""
    cured = cured_by(commits_of(session, state))
    return pipeline.assess(session.evidence, session.ctx.config.weights, priors, cured).causes


def note_occurrence(session: RunSession, incident: Incident, symptoms: list[Reading]) -> None:
    record_symptoms(session.ctx, incident, session.incident_scope(incident.id), symptoms)
    if not incident.parent:
        session.ledger.cases.note(incident.id, [symptom.key for symptom in symptoms])


def past_cases_of(
    session: RunSession, incident: Incident, causes: list[Cause], precedents: list[PastIncident]
) -> PastCases:
    """How often the incident has occurred, and the lessons of the precedents that bear on it."""
    named = {str(cause.ref) for cause in causes}
    bearing = [
        each
        for each in precedents
        if each.workload == incident.key
        or named & {str(call.target) for past in each.resolutions for call in past.change.plan.calls}
    ]
    lessons = [lesson for each in bearing for lesson in each.lessons]
    return session.ledger.cases.count(incident.family).model_copy(update={"lessons": lessons[:MAX_LESSONS]})


def record_diagnosis(session: RunSession, state: Investigation) -> Investigation:
    """Adds the diagnosis to the incident's record, and writes the calibration record, once if the node runs twice."""
    causes = rank_causes([*state.causes, *state.advice.causes])
    edits = edits_of_suspects(session.evidence, [cause.ref for cause in causes[:3]])
    overruled = [cause.ref for cause in state.causes] if state.advice.why_no_repair else []
    entry = Diagnosis(causes=causes, ruled_out=list(dict.fromkeys([*state.advice.ruled_out, *overruled])))
    session.ledger.episodes.add(state.incident or "", entry, *edits)
    if session.branch:
        return state  # A diagnosis that a person steered says nothing of how well Pawl diagnoses.
    diagnosis = f"diag-{digest([session.run.id, len(state.transactions)])[:10]}"
    session.ledger.diagnoses.record(diagnosis, state.incident or "", _first_cause(state))
    return state.model_copy(update={"diagnosis": diagnosis})


def rationale_for(state: Investigation, plan: Plan, needs_approval: str) -> Rationale:
    """The causes, symptoms and past cases that are stored with a proposal, for whoever approves it."""
    known, first = [*state.causes, *state.advice.causes, *state.earlier_causes], _first_cause(state)
    behind = [cause for cause in known if plan.digest in [each.digest for each in cause.repairs]]
    return Rationale(
        causes=rank_causes(behind or [cause for cause in known if cause.ref in plan.causes]),
        symptoms=[symptom.summary for symptom in state.detection.symptoms],
        past_cases=state.past_cases,
        diagnosis=state.diagnosis if first and first.ref in plan.causes else None,
        needs_approval=needs_approval,
    )


def _first_cause(state: Investigation) -> Cause | None:
    return next(iter(rank_causes([*state.causes, *state.advice.causes])), None)
