"""An incident's card: the message that shows its status, cause, proposed or applied changes, and buttons.

It is built from the same view as `pawl show`, so the two cannot disagree.
"""

import json
from collections.abc import Iterator

from pawl.domain.cases import PastCases, RunKind
from pawl.domain.objects import Json
from pawl.domain.redaction import one_line
from pawl.domain.risk import RiskClass
from pawl.domain.states import ProposalState
from pawl.interfaces.slack import buttons
from pawl.interfaces.slack.blocks import (
    SlackMessage,
    TextBlock,
    context_block,
    escaped,
    in_local_time,
    label,
    lines,
)
from pawl.ledger.cases import diagnosis_behind
from pawl.ledger.responders import ResponderKind
from pawl.service.diffs import heading_of, job_containers, lines_of_field
from pawl.service.summaries import (
    OVER,
    grounds_of,
    headline,
    in_utc,
    in_words,
    other_findings,
    proposals_in,
    rating_of,
    reach_of,
)
from pawl.service.views import CauseView, DiagnosisView, ProposalView, RiskView, StoryView, WriteView


def incident_title(story: StoryView) -> str:
    """The incident's key and namespace, and its parent if it is a branch."""
    where = f"{story.key} in {story.namespace}" if story.namespace else story.key
    return f"{where} (a branch of {story.parent})" if story.parent else where


MAX_ATTEMPTS = 4


def _proposed_change(proposal: ProposalView) -> list[TextBlock]:
    """A waiting proposal's summary, risk, diff, blast radius and warnings."""
    change, more = proposal.change, f"There is more: pawl show {proposal.id}"
    return [
        TextBlock(f"Proposed change {proposal.id}", one_line(change.summary)),
        *_risk(change.risk, more),
        *_diff("Diff", change.diff, proposal.id),
        TextBlock("Blast radius", lines(reach_of(change.blast_radius))),
        TextBlock("⚠️ Warnings", lines(change.warnings), 900, if_cut=more),
        TextBlock("Not automatic, because", one_line(proposal.needs_approval), 300),
    ]


def _attempts(story: StoryView) -> list[TextBlock]:
    """The incident's attempts, newest first, so that the oldest are the ones left out."""
    attempts = story.attempts[::-1]
    # An attempt whose change is still in the cluster stays on the card, even behind later ones that left nothing.
    shown = [a for n, a in enumerate(attempts) if n < MAX_ATTEMPTS or a.transaction in story.undoable]
    passages = [
        TextBlock(f"{in_words(each.state)} ({each.transaction}): {each.meaning}", lines([each.summary, each.reason]))
        for each in shown[: 2 * MAX_ATTEMPTS]
    ]
    if left_out := len(attempts) - len(passages):
        passages.append(TextBlock("", f"And {left_out} earlier: pawl show {story.id}"))
    return passages or [TextBlock("", "" if story.pull_requests else "Pawl has changed nothing.")]


def _last_diff(story: StoryView) -> list[TextBlock]:
    """The diff of the change that Undo would take back, or else of one that is left for a person to make."""
    if held := [attempt for attempt in story.attempts if attempt.transaction in story.undoable]:
        return _diff(f"Diff of {held[-1].transaction}", held[-1].diff, story.id)
    if change := story.change:
        return [TextBlock("Change, not made", one_line(change.summary)), *_diff("Diff", change.diff, story.id)]
    return []


def _last_decision(story: StoryView) -> TextBlock:
    """What became of the latest proposal that is no longer pending."""
    answered = [proposal for proposal in story.proposals if proposal.state != ProposalState.PENDING]
    if not answered:
        return TextBlock("", "")
    last = answered[-1]
    if last.state == ProposalState.EXPIRED:
        return TextBlock("", one_line(f"{last.id} expired, and was not applied: {last.change.summary}"))
    note = f": {last.note}" if last.note else ""
    return TextBlock("", one_line(f"{last.id} was {last.state.decision} by {last.decided_by}{note}"))


def _risk(risk: RiskView | None, more: str) -> list[TextBlock]:
    if risk is None:
        return []
    sign = "" if risk.level == RiskClass.ROUTINE else "⚠️ "
    return [TextBlock(f"{sign}Risk: {risk.level}", lines(risk.reasons), 900, if_cut=more)]


def _diff(title: str, writes: list[WriteView], subject: str) -> list[TextBlock]:
    text = "\n".join(row for write in writes for row in _write_lines(write))
    cut = f"The diff is cut short here. Read all of it with: pawl show {subject}"
    irreversible = lines(write.no_inverse for write in writes)
    return [
        TextBlock("⚠️ Cannot be undone, so outside Pawl's guarantee", irreversible),
        TextBlock(title, text, 2_900, is_code=True, if_cut=cut),
    ]


def _write_lines(write: WriteView) -> Iterator[str]:
    yield one_line(heading_of(write))
    for change in write.changes:
        yield from map(" ".join, lines_of_field(change.model_copy(update={"field": one_line(change.field)})))
    if write.object is not None:
        yield f"+ {_value(write.object)}"
    for step, container in job_containers(write):
        yield f"  {step}, in {_value(container.get('image'))}: {_value(container.get('command'))}"


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


Parts = list[TextBlock | Json]
MAX_EVIDENCE = 4


def card_of(story: StoryView, take_over_for: float) -> SlackMessage:
    sign, words = headline(story)
    waiting = next(reversed(proposals_in(story, ProposalState.PENDING, ProposalState.APPROVED)), None)
    grounds: StoryView | ProposalView = waiting if waiting and waiting.causes else story
    parts: Parts = [
        {"type": "header", "text": label(f"{sign} {story.kind.prefix}{words}")},
        TextBlock("", lines([incident_title(story), "" if waiting else story.reason])),
        *_impact(story),
        *_status_notes(story),
        *(TextBlock(f"{rating_of(c).capitalize()} ({grounds_of(c)})", one_line(c.summary)) for c in grounds.causes[:1]),
        *(_proposal(waiting) if waiting else []),
        *_symptoms(story, grounds),
        *_evidence(grounds.causes),
        TextBlock(
            "Another diagnosis", lines([cause.summary for _, cause in other_findings(story.episodes[-1])[-1:]]), 400
        ),
        _past_cases(grounds.past_cases),
        *_attempts(story),
        TextBlock("Pull requests", lines((each.text for each in story.pull_requests[::-1]), longest=900), 1_500),
        _last_decision(story),
        *([] if waiting else _last_diff(story)),
        *buttons.row(buttons.for_incident(story, take_over_for)),
        *_diagnosis_feedback(story.diagnoses, grounds.causes),
        *([context_block(escaped(one_line(_coverage(story))[:500]))] if story.coverage.summary else []),
        context_block(f"Cluster {escaped(one_line(story.cluster)[:100])} · `pawl show {story.id}` has the whole story"),
    ]
    by_hand = f"pawl show {story.id} has all of it"
    if waiting and waiting.state == ProposalState.PENDING:
        by_hand += f". Answer by {in_utc(waiting.expires_at)} with pawl approve {waiting.id} or pawl reject"
    if_plain = f"Slack refused this card's layout, so it has no buttons and may be cut short. {by_hand}."
    return SlackMessage(f"{story.kind.prefix}{words}: {incident_title(story)}", parts, if_plain=if_plain)


def _coverage(story: StoryView) -> str:
    gaps = "; ".join(map(str, story.coverage.gaps))
    return story.coverage.summary + (f" Not examined: {gaps}." if gaps else "")


def _impact(story: StoryView) -> Parts:
    """A card is redrawn only when there is news, so it says when the impact was measured."""
    if not (impact := story.impact):
        return []
    measured = [] if story.is_over else [context_block(f"As of {in_local_time(impact.measured_at)}")]
    return [TextBlock("Impact", one_line(impact.text), 400), *measured]


def _status_notes(story: StoryView) -> Parts:
    """Notes that the incident is a drill, is paging a person, or has been taken over."""
    kind, parts = story.kind, Parts()
    if kind is not RunKind.REAL:
        parts.append(TextBlock(f"This is {kind.noun}", f"The fault was injected on purpose. {kind.meaning}."))
    if calls := story.calls:
        reasons = lines(call.reason or call.state for call in calls)
        parts.append(TextBlock("Calling for a person, until someone acknowledges", reasons))
    if snooze := story.snooze:
        scope = snooze.incident or f"all of {snooze.namespace}"
        taken = f"{snooze.actor} has taken over {scope}, so Pawl proposes and changes nothing here."
        parts += [TextBlock("", lines([taken, snooze.reason])), context_block(f"Until {in_local_time(snooze.until)}")]
    elif story.responder and story.responder.kind is ResponderKind.PERSON:
        parts.append(TextBlock("", one_line(f"{story.responder}.")))
    return parts


def _symptoms(story: StoryView, grounds: StoryView | ProposalView) -> Parts:
    if story.outcome in OVER:
        return []
    seen = grounds.symptoms if isinstance(grounds, ProposalView) else [each.summary for each in story.symptoms]
    return [TextBlock("Symptoms", lines(seen, most=3, longest=200))]


def _evidence(causes: list[CauseView]) -> Parts:
    if not causes:
        return []
    first, *others = causes
    return [
        TextBlock("Evidence", lines((f"• {item}" for item in first.evidence), MAX_EVIDENCE, 250), 1_100),
        TextBlock("Next step", one_line(first.next_step), 400),
        TextBlock("Other causes", lines((f"{c.summary} ({grounds_of(c)})" for c in others), 2, 150), 400),
    ]


def _past_cases(past: PastCases) -> TextBlock:
    times = "once" if past.occurrences == 1 else f"{past.occurrences} times"
    seen = f"Seen {times} before" + (f", {past.drills} in drills" if past.drills else "")
    return TextBlock("Past cases", lines([seen if past.occurrences else "", *past.lessons], 4, 200))


def _proposal(proposal: ProposalView) -> Parts:
    facts = [
        f"*Expires {in_local_time(proposal.expires_at)}*",
        *([] if proposal.past_cases.occurrences else ["No past case"]),
        *([f"Checkpoint `{escaped(proposal.checkpoint[:100])}`"] if proposal.checkpoint else []),
    ]
    return [
        *_proposed_change(proposal),
        context_block(" · ".join(facts)),
        TextBlock("⚠️ It cannot be approved now", one_line(proposal.blocked_by), 600),
        *buttons.row(buttons.for_proposal(proposal)),
        {"type": "divider"},
    ]


def _diagnosis_feedback(diagnoses: list[DiagnosisView], causes: list[CauseView]) -> Parts:
    """The buttons that mark a diagnosis right or wrong, only for the diagnosis that the card shows."""
    diagnosis = diagnosis_behind(causes, diagnoses)
    if diagnosis is None:
        return []
    marked = f"{diagnosis.marked_by} marked the diagnosis {'right' if diagnosis.correct else 'wrong'}."
    said = TextBlock("", "" if diagnosis.correct is None else one_line(marked), 200)
    return [said, *buttons.row(buttons.for_diagnosis(diagnosis))]
