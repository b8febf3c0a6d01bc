"""The part of a card that shows a change: one that waits, or else those that were made."""

import json
from collections.abc import Iterator

from pawl.domain.objects import Json
from pawl.domain.risk import RiskClass
from pawl.domain.states import ProposalState
from pawl.interfaces.slack.posts import Passage, line, lines
from pawl.service.diffs import heading_of, lines_of_field

MAX_ATTEMPTS = 4


def proposed(proposal: Json) -> list[Passage]:
    """A waiting proposal's summary, risk, diff, blast radius and warnings."""
    change, radius = proposal["change"], proposal["change"]["blast_radius"]
    reach = [
        f"Pods replaced: {radius['pods_replaced']}",
        f"Down at once: {radius['down_at_once']}" + " (the last replica)" * radius["last_replica"],
        f"Callers: {', '.join(radius['callers']) or 'none known'}",
    ]
    more = f"There is more: pawl show {proposal['id']}"
    return [
        Passage(f"Proposal {proposal['id']}, confidence {proposal['confidence']:.2f}", line(change["summary"])),
        *_risk(change["risk"], more),
        *_diff("Diff", change["diff"], proposal["id"]),
        Passage("Blast radius", lines(reach)),
        Passage("⚠️ Warnings", lines(change["warnings"]), 900, if_cut=more),
        Passage("Not automatic, because", line(proposal["needs_approval"]), 300),
    ]


def made(story: Json) -> list[Passage]:
    """The incident's attempts, newest first, so that the oldest are the ones left out."""
    attempts = story["attempts"][::-1]
    # An attempt whose change is still in the cluster stays on the card, even behind later ones that left nothing.
    shown = [a for n, a in enumerate(attempts) if n < MAX_ATTEMPTS or a["transaction"] in story["undoable"]]
    passages = [
        Passage(
            f"{each['transaction']} is {each['state']}: {each['meaning']}", lines([each["summary"], each["reason"]])
        )
        for each in shown[: 2 * MAX_ATTEMPTS]
    ]
    if left_out := len(attempts) - len(passages):
        passages.append(Passage("", f"And {left_out} earlier: pawl show {story['id']}"))
    return passages or [Passage("", "Pawl has changed nothing.")]


def last_diff(story: Json) -> list[Passage]:
    """The diff of the change that Undo would take back, or else of one that is left for a person to make."""
    if held := [attempt for attempt in story["attempts"] if attempt["transaction"] in story["undoable"]]:
        return _diff(f"Diff of {held[-1]['transaction']}", held[-1]["diff"], story["id"])
    if change := story["change"]:
        return [Passage("Change, not made", line(change["summary"])), *_diff("Diff", change["diff"], story["id"])]
    return []


def last_answer(story: Json) -> Passage:
    """What became of the latest proposal that is no longer pending."""
    answered = [proposal for proposal in story["proposals"] if proposal["state"] != ProposalState.PENDING]
    if not answered:
        return Passage("", "")
    last = answered[-1]
    if last["state"] == ProposalState.EXPIRED:
        return Passage("", line(f"{last['id']} expired, and was not applied: {last['change']['summary']}"))
    word = "approved" if last["state"] in (ProposalState.USED, ProposalState.REFUSED) else last["state"]
    return Passage(
        "", line(f"{last['id']} was {word} by {last['decided_by']}{': ' * bool(last['note'])}{last['note']}")
    )


def _risk(risk: Json | None, more: str) -> list[Passage]:
    if risk is None:
        return []
    sign = "" if risk["class"] == RiskClass.ROUTINE else "⚠️ "
    return [Passage(f"{sign}Risk: {risk['class']}", lines(risk["reasons"]), 900, if_cut=more)]


def _diff(title: str, writes: list[Json], subject: str) -> list[Passage]:
    text = "\n".join(row for write in writes for row in _write_lines(write))
    cut = f"The diff is cut short here. Read all of it with: pawl show {subject}"
    irreversible = lines(write["no_inverse"] or "" for write in writes)
    return [
        Passage("⚠️ No inverse, so outside Pawl's guarantee", irreversible),
        Passage(title, text, 2_900, is_code=True, if_cut=cut),
    ]


def _write_lines(write: Json) -> Iterator[str]:
    yield line(heading_of(write))
    for change in write["changes"]:
        yield from map(" ".join, lines_of_field(change | {"field": line(change["field"])}))
    if "object" in write:
        yield f"+ {_value(write['object'])}"
    for step, job in write.get("jobs", {}).items():
        container = job["spec"]["template"]["spec"]["containers"][0]
        yield f"  {step}, in {_value(container.get('image'))}: {_value(container.get('command'))}"


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
