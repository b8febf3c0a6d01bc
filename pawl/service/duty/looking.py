"""Investigates a namespace: one run for each unrelated fault, and then a home for each alert that asked for it."""

from pawl.agents.spheres import reach_of
from pawl.domain.reports import Report
from pawl.domain.states import Outcome
from pawl.ledger.alerts import AlertGroup
from pawl.ledger.incidents import Incident
from pawl.ledger.jobs import Job, Task
from pawl.ledger.ledger import Ledger
from pawl.ledger.locks import Lock
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import Session
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import SNAPSHOT_KINDS, digest_of_specs
from pawl.sensing.view import look
from pawl.service.duty.station import Station
from pawl.service.lookup import incident_of
from pawl.service.repairing import start_run
from pawl.transaction.site import Site

MAX_INCIDENTS = 10
BATCHING_DELAY = 5
"""Seconds for which alerts are batched. In a storm, each would otherwise have the whole namespace read again."""


def time_to_gather(ledger: Ledger, job: Job) -> float:
    """How long an investigation may wait for more alerts: 0 unless all are about workloads that have an incident."""
    alerts, drill = ledger.alerts.queued(job), job.subject or None
    known = {i.key for i in ledger.incidents.live(job.cluster, job.namespace) if i.drill == drill}
    if not alerts or any(group.workload not in known for group in alerts):
        return 0
    return max(0, BATCHING_DELAY - max(group.waited for group in alerts))


def look_into(station: Station, site: Site, claim: Lock, job: Job) -> None:
    """Investigates a namespace with one run for each unrelated fault, then ties each queued alert to an incident.

    A job for alerts investigates only new faults. A review also goes back to the existing incidents.
    """
    ledger, drill = site.ledger, job.subject or None
    alerts = ledger.alerts.queued(job)
    visited = {
        i.key for i in ledger.incidents.live(site.cluster, job.namespace) if i.drill == drill and job.kind is Task.LOOK
    }
    if not visited:  # Otherwise the watcher has to notice an edit, for the incidents that this job skips.
        _note_specs(site, job.namespace)
    for run in ledger.incidents.unfinished(site.cluster, job.namespace):
        waits = any(proposal.run == run.id for proposal in ledger.proposals.pending(site.cluster))
        ours = run.unattended and run.drill == drill
        if ours and (job.kind is Task.REVIEW or not waits):
            report = advance(Session(site, run, claim, visited=visited))
            # A review investigates an ended run's incident afresh, since its proposal may have expired meanwhile.
            if report.incident and job.kind is Task.LOOK:
                visited.add(incident_of(ledger, report.incident).key)
    for _ in range(MAX_INCIDENTS):
        run = start_run(site, station.options, job.namespace, unattended=True, drill=drill)
        session = Session(site, run, claim, visited=visited)
        report = advance(session)
        if report.incident is None or not report.symptoms:
            break
        visited.add(incident_of(ledger, report.incident).key)
    for group in alerts:
        _attach_alerts(site, job, group, session.evidence, report)


def _note_specs(site: Site, namespace: str) -> None:
    """Stores the digest of the specs, so that the watcher does not take the change that caused this fault for a new
    one.
    """
    sightings, specs = site.ledger.sightings, digest_of_specs(look(site.kube, namespace, SNAPSHOT_KINDS))
    last = sightings.last(site.cluster, namespace)
    if last.specs != specs:
        sightings.store(site.cluster, namespace, last.model_copy(update={"specs": specs, "healthy_since": None}))


def _attach_alerts(site: Site, job: Job, group: AlertGroup, evidence: Evidence, last: Report) -> None:
    """Attaches a group of alerts to the nearest incident, or marks them unconfirmed if none fits."""
    candidates = site.ledger.incidents.overlapping(site.cluster, job.namespace, job.subject or None, group.since)
    has_symptom = group.workload is None or any(str(symptom.subject) == group.workload for symptom in last.symptoms)

    def distance(incident: Incident) -> int:
        return 0 if incident.key == group.workload else 1 if group.workload in reach_of(evidence, [incident.key]) else 2

    nearest = min(candidates, key=distance, default=None)
    if nearest and (has_symptom or distance(nearest) < 2):
        site.ledger.alerts.attach(group.ids, nearest.id)
        return
    where = f"of {group.workload}" if group.workload else "there"
    blind = last.outcome is Outcome.UNKNOWN
    why = "some signals have no data, so Pawl cannot tell" if blind else f"Pawl can measure no symptom {where}"
    why += "" if site.config.prometheus else " without Prometheus"
    site.ledger.alerts.leave_unconfirmed(job, group.ids, why, measured=() if blind else _rules_of(site))


def _rules_of(site: Site) -> set[str]:
    """The names of the alerts that Pawl can read for itself."""
    groups = site.senses.telemetry.prometheus.rule_groups() if site.senses.telemetry else []
    return {rule["name"] for group in groups for rule in group["rules"]}
