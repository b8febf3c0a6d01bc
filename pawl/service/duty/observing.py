"""One look of the watcher's at one namespace, set against the last."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pawl.agents.detection import detect
from pawl.agents.spheres import Sphere
from pawl.domain.objects import WORKLOAD_KINDS, Ref, epoch_seconds
from pawl.domain.reports import Detection
from pawl.domain.signals import Kind, Reading
from pawl.domain.states import Outcome
from pawl.ledger.incidents import COOLDOWN, Incident
from pawl.ledger.jobs import Job, Task
from pawl.ledger.locks import claim_scope, namespace_scope
from pawl.ledger.sightings import Sighting
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import digest_of_specs
from pawl.sensing.known_good import updated_snapshot
from pawl.sensing.pods import condition_of, is_leaving, is_ready
from pawl.sensing.senses import looks_suspect
from pawl.sensing.view import View, namespace_uid
from pawl.service.duty.lasting import LONGEST_PASSING, lasting, spells_after
from pawl.service.duty.weather import stranded_in
from pawl.transaction.reverts import reverted_commits
from pawl.transaction.site import Site

LULL = 60
"""Seconds between observations of a healthy namespace that could fail in a way that no watch would show."""


@dataclass(frozen=True)
class Observation:
    """The result of observing one namespace: the state to store, and the jobs to queue."""

    sighting: Sighting | None = None
    jobs: list[Job] = field(default_factory=list)
    blindness: str = ""
    """Why the namespace's health is unknown, if it is."""
    failed: bool = False
    rest: float = 0
    """For how many seconds another observation would show the same, unless an object or a metric changes."""


def observe(site: Site, namespace: str) -> Observation:
    """Reads a namespace's health, and compares it with the last observed state."""
    ledger, before = site.ledger, _idle_since(site, namespace)
    evidence = site.gather(namespace)
    found, drill = detect(evidence, site.config.weights), ledger.drills.open_in(site.cluster, namespace)
    if not found.passing:
        failing = {} if drill else _failing(site, evidence, found)
        ledger.storms.note_failing(site.cluster, namespace, failing, no_others=True)
    if before is None or before != _idle_since(site, namespace):
        return Observation()  # What a transaction has put there is neither a fault nor known to be good.
    last, live = ledger.sightings.last(site.cluster, namespace), ledger.incidents.live(site.cluster, namespace)
    for incident in live:
        ledger.pictures.sample(incident.id, found.measured_severity)
    tasks = [(Task.SETTLE, "")] if reverted_commits(site, evidence.view) else []
    rest, interval = 0.0, site.config.service.watcher.interval
    now = evidence.view.taken_at
    since = max(last.symptoms_since or now, before) if found.symptoms else None
    passing = found.passing and (since is None or now - since < LONGEST_PASSING)
    spells = spells_after(last.spells, [] if passing else found.symptoms, now, interval)
    if passing or found.outcome is Outcome.UNKNOWN:
        sighting = last.model_copy(update={"healthy_since": None})
    elif found.outcome is Outcome.HEALTHY:
        sighting, rest = _while_healthy(site, evidence, last)
        tasks += _end_incidents(site, live, "the watcher found the namespace healthy")
    else:
        symptoms = lasting(found.symptoms, spells, interval)
        sighting = _while_unhealthy(site, evidence, symptoms, last, drill)
        tasks += _update_incidents(site, evidence, found, live)
        if _needs_review(site, symptoms, last, sighting, live):
            tasks.append((Task.REVIEW, drill or ""))
    jobs = [Job(cluster=site.cluster, namespace=namespace, kind=task, subject=subject) for task, subject in tasks]
    blindness = _missing_signal(evidence) if found.outcome is Outcome.UNKNOWN else ""
    sighting = sighting.model_copy(update={"spells": spells, "symptoms_since": since})
    return Observation(sighting, jobs, blindness, rest=0 if tasks else rest)


def farewell(site: Site, namespace: str) -> Observation:
    """Cleans up after a namespace that has been deleted."""
    site.ledger.storms.note_failing(site.cluster, namespace, {}, no_others=True)
    site.ledger.sightings.forget(site.cluster, namespace)
    orphans = site.ledger.incidents.live(site.cluster, namespace)
    return Observation(jobs=[Job(cluster=site.cluster, namespace=namespace, kind=Task.SETTLE)] if orphans else [])


def _missing_signal(evidence: Evidence) -> str:
    """Describes the first signal whose lack of data keeps detection from calling the namespace healthy."""
    for reading in evidence.metrics.readings.values():
        if reading.value is None and (reading.kind is Kind.SLO or not reading.alert):
            what = reading.summary if reading.kind is Kind.CHECK else f"{reading.key} has no fresh data"
            return f"{what}, and missing data is not health"
    return ""


def _idle_since(site: Site, namespace: str) -> float | None:
    """When a transaction last ended in the namespace. None while a run is active there, or has left one open."""
    ledger = site.ledger
    busy = (site.cluster, claim_scope(namespace)) in ledger.locks.held(site.cluster) or any(
        record.namespace == namespace for record in ledger.transactions.unsettled(site.cluster)
    )
    return None if busy else ledger.transactions.last_change(site.cluster, namespace)


def _while_healthy(site: Site, evidence: Evidence, last: Sighting) -> tuple[Sighting, float]:
    """Updates the known-good snapshot, and returns the observed state and how long the namespace may be skipped.

    A change may take minutes to do harm, so specs count as known-good only once they have stood for a while.
    """
    view, specs = evidence.view, digest_of_specs(evidence.view)
    since = last.healthy_since if last.healthy_since and last.specs == specs else view.taken_at
    trial = site.config.service.watcher.known_good_after
    until_proven, update = since + trial - view.taken_at, updated_snapshot(evidence, trial)
    snapshot, stored = update.snapshot, evidence.snapshot
    is_outdated = stored is not None and stored.objects != snapshot.objects
    if view.workloads and (stored is None or (is_outdated and until_proven <= 0)):
        site.ledger.snapshots.store(site.cluster, view.namespace, namespace_uid(site.kube, view.namespace), snapshot)
    rest = min(update.due_in, until_proven if is_outdated and until_proven > 0 else math.inf)
    # Whether a Service that leads nowhere is a fault depends on what its callers log.
    return Sighting(specs=specs, healthy_since=since), min(rest, LULL) if looks_suspect(view) else rest


def _while_unhealthy(
    site: Site, evidence: Evidence, symptoms: list[Reading], last: Sighting, drill: str | None
) -> Sighting:
    ledger, view = site.ledger, evidence.view
    remembered = {key: at for key, at in last.symptoms.items() if view.taken_at - at < COOLDOWN}
    obstacles = [
        *(["halt"] if ledger.halts.over(site.cluster, namespace_scope(view.namespace)) else []),
        *(snooze.subject for snooze in ledger.snoozes.within(site.cluster, view.namespace)),
        *(b.id for b in ledger.breakers.all_open() if (b.cluster, b.namespace) == (site.cluster, view.namespace)),
        # What still fails when a drill is over is real.
        *filter(None, [drill]),
    ]
    seen = remembered | {symptom.key: view.taken_at for symptom in symptoms}
    return Sighting(specs=digest_of_specs(view), symptoms=seen, obstacles=obstacles)


def _needs_review(site: Site, symptoms: list[Reading], last: Sighting, now: Sighting, live: list[Incident]) -> bool:
    """Whether to investigate. The same symptoms in the same circumstances would only get the same answer."""
    known = {symptom.key for incident in live if incident.report for symptom in incident.report.symptoms}
    if not (symptoms or live):
        return False
    if set(last.obstacles) - set(now.obstacles):
        return True
    if not live:
        return site.config.service.watcher.enabled
    fresh = {symptom.key for symptom in symptoms} - known - set(last.symptoms)
    return bool(fresh) or last.specs not in ("", now.specs)


def _update_incidents(site: Site, evidence: Evidence, found: Detection, live: list[Incident]) -> list[tuple[Task, str]]:
    """Keeps alive the incidents that still have symptoms, and ends the others."""
    over = []
    for incident in live:
        others = {other.key for other in live if other.drill == incident.drill} - {incident.key}
        if Sphere(evidence, incident.key, others).is_clear_of(found.symptoms):
            over.append(incident)
        else:
            site.ledger.incidents.keep_alive(incident.id)
    return _end_incidents(site, over, "its symptoms are gone, and those that remain are another incident's")


def _end_incidents(site: Site, incidents: list[Incident], reason: str) -> list[tuple[Task, str]]:
    """Ends incidents as healthy, and returns jobs to resume their waiting runs, which withdraw their own proposals."""
    for incident in incidents:
        site.ledger.incidents.end_untouched(incident.id, reason)
    ids = {incident.id for incident in incidents}
    runs = site.ledger.incidents.unfinished(site.cluster) if ids else []
    return [(Task.RESUME, run.id) for run in runs if run.incident in ids and run.unattended]


def _failing(site: Site, evidence: Evidence, found: Detection) -> dict[str, datetime]:
    """The workloads that count toward a storm, each with the time at which it began to fail."""
    workloads = {s.subject for s in found.symptoms if s.subject and s.subject.kind in WORKLOAD_KINDS}
    onsets = {ref: _unready_since(evidence.view, ref) or evidence.onset or evidence.view.taken_at for ref in workloads}
    stranded = stranded_in(site.kube, site.config.service.storm, evidence.view)
    return {str(ref): datetime.fromtimestamp(at, UTC) for ref, at in onsets.items() if str(ref) not in stranded}


def _unready_since(view: View, ref: Ref) -> float | None:
    """Since when a workload has had an unready pod, so that old failures are not taken for a storm at start-up."""
    pods = view.pods_of(view.objects[ref]) if ref in view.objects else []
    times = [
        condition_of(pod, "Ready").get("lastTransitionTime") or pod["metadata"]["creationTimestamp"]
        for pod in pods
        if not is_ready(pod) and not is_leaving(pod)
    ]
    return min(map(epoch_seconds, times), default=None)
