"""The part of a card that shows a change: one that waits, or else those that were made."""

import json
from collections.abc import Iterator

from pawl.domain.risk import RiskClass
from pawl.domain.states import ProposalState
from pawl.interfaces.slack.posts import Passage, line, lines
from pawl.service.diffs import heading_of, job_containers, lines_of_field
from pawl.service.views import (
    ProposalView,
    RiskView,
    StoryView,
    WriteView,
)

MAX_ATTEMPTS = 4


def proposed(proposal: ProposalView) -> list[Passage]:
    """A waiting proposal's summary, risk, diff, blast radius and warnings."""
    change, radius = proposal.change, proposal.change.blast_radius
    reach = [
        f"Pods replaced: {radius.pods_replaced}",
        f"Down at once: {radius.down_at_once}" + (" (the last replica)" if radius.last_replica else ""),
        f"Callers: {', '.join(radius.callers) or 'none known'}",
    ]
    more = f"There is more: pawl show {proposal.id}"
    return [
        Passage(f"Proposal {proposal.id}, confidence {proposal.confidence:.2f}", line(change.summary)),
        *_risk(change.risk, more),
        *_diff("Diff", change.diff, proposal.id),
        Passage("Blast radius", lines(reach)),
        Passage("⚠️ Warnings", lines(change.warnings), 900, if_cut=more),
        Passage("Not automatic, because", line(proposal.needs_approval), 300),
    ]


def made(story: StoryView) -> list[Passage]:
    """The incident's attempts, newest first, so that the oldest are the ones left out."""
    attempts = story.attempts[::-1]
    # An attempt whose change is still in the cluster stays on the card, even behind later ones that left nothing.
    shown = [a for n, a in enumerate(attempts) if n < MAX_ATTEMPTS or a.transaction in story.undoable]
    passages = [
        Passage(f"{each.transaction} is {each.state}: {each.meaning}", lines([each.summary, each.reason]))
        for each in shown[: 2 * MAX_ATTEMPTS]
    ]
    if left_out := len(attempts) - len(passages):
        passages.append(Passage("", f"And {left_out} earlier: pawl show {story.id}"))
    return passages or [Passage("", "Pawl has changed nothing.")]


def last_diff(story: StoryView) -> list[Passage]:
    """The diff of the change that Undo would take back, or else of one that is left for a person to make."""
    if held := [attempt for attempt in story.attempts if attempt.transaction in story.undoable]:
        return _diff(f"Diff of {held[-1].transaction}", held[-1].diff, story.id)
    if change := story.change:
        return [Passage("Change, not made", line(change.summary)), *_diff("Diff", change.diff, story.id)]
    return []


def last_answer(story: StoryView) -> Passage:
    """What became of the latest proposal that is no longer pending."""
    answered = [proposal for proposal in story.proposals if proposal.state != ProposalState.PENDING]
    if not answered:
        return Passage("", "")
    last = answered[-1]
    if last.state == ProposalState.EXPIRED:
        return Passage("", line(f"{last.id} expired, and was not applied: {last.change.summary}"))
    word = "approved" if last.state in (ProposalState.USED, ProposalState.REFUSED) else last.state
    note = f": {last.note}" if last.note else ""
    return Passage("", line(f"{last.id} was {word} by {last.decided_by}{note}"))


def _risk(risk: RiskView | None, more: str) -> list[Passage]:
    if risk is None:
        return []
    sign = "" if risk.level == RiskClass.ROUTINE else "⚠️ "
    return [Passage(f"{sign}Risk: {risk.level}", lines(risk.reasons), 900, if_cut=more)]


def _diff(title: str, writes: list[WriteView], subject: str) -> list[Passage]:
    text = "\n".join(row for write in writes for row in _write_lines(write))
    cut = f"The diff is cut short here. Read all of it with: pawl show {subject}"
    irreversible = lines(write.no_inverse for write in writes)
    return [
        Passage("⚠️ No inverse, so outside Pawl's guarantee", irreversible),
        Passage(title, text, 2_900, is_code=True, if_cut=cut),
    ]


def _write_lines(write: WriteView) -> Iterator[str]:
    yield line(heading_of(write))
    for change in write.changes:
        yield from map(" ".join, lines_of_field(change.model_copy(update={"field": line(change.field)})))
    if write.object is not None:
        yield f"+ {_value(write.object)}"
    for step, container in job_containers(write):
        yield f"  {step}, in {_value(container.get('image'))}: {_value(container.get('command'))}"


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
