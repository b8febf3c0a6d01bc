"""Says what a reading examined, and what it could not."""

from pawl.domain.objects import Ref, controller_of, dig
from pawl.domain.reports import Coverage, Gap
from pawl.domain.signals import SignalKind
from pawl.evidence.cluster_state import HEALTH_KINDS, ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.pod_warnings import pod_warnings_of
from pawl.evidence.references import pod_subjects
from pawl.evidence.runs import is_a_run, is_between_tries
from pawl.evidence.workloads import status_of

NOT_ALLOWED = "not allowed to list"
TOO_EARLY = "Kubernetes warns of new pods, and it is too early to tell whether they will start"


def coverage_of(evidence: Evidence) -> Coverage:
    """The coverage of a namespace, and of the others into which its failures were followed or whose calls fail."""
    own = _coverage(evidence)
    if not (others := evidence.callers | evidence.neighbours):
        return own
    whole = Coverage.merged([own, *map(_coverage, others.values())])
    return whole.model_copy(update={"gaps": [*own.gaps, *gaps_of_neighbours(evidence)]})


def gaps_of_neighbours(evidence: Evidence) -> list[Gap]:
    """The core kinds that could not be read in other namespaces. That says nothing about the health of this one."""
    return [
        Gap(what=gap.what, why=f"in the namespace {name}, {gap.why}")
        for name, neighbour in evidence.neighbours.items()
        for gap in gaps_in(neighbour.view)
        if gap.bars_health
    ]


def gaps_in(view: ClusterState) -> list[Gap]:
    """The kinds that could not be read."""
    core = view.forbidden & {*HEALTH_KINDS}
    others = sorted(view.forbidden - core, key=lambda kind: ("." in kind, kind))
    failed: dict[str, list[str]] = {}
    for kind, why in sorted(view.failed.items()):
        failed.setdefault(why, []).append(kind)
    gaps = [
        Gap(what=sorted(core), why=NOT_ALLOWED, bars_health=True),
        Gap(what=others, why=NOT_ALLOWED),
        *(Gap(what=kinds, why=f"could not be listed ({why})") for why, kinds in failed.items()),
    ]
    return [gap for gap in gaps if gap.what]


def doubtful_starts(view: ClusterState) -> list[Gap]:
    """The owners whose new pods still have time to start, though Kubernetes already warns of them.

    A probe fails for a slow start as it does for a broken one, and only waiting tells the two apart.
    """
    owners = (owner for owner in pod_subjects(view) if not is_a_run(owner) and can_be_judged(view, Ref.of(owner)))
    return [
        Gap(what=[f"{warning.subject} in {view.namespace} ({warning.reason})"], why=TOO_EARLY, bars_health=True)
        for owner in owners
        if status_of(view, owner).rolling
        for warning in pod_warnings_of(view, owner)[:1]
    ]


def retrying_runs(view: ClusterState) -> list[Gap]:
    """The Jobs that have only failed so far, and have tries left."""
    jobs = [f"{Ref.of(job)} in {view.namespace}" for job in view.all("Job") if is_between_tries(view, job)]
    why = "a run has failed and is being retried, and it is too early to tell whether it will pass"
    return [Gap(what=jobs, why=why, bars_health=True)] if jobs else []


def can_be_judged(view: ClusterState, subject: Ref | None) -> bool:
    """False for an object that would only seem to fail, because what it is judged by could not be read."""
    obj = view.objects.get(subject) if subject and view.forbidden else None
    if obj is None:
        return True
    if obj["kind"] == "Pod":
        # Only its Job says whether a failed pod was tried again.
        return dig(controller_of(obj), "kind") != "Job" or view.was_read("Job")
    if obj["kind"] in ("Job", "CronJob"):
        return view.was_read("Job")
    return view.was_read("Pod") or not dig(obj, "spec", "selector")


def _coverage(evidence: Evidence) -> Coverage:
    view, logs = evidence.view, evidence.logs
    missed = {"logs could not be read": logs.unreadable, "logs were skipped, since there are too many": logs.skipped}
    unread = [
        Gap(what=[f"{each} in the namespace {view.namespace}" for each in owners], why=why)
        for why, owners in missed.items()
    ]
    return Coverage(
        objects={kind: len(view.all(kind)) for kind in sorted(view.kinds)},
        kinds=len(view.kinds if view.listed is None else view.listed),
        namespaces=[view.namespace],
        logs=bool(logs.read),
        signals=sum(reading.kind is not SignalKind.CALLS for reading in evidence.metrics.readings.values()),
        gaps=[*gaps_in(view), *evidence.gaps, *(gap for gap in unread if gap.what)],
    )
