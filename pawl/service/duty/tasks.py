"""What each kind of job does. Any of them may be cut short and done again."""

from pawl.domain.errors import RefusedError
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.ledger.audit import PAWL
from pawl.ledger.jobs import PAUSE_BETWEEN_LOOKS, Job, Task
from pawl.ledger.locks import Lock
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import Session
from pawl.sensing.view import is_gone
from pawl.service.duty.looking import look_into, time_to_gather
from pawl.service.duty.station import Station
from pawl.service.duty.weather import waits_for_a_node
from pawl.service.lookup import incident_of
from pawl.service.settling import settle_namespace, undo_at
from pawl.transaction.recovery import record_reverts
from pawl.transaction.site import Site

STORM_POLL = 2


def perform(station: Station, claim: Lock, job: Job) -> float | None:
    """Does a job. If it cannot be done now, returns for how many seconds to postpone it."""
    site = station.site(job.namespace)
    if job.kind is Task.UNDO:
        _undo(site, job)
        return None
    if job.kind is Task.LOOK and (wait := time_to_gather(site.ledger, job)):
        return min(wait, PAUSE_BETWEEN_LOOKS)
    gone = is_gone(site.kube, job.namespace)
    _end_unmeasurable(site, job.namespace, gone)
    if job.kind in (Task.RESUME, Task.STEP):
        _resume(site, claim, job)
        return None
    settle_namespace(site, job.namespace)
    if not gone:
        record_reverts(site, job.namespace)
    if job.kind is Task.SETTLE:
        return None
    if why := "its namespace is gone" if gone else _why_not_investigate(site, job):
        site.ledger.alerts.ignore([alert for group in site.ledger.alerts.queued(job) for alert in group.ids], why)
    elif site.ledger.storms.holds_back(site.cluster):
        return STORM_POLL
    elif job.actor == PAWL and waits_for_a_node(station, job.namespace):
        return station.settings.watcher.interval
    else:
        look_into(station, site, claim, job)
    return None


def _undo(site: Site, job: Job) -> None:
    incident = incident_of(site.ledger, job.subject)
    try:
        problems = undo_at(site, job.subject, job.actor).problems
    except RefusedError as error:
        problems = [str(error)]
    if problems:
        site.ledger.calls.escalate(
            incident.id, f"undo of {job.subject}", f"{job.actor} asked for an undo, but {problems[0]}"
        )


def _resume(site: Site, claim: Lock, job: Job) -> None:
    for run in site.ledger.incidents.unfinished(site.cluster, job.namespace):
        if run.id == job.subject:
            advance(Session(site, run, claim, steps=int(job.kind is Task.STEP)))


def _why_not_investigate(site: Site, job: Job) -> str | None:
    if (drill := site.ledger.drills.get(job.subject)) and not drill.is_open:
        return "its drill is over"
    snoozes = site.ledger.snoozes.within(site.cluster, job.namespace)
    return next((str(snooze) for snooze in snoozes if snooze.incident is None), None)


def _end_unmeasurable(site: Site, namespace: str, gone: bool) -> None:
    """Ends the runs and incidents that can no longer be measured: those of a deleted namespace or an ended drill."""
    ledger, moot = site.ledger, {i.id for i in site.ledger.incidents.live(site.cluster, namespace) if gone}
    for run in ledger.incidents.unfinished(site.cluster, namespace):
        incident = ledger.incidents.get(run.incident or "")
        drill = ledger.drills.get(incident.drill if incident else run.drill)
        if gone or (drill and not drill.is_open):
            moot |= {incident.id} if incident else set()
            ledger.incidents.end(run.id)
    reason = "its namespace is gone" if gone else "the drill is over"
    for incident in filter(None, map(ledger.incidents.get, moot)):
        for proposal in ledger.proposals.of(incident.id):
            ledger.proposals.withdraw(proposal.id, reason)
        report = incident.report or Report(incident=incident.id, namespace=namespace, outcome=Outcome.UNKNOWN)
        ledger.incidents.conclude(report.overtaken(Outcome.UNKNOWN, reason))
