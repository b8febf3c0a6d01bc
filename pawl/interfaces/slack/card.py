"""An incident's card. It is drawn from the same document as `pawl show`, so the two cannot disagree."""

from pawl.domain.cases import PastCases, RunKind
from pawl.domain.objects import Json
from pawl.domain.states import ProposalState
from pawl.interfaces.slack import buttons, changes
from pawl.interfaces.slack.posts import Passage, Post, escaped, in_local_time, label, line, lines, small_print
from pawl.interfaces.slack.titles import drill_mark, place
from pawl.service.headlines import OVER, headline, proposals_in
from pawl.service.retelling import in_utc
from pawl.service.views import CauseView, DiagnosisView, ProposalView, StoryView

Parts = list[Passage | Json]
MAX_EVIDENCE = 4


def card_of(story: StoryView, take_over_for: float) -> Post:
    sign, words = headline(story)
    waiting = next(reversed(proposals_in(story, ProposalState.PENDING, ProposalState.APPROVED)), None)
    grounds: StoryView | ProposalView = waiting if waiting and waiting.causes else story
    parts: Parts = [
        {"type": "header", "text": label(f"{sign} {drill_mark(story)}{words}")},
        Passage("", lines([place(story), "" if waiting else story.reason])),
        *_status_notes(story),
        *_symptoms(story, grounds),
        *_cause(grounds.causes),
        _past_cases(grounds.past_cases),
        *changes.made(story),
        changes.last_answer(story),
        *(_proposal(waiting) if waiting else changes.last_diff(story)),
        *buttons.row(buttons.for_incident(story, take_over_for)),
        *_diagnosis_feedback(story.diagnoses, grounds.causes),
        small_print(f"Cluster {escaped(line(story.cluster)[:100])} · `pawl show {story.id}` has the whole story"),
    ]
    by_hand = f"pawl show {story.id} has all of it"
    if waiting and waiting.state == ProposalState.PENDING:
        by_hand += f". Answer by {in_utc(waiting.expires_at)} with pawl approve {waiting.id} or pawl reject"
    if_plain = f"Slack refused this card's layout, so it has no buttons and may be cut short. {by_hand}."
    return Post(f"{drill_mark(story)}{words}: {place(story)}", parts, if_plain=if_plain)


def _status_notes(story: StoryView) -> Parts:
    """Notes that the incident is a drill, is paging a person, or has been taken over."""
    kind, parts = story.kind, Parts()
    if kind is not RunKind.REAL:
        parts.append(Passage(f"This is {kind.noun}", f"The fault was injected on purpose, and {kind.meaning}."))
    if calls := story.calls:
        reasons = lines(call.reason or call.state for call in calls)
        parts.append(Passage("Calling for a person, until someone acknowledges", reasons))
    if snooze := story.snooze:
        scope = snooze.incident or f"all of {snooze.namespace}"
        taken = f"{snooze.actor} has taken over {scope}, so Pawl proposes and changes nothing here."
        parts += [Passage("", lines([taken, snooze.reason])), small_print(f"Until {in_local_time(snooze.until)}")]
    return parts


def _symptoms(story: StoryView, grounds: StoryView | ProposalView) -> Parts:
    if story.outcome in OVER:
        return []
    seen = grounds.symptoms if isinstance(grounds, ProposalView) else [each.summary for each in story.symptoms]
    return [Passage("Symptoms", lines(seen, most=3, longest=200))]


def _cause(causes: list[CauseView]) -> Parts:
    if not causes:
        return []
    first, *others = causes
    whose = "the model's opinion, " if first.by_model else ""
    return [
        Passage(f"Likeliest cause ({whose}confidence {first.confidence:.2f})", line(first.summary)),
        Passage("Evidence", lines((f"• {item}" for item in first.evidence), MAX_EVIDENCE, 250), 1_100),
        Passage("Next step", line(first.next_step), 400),
        Passage("Other causes", lines((f"{c.summary} ({c.confidence:.2f})" for c in others), 2, 150), 400),
    ]


def _past_cases(past: PastCases) -> Passage:
    times = "once" if past.occurrences == 1 else f"{past.occurrences} times"
    seen = f"Seen {times} before" + (f", {past.drills} in drills" if past.drills else "")
    return Passage("Past cases", lines([seen if past.occurrences else "", *past.lessons], 4, 200))


def _proposal(proposal: ProposalView) -> Parts:
    facts = [
        f"*Expires {in_local_time(proposal.expires_at)}*",
        *([] if proposal.past_cases.occurrences else ["No past case"]),
        *([f"Checkpoint `{escaped(proposal.checkpoint[:100])}`"] if proposal.checkpoint else []),
    ]
    return [
        {"type": "divider"},
        *changes.proposed(proposal),
        small_print(" · ".join(facts)),
        *buttons.row(buttons.for_proposal(proposal)),
    ]


def _diagnosis_feedback(diagnoses: list[DiagnosisView], causes: list[CauseView]) -> Parts:
    """The buttons that mark a diagnosis right or wrong, only for the diagnosis that the card shows."""
    shown = [str(cause.ref) for cause in causes[:1]]
    diagnosis = next((each for each in reversed(diagnoses) if each.cause in shown), None)
    if diagnosis is None:
        return []
    marked = f"{diagnosis.marked_by} marked the diagnosis {'right' if diagnosis.correct else 'wrong'}."
    said = Passage("", "" if diagnosis.correct is None else line(marked), 200)
    return [said, *buttons.row(buttons.for_diagnosis(diagnosis))]
