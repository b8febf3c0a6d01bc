"""Whether a change may go ahead without a person."""

from dataclasses import dataclass

from pawl.actions.registry import presets_for
from pawl.config.settings import TRACK_RECORD, Autonomy, Level
from pawl.domain.plans import ActionCall, DryRun, Plan
from pawl.domain.risk import RiskClass
from pawl.domain.stats import brier_score, wilson_interval
from pawl.ledger.incidents import Incident
from pawl.ledger.ledger import Ledger
from pawl.ledger.outcomes import AutonomyScope, TrackRecord

AUTO = "pawl (auto)"
"""The approver that is recorded when autonomy approves a change."""


@dataclass(frozen=True)
class Eligibility:
    """How far one action is trusted in one namespace, from its configured level and its track record."""

    record: TrackRecord
    configured: Level
    lower_bound: float
    """The lower end of the Wilson interval of its success rate."""
    brier: float | None
    lacks: str
    """What the track record is short of. Empty once it has earned `auto`."""

    @property
    def wants_auto(self) -> bool:
        return self.configured is Level.AUTO or (self.configured is Level.PROPOSE and bool(self.record.granted_by))

    @property
    def level(self) -> Level:
        if not self.wants_auto:
            return self.configured
        return Level.AUTO if self.record.granted_by or not self.lacks else Level.PROPOSE


@dataclass(frozen=True)
class AutoDecision:
    """Whether a change is approved without a person, and why or why not."""

    auto: bool
    reason: str = ""
    """Empty where `auto` is neither configured nor granted."""


def eligibility_of(ledger: Ledger, rules: Autonomy, scope: AutonomyScope) -> Eligibility:
    record = ledger.track_records.record_of(scope, TRACK_RECORD)
    lower, score = wilson_interval(record.successes, record.incidents)[0], brier_score(record.forecasts)
    if record.incidents < rules.min_incidents:
        lacks = f"it has {record.incidents} of the {rules.min_incidents} real incidents that it needs"
    elif lower < rules.min_success:
        lacks = f"the lower bound on its success is {lower:.3f}, and has to be {rules.min_success:g}"
    elif score is None:
        lacks = "none of its diagnoses is known to be right or wrong"
    elif score > rules.max_brier:
        lacks = f"its confidence error (Brier score) is {score:.3f}, and may be at most {rules.max_brier:g}"
    else:
        lacks = ""
    return Eligibility(record, rules.level_of(scope.namespace, scope.action), lower, score, lacks)


def only_observed(rules: Autonomy, namespace: str, plan: Plan) -> str | None:
    """The reason not to propose a plan, if the level of one of its actions is `observe`."""
    levels = [(action, level) for call in plan.calls for action, level in _levels_of(rules, namespace, call).items()]
    observed = [action for action, level in levels if level is Level.OBSERVE]
    return f"autonomy is `observe` for {observed[0]} in {namespace}, so nothing is proposed" if observed else None


def _levels_of(rules: Autonomy, namespace: str, call: ActionCall) -> dict[str, Level]:
    """The level of the call's action, and of each preset that does the same and whose rule is listed earlier.

    A rule that holds `k8s.scale` back therefore also holds back a `k8s.patch` of the replicas.
    """
    own = rules.rule_for(namespace, call.action)
    earlier = rules.model_copy(update={"rules": rules.rules[: rules.rules.index(own)] if own else rules.rules})
    presets = {name: rule.level for name in presets_for(call) if (rule := earlier.rule_for(namespace, name))}
    return {call.action: rules.level_of(namespace, call.action), **presets}


def decide_auto(ledger: Ledger, rules: Autonomy, incident: Incident, run: str, change: DryRun) -> AutoDecision:
    """Approves a change if all its actions are on `auto`, it is low in risk, and it is the incident's first run."""
    actions = sorted({call.action for call in change.plan.calls})
    scopes = [
        AutonomyScope(cluster=incident.cluster, namespace=incident.namespace, action=action) for action in actions
    ]
    eligibilities = [eligibility_of(ledger, rules, scope) for scope in scopes]
    if not any(eligibility.wants_auto for eligibility in eligibilities):
        return AutoDecision(False)
    for eligibility in (each for each in eligibilities if each.level is not Level.AUTO):
        why = f"has not earned auto: {eligibility.lacks}" if eligibility.wants_auto else "is not set to auto"
        return AutoDecision(False, f"{eligibility.record.action} {why}")
    for call in change.plan.calls:
        granted = next(each.record.granted_by for each in eligibilities if each.record.action == call.action)
        for action in () if granted else presets_for(call):
            preset = eligibility_of(ledger, rules, scopes[0].model_copy(update={"action": action}))
            if preset.lacks and not preset.record.granted_by:
                return AutoDecision(False, f"it does the work of {action}, which has not earned auto: {preset.lacks}")
        for action, level in _levels_of(rules, incident.namespace, call).items():
            if action != call.action and (level is Level.OBSERVE or (level is Level.PROPOSE and not granted)):
                return AutoDecision(False, f"it does the work of {action}, which is not set to auto")
    if reason := _too_risky(rules, change) or _needs_a_person(ledger, incident, run):
        return AutoDecision(False, reason)
    return AutoDecision(True, "; ".join(map(_why_on_auto, eligibilities)))


def _too_risky(rules: Autonomy, change: DryRun) -> str | None:
    radii = [step.blast_radius for step in change.steps]
    replaced, down = sum(r.pods_replaced for r in radii), sum(r.down_at_once for r in radii)
    risk = change.risk
    reasons = {
        "it cannot be fully undone": not change.is_reversible,
        "it opens a pull request": change.commit is not None,
        "a model proposed it": change.plan.by_model,
        "it reaches beyond the namespace": any(not write.target.namespace for write in change.writes),
        f"it is {risk}": risk is not None and risk.level is not RiskClass.ROUTINE,
        f"it replaces {replaced} pods, and auto covers {rules.max_pods_replaced}": replaced > rules.max_pods_replaced,
        f"it takes down {down} serving pods at once, and auto covers {rules.max_pods_down}": down > rules.max_pods_down,
        "it takes down the last serving pod": any(radius.last_replica and radius.down_at_once for radius in radii),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _needs_a_person(ledger: Ledger, incident: Incident, run: str) -> str | None:
    if incident.parent:
        return "a branch always asks"
    if incident.episode > 1:
        return "the symptoms have returned"
    if any(proposal.run != run for proposal in ledger.proposals.of(incident.id)):
        return "an earlier run has left this incident to a person"
    return None


def _why_on_auto(eligibility: Eligibility) -> str:
    record = eligibility.record
    if record.granted_by:
        return f"{record.action} was granted auto by {record.granted_by}"
    return f"{record.action} has earned auto, with {record.successes} successes in {record.incidents} incidents"
