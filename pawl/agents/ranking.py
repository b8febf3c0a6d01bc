"""Ranks all candidates with one function, and merges those that name the same object.

A candidate's features give its odds, and an object has the sum of its candidates' odds. Its confidence is its share
beside its rivals and beside a cause that nobody has found, whose odds are 1.
"""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from pawl.agents.candidates import Candidate, Finding, stated
from pawl.agents.context import DiagnosisContext
from pawl.agents.features import Features, Suspect, is_a_change_at_the_failure, suspects_among
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause, Plan

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
WORTH_NAMING = 0.1
"""A cause with less confidence is left out, unless it is the first or has a repair that may be tried."""
WORTH_TRYING = 0.25
"""A plan with less confidence is not tried."""
WELL_FOUNDED = 0.6
"""From this confidence on, a cause is more than a guess."""
CONVINCING = 0.8
"""From this confidence on, a cause counts as the explanation."""


@cache
def fitted_weights() -> dict[str, float]:
    """The log-odds that each feature adds."""
    return dict(json.loads(WEIGHTS_FILE.read_bytes())["weights"])


def odds_of(features: Features, weights: Mapping[str, float]) -> float:
    return math.exp(sum(weights[name] * value for name, value in features.items()))


def confidences(suspects: Sequence[Suspect], weights: Mapping[str, float]) -> dict[Ref, float]:
    """The chance that each object is at fault, likeliest first."""
    odds = {each.ref: sum(odds_of(features, weights) for features in each.features) for each in suspects}
    shares = {each.ref: _share(odds[each.ref], [odds[rival] for rival in each.rivals]) for each in suspects}
    return dict(sorted(shares.items(), key=lambda pair: -pair[1]))


def rank(context: DiagnosisContext, candidates: Sequence[Candidate]) -> Iterator[Cause]:
    """Yields one cause for each object, likeliest first.

    A plan is proposed only once those before it have failed, so its confidence leaves out the rivals that they treat.
    It also leaves out those that only fail, since that is no explanation.
    """
    weights, suspects = fitted_weights(), {each.ref: each for each in suspects_among(context, candidates)}
    odds = {ref: sum(odds_of(features, weights) for features in each.features) for ref, each in suspects.items()}
    explained = {ref for ref, own in suspects.items() if any(c.finding is not Finding.FAILURE for c in own.candidates)}
    untried = set(explained)
    for place, (ref, confidence) in enumerate(confidences(list(suspects.values()), weights).items()):
        rivals = [odds[rival] for rival in suspects[ref].rivals if rival in untried]
        own = zip(suspects[ref].candidates, suspects[ref].features, strict=True)
        chances = [(_odds_of_repair(context, each, features, odds[ref]), each, features) for each, features in own]
        chances.sort(key=lambda chance: (chance[1].loses_intent, -chance[0], not chance[1].repairs))
        plans: dict[str, Plan] = {}
        for its_odds, candidate, features in chances:
            least = _least_confidence(context, candidate, features) if _share(sum(rivals), []) < WELL_FOUNDED else 0
            for plan in candidate.plans(max(_share(its_odds, rivals), least)):
                plans.setdefault(plan.digest, plan)
        if is_tried := any(plan.confidence >= WORTH_TRYING for plan in plans.values()):
            untried.discard(ref)
        if not place or confidence >= WORTH_NAMING or is_tried:
            merged = _merged([candidate for _, candidate, _ in chances])
            details = {"repairs": list(plans.values()), "unexplained": ref not in explained}
            yield merged.as_cause(confidence).model_copy(update=details)


def _odds_of_repair(context: DiagnosisContext, candidate: Candidate, features: Features, of_the_object: float) -> float:
    """All that speaks against an object speaks for its likely revert, which invents no value."""
    is_the_revert = _is_likely(candidate) and is_a_change_at_the_failure(context, candidate) and candidate.repairs
    return of_the_object if is_the_revert and not candidate.loses_intent else odds_of(features, fitted_weights())


def _least_confidence(context: DiagnosisContext, candidate: Candidate, features: Features) -> float:
    """What a repair keeps while no rival is well founded.

    No mutant is cured by a runbook or a restart, or is a harmless-looking edit, so a fit cannot judge these. A runbook
    is its operators' word, and the others are worth one measured try.
    """
    if features["a_change_explains_it"] and not candidate.quoted:
        return 0
    if is_a_change_at_the_failure(context, candidate):
        return 0 if features["failure_lies_deeper"] else WORTH_TRYING
    if candidate.finding is Finding.RUNBOOK:
        return CONVINCING
    return WORTH_TRYING if candidate.finding is Finding.LAST_RESORT or _is_likely(candidate) else 0


def _is_likely(change: Candidate) -> bool:
    return change.finding is Finding.CHANGE and (change.worked_before or change.quoted) and not change.seldom_harmful


def reweighed(cause: Cause, change: Callable[[float], float]) -> Cause:
    """The cause with its confidence changed, and those of its plans likewise."""
    repairs = [plan.model_copy(update={"confidence": stated(change(plan.confidence))}) for plan in cause.repairs]
    return cause.model_copy(update={"confidence": stated(change(cause.confidence)), "repairs": repairs})


def _share(odds: float, rivals: Sequence[float]) -> float:
    return odds / (1 + odds + sum(rivals))


def _merged(candidates: Sequence[Candidate]) -> Candidate:
    """One object's candidates, likeliest first, as one. It tells of the likeliest, and of the first with a repair."""
    first = candidates[0]
    repaired = next((each for each in candidates if each.repairs), first)
    told = [first] if repaired is first else [repaired] if first.finding is Finding.FAILURE else [first, repaired]
    others = [each for each in candidates if each not in told]
    return replace(
        repaired,
        summary="; ".join(each.summary for each in told),
        evidence=[*(line for each in told for line in each.evidence), *(each.summary for each in others[:3])],
        next_step=next((each.next_step for each in candidates if each.next_step), ""),
        failing={ref for each in candidates for ref in each.failing},
    )
