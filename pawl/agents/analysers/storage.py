"""Analysers of storage: pods that wait for a volume, and trouble in what a database holds."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.cluster_objects import VolumeRelease
from pawl.agents.analysers.changes import about, lately_changed, naming, template_cause
from pawl.agents.context import DiagnosisContext, cause
from pawl.domain.objects import Json, Ref, controller_of, dig, epoch_seconds, name_of, pod_spec_of
from pawl.domain.plans import Cause
from pawl.evidence.changes import Happened, timeline
from pawl.evidence.history import format_time
from pawl.evidence.logs import LogPattern
from pawl.evidence.pod_warnings import UNSCHEDULABLE, PodWarning
from pawl.evidence.pods import statuses_of

CLAIM = "PersistentVolumeClaim"


def analyse_storage(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds pods that wait for a missing or unbound PersistentVolumeClaim."""
    view = context.view
    for workload in view.workloads:
        for stuck in context.pod_warnings(workload, UNSCHEDULABLE)[:1]:
            pod = view.find("Pod", stuck.subject.removeprefix("pod/")) or {}
            for name in _claims(pod["spec"]):
                claim = view.find(CLAIM, name)
                if claim is None and CLAIM not in view.forbidden:
                    yield _missing_claim(context, workload, name, stuck)
                elif claim and dig(claim, "status", "phase") == "Pending":
                    yield from _pending_claim(context, workload, claim, stuck)


def _missing_claim(context: DiagnosisContext, workload: Json, name: str, stuck: PodWarning) -> Cause:
    ref, view = Ref.of(workload), context.view
    specs = [*(pod["spec"] for pod in view.all("Pod")), *map(pod_spec_of, view.workloads)]
    used = {claim for spec in specs for claim in _claims(spec)}
    spare = [name_of(c) for c in view.all(CLAIM) if dig(c, "status", "phase") == "Bound" and name_of(c) not in used]
    summary = f"{ref} mounts the volume claim {name}, which does not exist"
    next_step = f"find which claim holds the data of {ref}; unused ones: {', '.join(spare) or 'none'}"
    # A claim with a like name may be a backup, and one that the workload left long ago holds stale data.
    if not lately_changed(context, workload, naming(name)):
        return cause(ref, summary, 0.93, [stuck], next_step=next_step, explains=[ref])
    return template_cause(context, workload, summary, 0.93, [stuck], naming(name), next_step=next_step)


def _pending_claim(context: DiagnosisContext, workload: Json, claim: Json, stuck: PodWarning) -> Iterator[Cause]:
    view, ref, wanting = context.view, Ref.of(workload), Ref.of(claim)
    said = [event.get("message") for event in view.events_of(claim)[-1:]]
    if lately_changed(context, workload, about("persistentVolumeClaim")):
        summary = f"{ref} was changed to mount the volume claim {wanting.name}, which is not bound"
        yield template_cause(context, workload, summary, 0.9, [stuck, *said], about("persistentVolumeClaim"))
        return
    for volume in view.all("PersistentVolume"):
        earlier_version = dig(volume, "spec", "claimRef", default={})
        was_its = (earlier_version.get("namespace"), earlier_version.get("name")) == (wanting.namespace, wanting.name)
        if was_its and dig(volume, "status", "phase") == "Released":
            held = Ref.of(volume)
            yield cause(
                held,
                f"{held} is Released and still held for an earlier claim {wanting.name}, so the new one cannot bind",
                0.93,
                [stuck, *said],
                [(f"let the new claim {wanting.name} bind to {held}", VolumeRelease().on(held))],
                explains=[ref],
            )
            return
    wanted, classes = claim["spec"].get("storageClassName"), list(map(name_of, view.all("StorageClass")))
    no_class = wanted and wanted not in classes and "StorageClass" not in view.forbidden
    if no_class or "unbound" in stuck.message:
        yield cause(
            wanting,
            f"{wanting} is pending: "
            + (f"its storage class {wanted} does not exist" if no_class else "no volume fits it"),
            0.9 if no_class else 0.6,
            [stuck, *said, f"storage classes: {', '.join(classes) or 'none seen'}"],
            next_step=f"a claim's class cannot be changed: provide a volume for {wanting}, or make the claim again",
            explains=[ref],
        )


def _claims(pod_spec: Json) -> list[str]:
    return [
        name for volume in pod_spec.get("volumes", []) if (name := dig(volume, "persistentVolumeClaim", "claimName"))
    ]


_LOCKED = re.compile(r"(acquir|obtain|wait)\w*\b.{0,40}\block|\block\b.{0,40}(held|time.?out)|is locked", re.IGNORECASE)
_DATA_MISSING = re.compile(
    r"no such (table|key|column|collection)|(relation|table|database|index|key)\b.{0,80}(does ?n.t exist|not found)"
    r"|unknown (database|table)|no rows|record not found|\bno \w+ (found|for) ",
    re.IGNORECASE,
)


def analyse_stored_data(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds an abandoned lock or missing data inside a database.

    Only a runbook can repair those, so by itself Pawl says where the trouble lies.
    """
    for workload in filter(context.fails_by_itself, context.view.workloads):
        # A caller that has just changed may be asking for the wrong thing.
        if not lately_changed(context, workload, about("containers")):
            for pattern, examine in ((_LOCKED, _abandoned_lock), (_DATA_MISSING, _missing_data)):
                log_patterns = context.evidence.dependencies.errors_logged_by(Ref.of(workload))
                for log_pattern in [c for c in log_patterns if pattern.search(c.text)][:1]:
                    server = context.server_behind(workload, log_pattern)
                    yield from examine(context, log_pattern, server) if server.group_kind == "StatefulSet" else ()


def _abandoned_lock(context: DiagnosisContext, log_pattern: LogPattern, server: Ref) -> Iterator[Cause]:
    for pod in context.view.all("Pod"):
        owner, ended = controller_of(pod), _failed_at(pod)
        if owner and owner["kind"] == "Job" and ended and context.is_timely(ended):
            job = f"job/{owner['name']}"
            yield cause(
                server,
                f"{server} seems to hold a lock that {job} left when it failed, "
                f"and {log_pattern.workload} waits for it",
                0.7,
                [log_pattern, f"{Ref.of(pod)} failed at {format_time(ended)}, which fits the start of the symptoms"],
                next_step=f"check in the log of {job} that it held the lock, and release it inside {server}",
                explains=[log_pattern.workload],
            )
            return


def _missing_data(context: DiagnosisContext, log_pattern: LogPattern, server: Ref) -> Iterator[Cause]:
    # A change further up may have made the caller ask for what was never there.
    edits = [edit for edit in timeline(context.evidence) if edit.what is not Happened.CREATED and edit.target != server]
    rivals = [
        edit for edit in edits if edit.target.group_kind != "Secret" and (not edit.at or context.is_timely(edit.at))
    ]
    yield cause(
        server,
        f"data that {log_pattern.workload} needs seems to be missing from {server}",
        0.3 if rivals else 0.6,
        [log_pattern, not rivals and "no change on record fits the start of the symptoms"],
        next_step=f"check whether {server} has lost data, and restore it from a backup or from its source",
        explains=[log_pattern.workload],
    )


def _failed_at(pod: Json) -> float | None:
    ends = [dig(status, "state", "terminated", default={}) for status in statuses_of(pod)]
    return next(
        (epoch_seconds(end["finishedAt"]) for end in ends if end.get("exitCode") and end.get("finishedAt")), None
    )
