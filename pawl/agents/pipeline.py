"""Detect, diagnose and plan, assembled once for `run`, `--dry-run`, `diagnose`, the service, MCP and forks.

Whatever differs between those callers comes in as plain values. Nothing here can reach the ledger or write to the
cluster. The graph calls the steps one at a time, with a checkpoint after each. Other callers start with `assess`.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from pawl.agents import detection, diagnosis, memory, mitigation
from pawl.agents.complaints import reviewed, with_its_logs, with_words_unused
from pawl.agents.context import DiagnosisContext
from pawl.agents.detection import missing_data_notes, needs_more_requests
from pawl.agents.forks import Hint, apply_steering, hint_of, is_dictated, limited_to
from pawl.agents.incident_scope import IncidentScope
from pawl.agents.llm import loop
from pawl.agents.llm.session import ModelSession
from pawl.agents.mitigation import further_plan, join_plans, untried_alternatives
from pawl.agents.neighbours import symptoms_passed_on, with_causes_elsewhere
from pawl.agents.ranking import CONVINCING, WELL_FOUNDED
from pawl.agents.selection import Selection
from pawl.config import ModelConfig
from pawl.domain.cases import PastIncident, RunKind
from pawl.domain.conversation import Advice, Decision
from pawl.domain.forks import Steering
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause, DryRun, Plan
from pawl.domain.reports import Detection
from pawl.domain.signals import Reading, SignalKind, Weights
from pawl.domain.states import Outcome
from pawl.evidence.collector import Collector
from pawl.evidence.evidence import Evidence
from pawl.tools.llm import ChatModel

__all__ = [
    "Analysis",
    "Priors",
    "advise",
    "allowed_targets",
    "assess",
    "detect",
    "diagnose",
    "further_plan",
    "join_plans",
    "may_be_a_blip",
    "missing_data_notes",
    "needs_more_requests",
    "next_plan",
    "untried_alternatives",
    "usable_causes",
    "wants_advice",
    "wants_review",
]

LONGEST_BLIP = 30


@dataclass(frozen=True)
class Priors:
    """What a caller knows besides the evidence. With the defaults, the analysers alone decide."""

    precedents: Sequence[PastIncident] = ()
    """The namespace's earlier incidents from case memory, newest first."""
    kind: RunKind = RunKind.REAL
    """Whether this run is real. What an injected fault taught sways only a run of the same kind."""
    scope: IncidentScope | None = None
    """Leaves out the causes that belong to the namespace's other incidents."""
    steering: Steering = field(default_factory=Steering)
    """What a person changed in a fork."""
    selected: Sequence[Ref] = ()
    """The objects that a person named. Empty for the whole namespace."""


@dataclass(frozen=True)
class Analysis:
    """The symptoms in one reading of a namespace, and their causes."""

    evidence: Evidence
    detection: Detection
    causes: list[Cause]
    """In the order in which their repairs would be tried. Empty if there are no symptoms."""
    precedents: list[PastIncident]
    """Earlier incidents that share a symptom, including injected ones that did not sway the causes."""
    hint: Hint
    """What was understood of a fork's hint."""

    @property
    def context(self) -> DiagnosisContext:
        return DiagnosisContext(self.evidence, self.detection.symptoms)


def assess(evidence: Evidence, weights: Weights, priors: Priors | None = None, cured: Collection[str] = ()) -> Analysis:
    """Detects, then diagnoses. `cured` holds the keys of signals that a verdict has just found healthy again."""
    return diagnose(evidence, detect(evidence, weights, cured, priors.selected if priors else ()), priors)


def detect(
    evidence: Evidence, weights: Weights, cured: Collection[str] = (), selected: Sequence[Ref] = ()
) -> Detection:
    """Finds the symptoms of the namespace, or only those of the `selected` objects."""
    of_callers = [each for caller in evidence.callers.values() for each in _passed_on(caller, evidence, cured)]
    whole = detection.detect(evidence, weights, cured, of_callers=of_callers)
    if not selected:
        return whole
    selection, causes = Selection(evidence, selected), diagnose(evidence, whole).causes
    others = selection.other_symptoms(whole.symptoms, causes)
    found = detection.detect(evidence, weights, cured, {each.key for each in others}, of_callers) if others else whole
    narrowed = {
        "selected": list(selected),
        "other_symptoms": list(dict.fromkeys(str(each.subject or each.key) for each in others)),
        "gaps": [*found.coverage.gaps, *selection.gaps],
    }
    outcome = Outcome.UNKNOWN if selection.gaps and not found.symptoms else found.outcome
    return found.model_copy(update={"outcome": outcome, "coverage": found.coverage.model_copy(update=narrowed)})


def _passed_on(caller: Evidence, to: Evidence, cured: Collection[str]) -> list[Reading]:
    """The lasting symptoms of a calling namespace, for as long as its own diagnosis finds a cause in `to`."""
    readings = caller.metrics.readings.values()
    ended = {each.key for each in readings if each.in_namespace(caller.view.namespace).key in cured}
    found = detection.detect(caller, Weights(), ended)
    return [] if found.passing else symptoms_passed_on(caller, found.symptoms, diagnose(caller, found).causes, to)


def allowed_targets(evidence: Evidence, selected: Sequence[Ref], only: list[Ref] | None = None) -> list[Ref] | None:
    """The objects that a model's plan may change, as a fork or a selection limits them. None is no limit."""
    return only or (list(Selection(evidence, selected).related) if selected else None)


def diagnose(evidence: Evidence, found: Detection, priors: Priors | None = None) -> Analysis:
    """Runs the analysers, weighs their causes by case memory, keeps this incident's, and applies a fork's steering."""
    priors, symptoms = priors or Priors(), found.symptoms
    if not symptoms:
        return Analysis(evidence, found, [], [], hint_of(priors.steering, evidence, [], []))
    precedents = memory.with_shared_symptoms(priors.precedents, symptoms)
    trusted = [each for each in precedents if each.kind in (RunKind.REAL, priors.kind)]
    causes = memory.weigh_causes(trusted, diagnosis.diagnose(evidence, symptoms), evidence.view)
    causes = with_causes_elsewhere(evidence, symptoms, causes, _causes_among)
    if priors.scope:
        causes = priors.scope.own_causes(causes, symptoms)
    if priors.selected:
        causes = Selection(evidence, priors.selected).own_causes(causes)
    hint = hint_of(priors.steering, evidence, symptoms, causes)
    return Analysis(evidence, found, apply_steering(priors.steering, evidence, symptoms, causes), precedents, hint)


def _causes_among(evidence: Evidence, subjects: Collection[Ref], further: list[Reading]) -> list[Cause]:
    shown = detect(evidence, Weights()).symptoms if subjects else []
    symptoms = [*(symptom for symptom in shown if symptom.subject in subjects), *further]
    return diagnosis.diagnose(evidence, symptoms) if symptoms else []


def may_be_a_blip(evidence: Evidence, found: Detection) -> bool:
    """Whether only metrics show the symptoms, they have barely begun, and no analyser explains them."""
    if evidence.onset is None or not found.symptoms or any(s.kind is SignalKind.CAPACITY for s in found.symptoms):
        return False
    window = max(symptom.lookback for symptom in found.symptoms)
    young = evidence.view.taken_at - evidence.onset < min(1.5 * window, LONGEST_BLIP)
    return young and all(cause.explanation_confidence < WELL_FOUNDED for cause in diagnose(evidence, found).causes)


def wants_advice(
    config: ModelConfig,
    causes: list[Cause],
    tried: Collection[str] = (),
    refused: Collection[str] = (),
    in_question: bool = False,
) -> bool:
    """Whether to bring a model in before choosing the next plan. `tried` and `refused` hold the digests of plans.

    It is, unless a person dictated the plan, or the analysers' plan is convincing and nothing else is in question.
    """
    own = mitigation.next_plan(causes, tried, refused)
    if is_dictated(own, causes):
        return False
    if own is None or in_question or config.consult == "first":
        return True
    treated = next(cause for cause in causes if own in cause.repairs)
    rivals = (
        cause
        for cause in causes
        if cause.ref not in own.causes and not (cause.explains and {*cause.explains}.isdisjoint(treated.explains))
    )
    has_failed = any(plan.digest in {*tried, *refused} for plan in treated.repairs)
    return (
        has_failed
        or own.confidence < CONVINCING
        or any(cause.explanation_confidence >= WELL_FOUNDED for cause in rivals)
    )


def wants_review(config: ModelConfig, outcome: Outcome, ask: str) -> bool:
    """Whether to bring a model in where no symptom is measured."""
    return outcome is Outcome.UNKNOWN or (outcome is Outcome.HEALTHY and (bool(ask) or config.consult == "first"))


def advise(
    model: ChatModel | None,
    collector: Collector,
    analysis: Analysis,
    ask: str = "",
    dry_run: Callable[[Plan], DryRun] | None = None,
    earlier: Advice | None = None,
    tried: Collection[str] = (),
) -> tuple[Detection, Advice]:
    """Holds a conversation with the model, if one is wanted, for a caller that keeps no checkpoints.

    It also returns the detection, with what came of a person's words.
    """
    found, evidence, advice = analysis.detection, analysis.evidence, earlier or Advice()
    if model is None:
        return with_words_unused(found, collector, evidence, ask), advice
    in_question = bool(ask or advice.ruled_out)
    if not (wants_advice(model.config, analysis.causes, tried, in_question=in_question) if found.symptoms else ask):
        return found, advice
    context = DiagnosisContext(with_its_logs(collector, evidence), found.symptoms)
    advice = loop.consult(
        model, ModelSession(collector, context, analysis.causes, ask, dry_run=dry_run, spent={*tried}), advice
    )
    if found.symptoms:
        return found, advice
    if advice.decision is Decision.REPAIR:
        evidence = collector.with_model_checks(evidence, advice.checks)
        found = detect(evidence, collector.config.weights, selected=found.coverage.selected)
    return reviewed(found, advice, ask)


def usable_causes(causes: list[Cause], advice: Advice, only: list[Ref] | None = None) -> list[Cause]:
    """The causes whose repairs may be tried: a model's if it has decided, or else those that it has not ruled out."""
    if advice.decision or advice.against_a_repair or any(cause.repairs for cause in advice.causes):
        return limited_to(only, advice.causes)

    def is_allowed(plan: Plan) -> bool:
        return {*plan.causes, *(call.target for call in plan.calls)}.isdisjoint(advice.ruled_out)

    allowed = (cause for cause in causes if cause.ref not in advice.ruled_out)
    return [cause.model_copy(update={"repairs": list(filter(is_allowed, cause.repairs))}) for cause in allowed]


def next_plan(
    causes: list[Cause],
    tried: Collection[str] = (),
    refused: Collection[str] = (),
    advice: Advice | None = None,
    only: list[Ref] | None = None,
) -> Plan | None:
    """The plan to propose next: one that a person dictated in a fork, or else a model's, or else the analysers'.

    `tried` and `refused` hold the digests of plans. A fork may limit a model's plan to the objects in `only`.
    """
    own = mitigation.next_plan(causes, tried, refused)
    if advice is None or is_dictated(own, causes):
        return own
    usable = usable_causes(causes, advice, only)
    if advice.decision:
        return next((plan for cause in usable for plan in cause.repairs if plan.digest not in {*tried, *refused}), None)
    return mitigation.next_plan(usable, tried, refused)
