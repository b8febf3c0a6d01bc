"""Turns what a model concludes into Pawl's own causes and plans. What it raises goes back to the model."""

from collections.abc import Sequence
from contextlib import suppress
from difflib import get_close_matches

from pawl.agents.candidates import stated
from pawl.agents.llm import briefing, validation
from pawl.agents.llm.model_checks import accepted_check
from pawl.agents.llm.schema import Answer, Finish, Order, Suspect
from pawl.agents.llm.session import ModelSession
from pawl.agents.ranking import WORTH_TRYING
from pawl.domain.conversation import Advice, Decision, EvidenceItem, EvidenceKind
from pawl.domain.errors import ClusterError, RefusedError, UsageError
from pawl.domain.plans import Basis, Cause, DryRun, Plan, RefusedPlanError
from pawl.domain.signals import SignalKind

SUMMARY_LENGTH = 600
PLAN_SUMMARY_LENGTH = 200
ANSWER_LENGTH = 2_500
MAX_CAUSES = 5
MAX_CITATIONS = 8
ONE_MORE_TRY = "mend the plan or its check once"


def with_objections(session: ModelSession, advice: Advice, finish: Finish) -> Advice:
    """Keeps what the model does not want done, even if the rest is refused and the model never answers again."""
    ruled_out = list(advice.ruled_out)
    for target in finish.ruled_out:
        with suppress(ClusterError, UsageError):  # `with_diagnosis` tells the model.
            ruled_out.append(session.ref_to(target))
    why = _one_line(session, finish.summary, SUMMARY_LENGTH) or "it gave no reason"
    against = "" if finish.decision is Decision.REPAIR else why
    return advice.but(ruled_out=list(dict.fromkeys(ruled_out)), against_a_repair=against)


def with_diagnosis(session: ModelSession, advice: Advice, finish: Finish, shown: Sequence[EvidenceItem]) -> Advice:
    """Keeps the causes, whatever becomes of the plan. Raises if a cause or what is ruled out names no object."""
    causes = [_cause(session, suspect, shown) for suspect in finish.causes[:MAX_CAUSES]]
    for target in finish.ruled_out:
        session.ref_to(target)
    return advice.but(causes=causes or advice.causes)


def with_decision(session: ModelSession, advice: Advice, finish: Finish) -> Advice:
    """Checks and dry-runs the plan. With no symptom or check to measure it by, a repair becomes a hand-over."""
    decision, summary, causes = finish.decision, _one_line(session, finish.summary, SUMMARY_LENGTH), advice.causes
    has_plan = decision is not Decision.DO_NOTHING and bool(finish.actions or finish.finding)
    if decision is Decision.REPAIR and not (causes and has_plan):
        raise UsageError("a repair needs `causes`, and `actions` or a `finding`")
    draft, change = _draft(session, finish, causes) if has_plan else None, None
    if draft and decision is Decision.REPAIR:
        if session.context.symptoms:
            change = _for_a_symptom(session, finish, draft)
        else:
            change = _for_a_complaint(session, advice, finish, draft)
    if draft and not change:
        decision, change = Decision.HAND_OVER, _for_a_person(session, draft)
    checks = [*advice.checks, *(change.plan.checks if change else [])]
    advice = advice.but(decision=decision, summary=summary, change=change, checks=checks, against_a_repair="")
    ending = (
        {"repairs": [change.plan]} if change and decision is Decision.REPAIR else {"next_step": advice.why_no_repair}
    )
    return advice.but(causes=[*(cause.model_copy(update=ending) for cause in causes[:1]), *causes[1:]])


def with_answer(session: ModelSession, advice: Advice, answer: Answer, shown: Sequence[EvidenceItem]) -> Advice:
    text = session.redactor.scrub(answer.text)[:ANSWER_LENGTH]
    return advice.but(summary=text, citations=cited(answer.evidence, shown))


def tried_out(session: ModelSession, orders: Sequence[Order]) -> EvidenceItem:
    """What a dry run of the actions shows."""
    if not orders:
        raise UsageError("give at least one action")
    change = _dry_run(
        session, _checked(session, Plan(calls=validation.calls_of(session, orders), summary="", by_model=True))
    )
    lines = [
        f"risk: {change.risk}",
        *(f"only a person can approve it: {why}" for why in change.plan.needs_a_person),
        *change.warnings,
        *(line for write in change.writes for line in briefing.write_lines(session, write)),
    ]
    return session.redactor.exhibit("dry_run", EvidenceKind.STATE, lines, "it would be accepted")


def cited(quotes: Sequence[str], shown: Sequence[EvidenceItem]) -> list[str]:
    """The lines of evidence that the quotes come from, in the evidence's own words. One that fits none is left out."""
    lines = {" ".join(line.split()): exhibit.id for exhibit in shown for line in exhibit.lines}
    pieces = (" ".join(part.lstrip("".join(EvidenceKind)).split()) for quote in quotes for part in quote.splitlines())
    found = []
    for piece in [piece for piece in pieces if len(piece) > 2][: 2 * MAX_CITATIONS]:
        matches = [line for line in lines if piece in line] or get_close_matches(piece, lines, n=1, cutoff=0.7)
        found += [f"{lines[line]}: {line}" for line in matches[-1:]]
    return list(dict.fromkeys(found))[:MAX_CITATIONS]


def _draft(session: ModelSession, finish: Finish, causes: list[Cause]) -> DryRun:
    repairs = {number: cause.repairs[0] for number, cause in briefing.numbered_findings(session) if cause.repairs}
    if finish.finding and finish.finding not in repairs:
        raise UsageError(f"finding {finish.finding} has no repair: give `actions`")
    calls = [*(repairs[finish.finding].calls if finish.finding else []), *validation.calls_of(session, finish.actions)]
    plan = Plan(
        calls=calls,
        summary=f"{_one_line(session, finish.summary, PLAN_SUMMARY_LENGTH).rstrip('.')} (the model's plan)",
        confidence=causes[0].confidence if causes else 0,
        causes=[cause.ref for cause in causes],
        by_model=True,
    )
    if finish.decision is Decision.REPAIR and plan.digest in session.spent:
        raise RefusedError("this plan has been tried or rejected")
    # Where the model only agrees with an analyser, the plan stays the analyser's.
    agreed = next((each for each in repairs.values() if each.digest == plan.digest), None)
    if agreed and agreed.confidence >= WORTH_TRYING:
        return validation.checked(session, agreed).model_copy(update={"plan": agreed})
    return _checked(session, plan)


def _for_a_symptom(session: ModelSession, finish: Finish, draft: DryRun) -> DryRun:
    """The dry run of a repair. A model's check may be mistaken, so it is used only where the symptoms cannot tell."""
    # A program that is silent when it is well shows no gain in its log.
    if finish.check and all(symptom.kind is SignalKind.CALLS for symptom in session.context.symptoms):
        with suppress(RefusedError):
            return _with_its_check(session, finish, draft)
    try:
        return _with_warnings(_dry_run(session, draft), draft)
    except RefusedPlanError as refusal:
        if not (finish.check or any(plan.checks for plan, _ in session.attempts)):
            raise
        try:
            return _with_its_check(session, finish, draft)
        except RefusedError as error:
            raise RefusedError(f"{refusal}. With the check: {error}") from error


def _for_a_complaint(session: ModelSession, advice: Advice, finish: Finish, draft: DryRun) -> DryRun | None:
    """The dry run of a repair that only the model's check can measure. None if it has to be handed over."""
    if not (session.ask and finish.check):
        return None
    try:
        return _with_its_check(session, finish, draft)
    except RefusedError as error:
        turns = advice.conversation.turns if advice.conversation else []
        if any(ONE_MORE_TRY in turn.told for turn in turns):
            return None
        raise RefusedError(f"{ONE_MORE_TRY}, or hand over: {error}") from error


def _with_its_check(session: ModelSession, finish: Finish, draft: DryRun) -> DryRun:
    check = accepted_check(session, finish.check, draft)
    plan = draft.plan.model_copy(update={"checks": [check], "by_model": True})
    return _with_warnings(_dry_run(session, draft.model_copy(update={"plan": plan})), draft)


def _for_a_person(session: ModelSession, draft: DryRun) -> DryRun:
    try:
        return _with_warnings(_dry_run(session, draft), draft)
    except RefusedPlanError as error:
        return _with_warnings(error.preview, draft, f"Pawl would refuse it: {error}")


def _with_warnings(change: DryRun, draft: DryRun, *refusals: str) -> DryRun:
    return change.model_copy(update={"warnings": [*change.warnings, *draft.plan.needs_a_person, *refusals]})


def _checked(session: ModelSession, plan: Plan) -> DryRun:
    if (only := session.steering.only) and any(call.target not in only for call in plan.calls):
        raise RefusedError(f"only {', '.join(map(str, only))} may be changed")
    return validation.checked(session, plan.with_credential_variables(session.context.evidence.credential_variables))


def _dry_run(session: ModelSession, draft: DryRun) -> DryRun:
    return session.dry_run(draft.plan) if session.dry_run else draft


def _cause(session: ModelSession, suspect: Suspect, shown: Sequence[EvidenceItem]) -> Cause:
    """A model may blame anything, even what is missing or what Pawl cannot change."""
    return Cause(
        **dict(session.ref_to(suspect.target, suspect.namespace)),
        summary=_one_line(session, suspect.summary, SUMMARY_LENGTH),
        confidence=stated(suspect.confidence),
        evidence=cited(suspect.evidence, shown) or ["the model quoted nothing that it had been shown"],
        by_model=True,
        basis=Basis.MODEL,
    )


def _one_line(session: ModelSession, text: str, length: int) -> str:
    line = " ".join(session.redactor.scrub(text).split())
    return line if len(line) <= length else f"{line[:length]}..."
