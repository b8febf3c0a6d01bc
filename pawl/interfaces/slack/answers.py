"""What each button does, and what the person who pressed it is told."""

from collections.abc import Callable

from pawl.domain.errors import NotFoundError, RefusedError
from pawl.interfaces.slack.buttons import Button, duration
from pawl.interfaces.slack.clicks import Click
from pawl.service import answering, handing_over, teaching
from pawl.service.duty.station import Station
from pawl.service.lookup import incident_of


def carry_out(station: Station, click: Click) -> str:
    """Does what a click asks for, and returns the reply for the user who clicked."""
    diagnosis = station.front.diagnoses.get(click.subject)
    incident = incident_of(station.front, diagnosis.incident if diagnosis else click.subject)
    if incident.cluster != station.cluster:
        raise RefusedError(f"{incident.id} is in another cluster, whose Pawl needs a Slack app of its own")
    # Approve and reject would read an incident's id as its latest proposal, which this user may not have seen.
    if click.button in (Button.APPROVE, Button.REJECT) and not station.front.proposals.get(click.subject):
        raise NotFoundError(f"there is no proposal {click.subject}")
    return ANSWERS[click.button](station, click)


def _approve(station: Station, click: Click) -> str:
    answering.approve(station.front, click.subject, click.actor)
    return f"You approved {click.subject}. Pawl checks that it still applies, and the card will say how it went."


def _reject(station: Station, click: Click) -> str:
    answering.reject(station.front, click.subject, click.actor, click.reason)
    return f"You rejected {click.subject}. Pawl will not propose that plan again for this incident."


def _undo(station: Station, click: Click) -> str:
    left = answering.undo(station.front, click.subject, click.actor)
    return f"You asked for the undo of {', '.join(left)}. The card will say when it is done."


def _acknowledge(station: Station, click: Click) -> str:
    if not handing_over.acknowledge(station.front, click.subject, click.actor):
        raise RefusedError(f"{click.subject} no longer calls for a person")
    return f"You acknowledged {click.subject}. The reminders stop."


def _look_again(station: Station, click: Click) -> str:
    answering.look_again(station.front, click.subject, click.actor)
    return f"Pawl will look at {click.subject} again."


def _take_over(station: Station, click: Click) -> str:
    ledger, seconds = station.front, station.settings.take_over_for
    if earlier := ledger.snoozes.over(click.subject, []):
        raise RefusedError(str(earlier))
    if any(run.by_hand and not run.unattended for run in ledger.incidents.runs_of(click.subject)):
        raise RefusedError(f"{click.subject} is a person's own action, which only Reject, Undo or `pawl stop` stops")
    handing_over.snooze(ledger, handing_over.incident_scope(ledger, click.subject), seconds, click.actor)
    return f"You have taken over {click.subject} for {duration(seconds)}, or until someone presses Hand back."


def _hand_back(station: Station, click: Click) -> str:
    handing_over.hand_back(station.front, handing_over.incident_scope(station.front, click.subject), click.actor)
    return f"You handed {click.subject} back to Pawl."


def _mark(station: Station, click: Click) -> str:
    right, diagnosis = click.button is Button.DIAGNOSIS_RIGHT, station.front.diagnoses.get(click.subject)
    word = "right" if right else "wrong"
    if diagnosis is None:
        raise NotFoundError(f"there is no diagnosis {click.subject}")
    if diagnosis.correct is right:
        raise RefusedError(f"the diagnosis was already marked {word} by {diagnosis.marked_by}")
    teaching.mark(station.front, diagnosis.id, right, click.actor)
    return f"You marked the diagnosis {word}."


ANSWERS: dict[Button, Callable[[Station, Click], str]] = {
    Button.APPROVE: _approve,
    Button.REJECT: _reject,
    Button.UNDO: _undo,
    Button.ACKNOWLEDGE: _acknowledge,
    Button.LOOK_AGAIN: _look_again,
    Button.TAKE_OVER: _take_over,
    Button.HAND_BACK: _hand_back,
    Button.DIAGNOSIS_RIGHT: _mark,
    Button.DIAGNOSIS_WRONG: _mark,
}
