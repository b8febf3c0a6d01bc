"""Diagnoses a recorded mutant, applies the plans to its recorded objects, and compares the result with the truth."""

from dataclasses import dataclass

from pawl.actions.drafts import steps_of, view_after, with_risks
from pawl.agents import pipeline
from pawl.config import Timing, Writes
from pawl.domain.errors import PawlError
from pawl.domain.objects import Json
from pawl.domain.plans import Cause, DryRun, Plan
from pawl.domain.signals import Weights
from pawl.drills.bench.fixture import name_of
from pawl.drills.mutants.fields import Truth, differing, names_of
from pawl.drills.mutants.recording import RecordedTruth
from pawl.evidence.evidence import Evidence
from pawl.transaction.write_policy import check_budgets, check_policy


@dataclass(frozen=True)
class Attempt:
    plan: Plan
    takes_back: frozenset[str] = frozenset()
    """The objects at fault in which it leaves nothing of the slip."""
    lost_edits: tuple[str, ...] = ()
    unneeded_changes: tuple[str, ...] = ()
    refusal: str = ""


@dataclass(frozen=True)
class Replay:
    """Nothing is measured, so a sound repair that does not take the slip back counts as wrong."""

    truth: RecordedTruth
    warm: bool
    is_detected: bool
    causes: list[Cause]
    attempts: list[Attempt]
    """Every plan, in the order in which it would be tried."""

    @property
    def names_the_fault(self) -> bool:
        return bool(self.causes) and self.causes[0].ref in self.truth.at_fault

    @property
    def right_attempts(self) -> list[Attempt]:
        """For each object at fault, the first plan that takes its slip back."""
        first = {target: each for each in reversed(self.attempts) for target in each.takes_back}
        return [each for each in self.attempts if each in first.values()]

    @property
    def is_taken_back(self) -> bool:
        targets = {field[0] for field in self.truth.faulty_fields} & self.truth.right.keys()
        return targets <= {target for each in self.attempts for target in each.takes_back}

    @property
    def wrong_attempts(self) -> int:
        """The plans that would be applied in vain before the first right one, or all of them if none is right."""
        before = self.attempts.index(self.right_attempts[0]) if self.right_attempts else None
        return sum(not each.refusal for each in self.attempts[:before])

    @property
    def loses_an_edit(self) -> bool:
        return any(each.lost_edits for each in self.right_attempts)

    @property
    def changes_too_much(self) -> bool:
        return any(each.unneeded_changes for each in self.right_attempts)

    @property
    def is_flawless(self) -> bool:
        flaws = (self.wrong_attempts, self.loses_an_edit, self.changes_too_much)
        return self.names_the_fault and self.is_taken_back and not any(flaws)


def replay(truth: RecordedTruth, evidence: Evidence, warm: bool) -> Replay:
    analysis = pipeline.assess(evidence, Weights())
    attempts, tried, refused = [], list[str](), list[str]()
    while plan := pipeline.next_plan(analysis.causes, tried, refused):
        attempts.append(attempt := attempt_of(plan, truth, evidence))
        (refused if attempt.refusal else tried).append(plan.digest)
    return Replay(truth, warm, bool(analysis.detection.symptoms), analysis.causes, attempts)


def _written_by(plan: Plan, evidence: Evidence) -> dict[str, Json]:
    draft = DryRun(plan=plan, steps=with_risks(evidence, list(steps_of(plan, evidence, Timing()))))
    check_policy(Writes(), evidence, draft, by_person=False)
    view = evidence.view
    for step in draft.steps:
        view = view_after(view, step.writes)
        check_budgets(view, step)
    writes, after = draft.writes, view.objects
    return {name_of(after[w.target]): after[w.target] for w in writes if w.target.kind not in ("Pod", "Job")}


def attempt_of(plan: Plan, truth: RecordedTruth, evidence: Evidence) -> Attempt:
    try:
        written = _written_by(plan, evidence)
    except PawlError as error:
        return Attempt(plan, refusal=str(error))
    broken = {name_of(obj): obj for obj in evidence.view.objects.values() if name_of(obj) in written}
    right = {target: obj for target, obj in truth.right.items() if target in written}
    # An object that comes back gets the API server's defaults only when it is really created.
    left = {field[0] for field in differing(right, written) & {*truth.faulty_fields} if field[0] in broken}
    judge = Truth(right, {target: broken[target] for target in right if target in broken}, frozenset())
    changed = differing(broken, written) - {*truth.faulty_fields}
    lost = changed & {*truth.innocent_fields}
    unneeded = judge.beside_the_fault(broken, written) - lost
    return Attempt(plan, frozenset(right.keys() - left), tuple(names_of(lost)), tuple(names_of(unneeded)))
