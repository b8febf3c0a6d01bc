"""Lets a command wait while the service carries out a proposal."""

import time

from pawl.domain.errors import PawlError
from pawl.domain.progress import Event, Listener
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.ledger.incidents import Run
from pawl.ledger.ledger import Ledger
from pawl.service.overview import story_of

POLL = 0.3


def follow(ledger: Ledger, run: Run, listener: Listener) -> Report:
    """Relays the run's audit events until it ends or needs another approval. Ctrl-C ends only the wait."""
    incident = run.incident or ""
    told = len(ledger.audit.of(incident))
    while True:
        ended = run.id not in {each.id for each in ledger.incidents.unfinished(run.cluster, run.namespace)}
        story = story_of(ledger, incident)
        for event in story.audit[told:]:
            detail = f": {event.detail}" if event.detail else ""
            listener(Event("service", f"{event.subject} {event.event}{detail}"))
        told = len(story.audit)
        if ended or story.report.outcome is Outcome.AWAITING_APPROVAL:
            return story.report
        if not ledger.jobs.is_served(run.cluster):
            raise PawlError(f"the service has stopped before {incident} was over: start it, or run `pawl recover`")
        time.sleep(POLL)
