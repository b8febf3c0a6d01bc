"""Reads incidents from the ledger: resolves the ids that people type, and gathers the status or one incident's story.

None of it needs the cluster. A command can also follow a story while the service carries out its proposal.
"""

import time
from dataclasses import dataclass

from pawl.domain.episodes import Episode
from pawl.domain.errors import NotFoundError, PawlError, RefusedError
from pawl.domain.git import PullRequestStatus
from pawl.domain.redaction import printable
from pawl.domain.reports import ProgressEvent, ProgressListener, Report
from pawl.domain.states import Outcome, State
from pawl.ledger.alerts import StoredAlert
from pawl.ledger.audit import AuditEvent
from pawl.ledger.cases import DiagnosisRecord
from pawl.ledger.holds import Halt, Pause, Snooze
from pawl.ledger.incidents import Incident, Run
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.ledger import Ledger
from pawl.ledger.outbox import OnCallPage
from pawl.ledger.outcomes import Breaker
from pawl.ledger.proposals import Proposal
from pawl.ledger.responders import Responder


def incident_of(ledger: Ledger, subject: str) -> Incident:
    """The incident with this id, or the one that this proposal or transaction belongs to."""
    subject = printable(subject.strip())
    part = ledger.proposals.get(subject) or ledger.transactions.get(subject)
    incident = ledger.incidents.get(part.incident if part else subject)
    if incident is None:
        raise NotFoundError(f"there is no incident, proposal or transaction {subject[:80]!r}: `pawl status` lists them")
    return incident


def waiting_proposal(ledger: Ledger, subject: str) -> Proposal:
    """The proposal with this id, or that of this transaction, or else the incident's latest."""
    proposals = ledger.proposals.of(incident_of(ledger, subject).id)
    if not proposals:
        raise NotFoundError(f"{subject} has no proposal")
    return next(
        (proposal for proposal in proposals if subject.strip() in (proposal.id, proposal.transaction)), proposals[-1]
    )


def changes_left_by(ledger: Ledger, subject: str) -> list[TransactionRecord]:
    """What an undo of this incident, proposal or transaction would take back, oldest first."""
    incident, subject = incident_of(ledger, subject), subject.strip()
    proposal = ledger.proposals.get(subject)
    wanted = proposal.transaction if proposal else subject
    records = [record for record in ledger.transactions.of(incident.id) if wanted in (incident.id, record.id)]
    if left := list(filter(ledger.journal.leaves_a_change, records)):
        return left
    states = "".join(f"; {record.id} is {record.result.state}" for record in records)
    raise RefusedError(f"{subject} has left nothing to undo{states}")


RECENT_INCIDENTS = 20
UNSEEN_DAYS = 7
MAX_ALERTS = 50


@dataclass(frozen=True)
class StatusSummary:
    """What waits for a person, what holds Pawl back, and the latest incidents."""

    halts: list[Halt]
    proposals: list[Proposal]
    transactions: list[TransactionRecord]
    """Those that are open, or ended in a state that needs a person."""
    incidents: list[Incident]
    calls: list[OnCallPage]
    snoozes: list[Snooze]
    breakers: list[Breaker]
    expired_unseen: int
    pauses: list[Pause]
    responders: dict[str, Responder]
    pull_requests: list[PullRequestStatus]


@dataclass(frozen=True)
class Story:
    """All that the ledger holds about one incident."""

    incident: Incident
    report: Report
    proposals: list[Proposal]
    audit: list[AuditEvent]
    diagnoses: list[DiagnosisRecord]
    alerts: list[StoredAlert]
    calls: list[OnCallPage]
    """The pages that nobody has acknowledged."""
    snooze: Snooze | None
    pause: Pause | None
    undoable: list[str]
    """The transactions that an undo would take back."""
    episodes: list[Episode]
    responder: Responder | None


def status(ledger: Ledger) -> StatusSummary:
    incidents = ledger.incidents.recent(RECENT_INCIDENTS)
    return StatusSummary(
        halts=ledger.halts.all(),
        proposals=ledger.proposals.pending(),
        transactions=ledger.transactions.calling_for_a_person(),
        incidents=incidents,
        calls=ledger.pages.unanswered(),
        snoozes=ledger.snoozes.all(),
        breakers=ledger.breakers.all_open(),
        expired_unseen=ledger.proposals.expired_unseen(UNSEEN_DAYS),
        pauses=ledger.pauses.all(),
        responders=ledger.responders.of([incident.id for incident in incidents]),
        pull_requests=[each.status for each in ledger.pull_requests.followed()],
    )


def show(ledger: Ledger, subject: str) -> Story:
    """An incident's story, for a person to read. Its waiting proposal is marked as seen."""
    ledger.proposals.see(incident_of(ledger, subject).id)
    return story_of(ledger, subject)


def story_of(ledger: Ledger, subject: str) -> Story:
    """An incident's story. Its stored report is brought up to date with what has happened since."""
    incident = incident_of(ledger, subject)
    proposals, records = ledger.proposals.of(incident.id), ledger.transactions.of(incident.id)
    audit, episodes = ledger.audit.of(incident.id), ledger.episodes.of(incident.id)
    stored = incident.report or Report(incident=incident.id, namespace=incident.namespace, outcome=incident.outcome)
    attempts, kind = [record.attempt for record in records], ledger.drills.kind_of(incident.drill)
    report = stored.model_copy(update={"attempts": attempts, "kind": kind, "namespace": incident.namespace})
    report = report.model_copy(update={"pull_requests": [each.status for each in ledger.pull_requests.of(incident.id)]})
    blocked_by = next((proposal.blocked_by for proposal in proposals if proposal.blocked_by), "")
    report = report.model_copy(update={"causes": episodes[-1].causes(report.proven), "blocked_by": blocked_by})
    if incident.parent and not incident.report and incident.outcome is Outcome.UNKNOWN:
        report = report.model_copy(update={"reason": f"it is a branch of {incident.parent} that has not been run"})
    if incident.is_over and episodes[-1].endings:
        report = report.overtaken(incident.outcome, episodes[-1].endings[-1].reason)
    elif incident.outcome is not stored.outcome:
        report = report.overtaken(incident.outcome, f"last event: {audit[-1].subject} {audit[-1].event}")
    if incident.outcome is Outcome.HEALTHY and stored.outcome is not Outcome.HEALTHY:
        report = report.model_copy(update={"severity": 0, "symptoms": []})
    return Story(
        incident=incident,
        report=report,
        proposals=proposals,
        audit=audit,
        diagnoses=ledger.diagnoses.of(incident.id),
        alerts=ledger.alerts.of(incident.id, MAX_ALERTS),
        calls=[call for call in ledger.pages.unanswered() if call.incident == incident.id],
        snooze=ledger.snoozes.over(incident.id, []),
        pause=next((pause for pause in ledger.pauses.all() if pause.incident == incident.id), None),
        undoable=[record.id for record in records if ledger.journal.leaves_a_change(record)],
        episodes=episodes,
        responder=ledger.responders.of([incident.id]).get(incident.id),
    )


FOLLOW_INTERVAL = 0.3


def follow(ledger: Ledger, run: Run, listener: ProgressListener) -> Report:
    """Relays the run's audit events until it ends or needs another approval. Ctrl-C ends only the wait."""
    incident = run.incident or ""
    told = len(ledger.audit.of(incident))
    while True:
        ended = run.id not in {each.id for each in ledger.incidents.unfinished(run.cluster, run.namespace)}
        story = story_of(ledger, incident)
        for event in story.audit[told:]:
            detail = f": {event.detail}" if event.detail else ""
            listener(ProgressEvent("service", f"{event.subject} {event.event}{detail}"))
        told = len(story.audit)
        if ended or story.report.outcome is Outcome.AWAITING_APPROVAL:
            return story.report
        if not ledger.jobs.is_served(run.cluster):
            raise PawlError(f"the service has stopped before {incident} was over: start it, or run `pawl recover`")
        is_open = any(attempt.result.state is State.OPEN for attempt in story.report.attempts)
        doing = "is making the change and measuring it" if is_open else "has the run, and no change is open"
        listener(ProgressEvent("service", f"the service {doing}", routine=True))
        time.sleep(FOLLOW_INTERVAL)
