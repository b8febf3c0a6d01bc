"""Runs a runbook's steps as Jobs. Each is named after its journal entry, so that any process can find it again."""

import re
import time
from datetime import UTC, datetime
from itertools import count

from pawl.actions.k8s.runbook import KEPT_FOR
from pawl.domain.errors import RefusedError, suppress_status
from pawl.domain.objects import Json, Ref, controller_of, dig, name_of
from pawl.domain.plans import RunbookJobs
from pawl.domain.states import EntryState
from pawl.evidence.pods import condition_of, has_condition, statuses_of
from pawl.ledger.journal import JournalEntry
from pawl.transaction.context import ClusterContext
from pawl.transaction.writer import BACKWARD, FENCE, FORWARD

JOB_POLL_INTERVAL = 0.3
RUN_ID = "PAWL_RUN_ID"
"""The same in a forward step and its inverse, which use it to name what the one saves for the other."""
DEADLINE_MARGIN = 60
"""Seconds past a Job's own deadline to wait for it to end."""


class JobFailedError(RefusedError):
    pass


def try_jobs(ctx: ClusterContext, target: Ref, jobs: RunbookJobs) -> None:
    """Creates the forward and inverse Jobs as a server-side dry run."""
    for job in (jobs.forward, jobs.inverse):
        ctx.writer.try_create({**job, "metadata": {**job["metadata"], "name": f"{target.name[:30]}-trial"}})


def start_forward(ctx: ClusterContext, entry: JournalEntry) -> None:
    ctx.writer.create(_forward(entry), FORWARD, entry.transaction)


def fence_job(ctx: ClusterContext, entry: JournalEntry) -> bool:
    """Creates an idle Job under the forward Job's name, so that a late request fails.

    False if the real one may have run.
    """
    job = _forward(entry)
    idle = {**job, "spec": {**job["spec"], "completions": 0, "parallelism": 0}}
    found = ctx.kube.get(Ref.of(job)) or ctx.writer.create(idle, FENCE, entry.transaction)
    # Kubernetes removes a Job some time after its end, so the absence of an old one proves nothing.
    recent = entry.journaled_at is None or (datetime.now(UTC) - entry.journaled_at).total_seconds() < KEPT_FOR
    return recent and found["spec"].get("completions") == 0


def has_running_jobs(ctx: ClusterContext, entries: list[JournalEntry]) -> bool:
    """Whether a forward Job is still running. Raises JobFailedError if one has failed."""
    running = False
    for entry in (entry for entry in entries if entry.write.jobs and entry.state is EntryState.APPLIED):
        ref = Ref.of(_forward(entry))
        job = ctx.kube.get(ref)
        if job and not _has_ended(job):
            running = True
        elif failure := _failure(ctx, ref, job):
            raise JobFailedError(failure)
    return running


def await_forward_jobs(ctx: ClusterContext, entries: list[JournalEntry]) -> None:
    for entry in (entry for entry in entries if entry.write.jobs and entry.state is EntryState.APPLIED):
        ref = Ref.of(_forward(entry))
        if failure := _failure(ctx, ref, _await_end(ctx, ref)):
            raise JobFailedError(failure)


def never_started(ctx: ClusterContext, entry: JournalEntry) -> bool:
    """Whether the forward Job never ran a container. Waits for it to end, as its inverse must not run beside it."""
    job = _await_end(ctx, Ref.of(_forward(entry)))
    if job is None or not _has_ended(job) or has_condition(job, "Complete"):
        return False
    pods = _pods_of(ctx, job)
    if len(pods) < dig(job, "status", "failed", default=0):
        return _found_no_node(ctx, job)
    # A pod that was evicted or lost may have forgotten its containers. One that met its own deadline has not.
    return all(
        dig(pod, "status", "reason") == "DeadlineExceeded"
        and not any(status.get("containerID") or status.get("lastState") for status in statuses_of(pod))
        for pod in pods
    )


def run_inverse(ctx: ClusterContext, entry: JournalEntry) -> str | None:
    """Runs the inverse Job, and returns what went wrong, if anything.

    One that failed before is retried under a new name.
    """
    forward = ctx.kube.get(Ref.of(_forward(entry)))
    if forward and not _has_ended(forward):
        return f"{Ref.of(forward)} is still running"
    attempts = (_named(entry, _jobs(entry).inverse, f"-undo-{attempt}") for attempt in count(1))
    job = next(job for job in attempts if not has_condition(ctx.kube.get(Ref.of(job)) or {}, "Failed"))
    with suppress_status(409):  # An earlier process started it.
        ctx.writer.create(job, BACKWARD, entry.transaction)
    return _failure(ctx, Ref.of(job), _await_end(ctx, Ref.of(job)))


def _found_no_node(ctx: ClusterContext, job: Json) -> bool:
    """Whether the Job's pod was never scheduled. The Job's deadline deletes such a pod, and leaves only its events."""
    events = ctx.kube.list_all("Event", job["metadata"]["namespace"])
    its_pods = re.compile(rf"{re.escape(name_of(job))}-\w{{5}}")
    reasons = {e.get("reason") for e in events if its_pods.fullmatch(dig(e, "involvedObject", "name", default=""))}
    return "FailedScheduling" in reasons and reasons <= {"FailedScheduling", "NotTriggerScaleUp", "TriggeredScaleUp"}


def _jobs(entry: JournalEntry) -> RunbookJobs:
    if entry.write.jobs is None:
        raise ValueError(f"{entry.id} runs no Job")
    return entry.write.jobs


def _forward(entry: JournalEntry) -> Json:
    return _named(entry, _jobs(entry).forward, "")


def _named(entry: JournalEntry, job: Json, suffix: str) -> Json:
    name = f"{entry.write.target.name[:30].rstrip('.')}-{entry.id}{suffix}"
    return {**with_run_id(job, entry.id), "metadata": {**job["metadata"], "name": name}}


def with_run_id(job: Json, run_id: str) -> Json:
    template = job["spec"]["template"]
    first, *others = template["spec"]["containers"]
    first = {**first, "env": [{"name": RUN_ID, "value": run_id}, *(first.get("env") or [])]}
    spec = {**job["spec"], "template": {**template, "spec": {**template["spec"], "containers": [first, *others]}}}
    return {**job, "spec": spec}


def _await_end(ctx: ClusterContext, ref: Ref) -> Json | None:
    started_at = time.monotonic()
    while (job := ctx.kube.get(ref)) and not _has_ended(job):
        if time.monotonic() - started_at > job["spec"]["activeDeadlineSeconds"] + DEADLINE_MARGIN:
            break
        ctx.say("runbook", f"waiting for {ref}", routine=True)
        time.sleep(JOB_POLL_INTERVAL)
    return job


def _failure(ctx: ClusterContext, ref: Ref, job: Json | None) -> str | None:
    if job is None:
        return f"{ref} was deleted before its end was seen"
    if has_condition(job, "Complete"):
        return None
    ends = [dig(s, "state", "terminated", default={}) for pod in _pods_of(ctx, job) for s in statuses_of(pod)]
    codes = [f"exit code {end['exitCode']}" for end in ends if end.get("containerID") and end.get("exitCode")]
    why = next(iter(codes), condition_of(job, "Failed").get("reason", "it did not end"))
    return f"{ref} failed ({why}): see `kubectl -n {ref.namespace} logs {ref}`, and its events"


def _pods_of(ctx: ClusterContext, job: Json) -> list[Json]:
    pods = ctx.kube.list_all("Pod", job["metadata"]["namespace"])
    return [pod for pod in pods if dig(controller_of(pod), "name") == name_of(job)]


def _has_ended(job: Json) -> bool:
    return has_condition(job, "Complete") or has_condition(job, "Failed")
