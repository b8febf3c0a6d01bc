"""The health of what runs to completion: Jobs, CronJobs and bare pods. The latest run is the one that counts."""

import re

from pawl.domain.objects import Json, Ref, command_of, dig, epoch_seconds, group_kind_of, labels_of, name_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.conditions import HEALTHY, RUN_MEMORY, STUCK, Health, Status, finished_at, reported_health, since
from pawl.evidence.memo import once_for_the_view
from pawl.evidence.pods import (
    START_GRACE,
    condition_of,
    created_at,
    failure_of,
    has_succeeded,
    is_serving,
    problem_of,
    runs_to_completion,
    statuses_of,
)
from pawl.evidence.references import pod_spec_in, what_a_new_pod_lacks
from pawl.evidence.workloads import live_pods_of, refusals_of

RUN_KINDS = ("CronJob", "Job")
RUNBOOK_LABEL = "pawl/runbook"
"""Marks Pawl's own Jobs. Their transaction answers for how they end."""
DEFAULT_BACKOFF_LIMIT = 6
"""A run that has failed more often than Kubernetes allows by default is failing, whatever its own limit."""
_RETRIED = ("CrashLoopBackOff", "Failed")
_SERIAL = re.compile(r"(-[a-z]*\d[a-z0-9]*)+$")


def job_health(view: ClusterState, job: Json) -> Health:
    if _has_passed(job):
        return HEALTHY
    if RUNBOOK_LABEL in labels_of(job):
        return Health(Status.SUSPENDED)
    if failed := _failure_of(job):
        why = ": ".join(filter(None, [failed.get("reason"), failed.get("message")]))
        return _ended_badly(view, job, since(job, failed), f"has failed: {why}".removesuffix(": "))
    if dig(job, "spec", "suspend"):
        return Health(Status.SUSPENDED)
    return _running(view, job, dig(job, "status", "failed", default=0))


def cronjob_health(view: ClusterState, cronjob: Json) -> Health:
    if dig(cronjob, "spec", "suspend"):
        return Health(Status.SUSPENDED)
    jobs = sorted(view.owned_by(cronjob, "Job"), key=lambda job: (created_at(job), name_of(job)), reverse=True)
    # A new run that has only begun does not make up for the last one.
    runs = [(job, job_health(view, job)) for job in jobs if not _is_made_up_for(view, job)]
    for job, health in runs:
        if health.is_degraded:
            return Health(Status.DEGRADED, f"is failing: its run {Ref.of(job)} {health.reason}", health.loss)
    if why := _why_it_has_no_run(view, cronjob, jobs):
        return Health(Status.DEGRADED, why, STUCK)
    if broken := what_a_new_pod_lacks(cronjob, view):
        return Health(Status.DEGRADED, f"cannot start its next run: {broken[0]}", STUCK, broken)
    retrying = (f"is running, and {Ref.of(job)} {health.reason}" for job, health in runs if health.reason)
    return Health(Status.PROGRESSING, reason) if (reason := next(retrying, "")) else HEALTHY


def finite_pod_health(view: ClusterState, pod: Json) -> Health:
    """The health of a bare pod that has ended, or is meant to."""
    if has_succeeded(pod):
        return HEALTHY
    if failure := failure_of(pod):
        ends = [dig(status, "state", "terminated", "finishedAt") for status in statuses_of(pod)]
        ended = max([since(pod, condition_of(pod, "Ready")), *map(epoch_seconds, filter(None, ends))])
        return _ended_badly(view, pod, ended, f"has failed: {failure}")
    return _running(view, pod, 0)


def is_a_run(obj: Json) -> bool:
    """Whether it is a Job, a CronJob, or a bare pod that is meant to finish."""
    return group_kind_of(obj) in RUN_KINDS or (group_kind_of(obj) == "Pod" and runs_to_completion(obj))


def has_failed_after(view: ClusterState, run: Json, moment: float) -> bool:
    """Whether work that began after the moment has failed. Earlier work may have met a fault that has since ended."""
    pods = [pod for pod in view.pods_of(run) if created_at(pod) + 1 > moment]
    jobs = [job for job in view.owned_by(run, "Job") if created_at(job) + 1 > moment]
    has_a_failed_pod = any(failure_of(pod) or problem_of(pod, view.taken_at) for pod in pods)
    return has_a_failed_pod or any(job_health(view, job).is_degraded for job in jobs)


def has_a_result_since(view: ClusterState, ref: Ref, moment: float) -> bool:
    """Whether the Job, or a Job of the CronJob, was created after the moment, and has passed or is failing."""
    run = view.objects.get(ref)
    jobs = [job for job in (run, *view.owned_by(run, "Job")) if job["kind"] == "Job"] if run else []
    return any(_has_passed(job) or job_health(view, job).is_degraded for job in jobs if created_at(job) > moment)


def has_a_run_under_way(view: ClusterState, cronjob: Json, since: float) -> bool:
    """Whether a Job of the CronJob was created after that moment, and has yet to end."""
    jobs = (job for job in view.owned_by(cronjob, "Job") if created_at(job) + 1 > since)
    return any(job_health(view, job).status is Status.PROGRESSING for job in jobs)


def is_between_tries(view: ClusterState, job: Json) -> bool:
    """Whether a Job is retrying, and no try has yet passed or kept running for long."""
    health = job_health(view, job)
    if health.status is not Status.PROGRESSING or not health.reason or dig(job, "status", "succeeded"):
        return False
    tries = [pod for pod in live_pods_of(view, job) if not problem_of(pod, view.taken_at)]
    return not _is_made_up_for(view, job) and all(view.taken_at - created_at(pod) < START_GRACE for pod in tries)


def last_passed_at(view: ClusterState, cronjob: Json) -> float:
    """When the CronJob's latest run that passed began or, if its Job is gone, ended. 0 if none has passed."""
    starts = [created_at(job) for job in view.owned_by(cronjob, "Job") if _has_passed(job)]
    ended = dig(cronjob, "status", "lastSuccessfulTime")
    return max(starts, default=epoch_seconds(ended) if ended else 0)


def has_ended_in_failure(view: ClusterState, ref: Ref) -> bool:
    """Whether it is a Job that has failed for good."""
    return ref.group_kind == "Job" and ref in view.objects and _failure_of(view.objects[ref]) is not None


def time_since_refusal(view: ClusterState, run: Json) -> float:
    """Seconds since a Job's controller last tried to create a pod that is refused. It backs off between tries."""
    jobs = (job for job in (run, *view.owned_by(run, "Job")) if job["kind"] == "Job" and refusals_of(view, job))
    tries = filter(None, (view.events_of(job)[-1].get("lastTimestamp") for job in jobs))
    return min((view.taken_at - epoch_seconds(at) for at in tries), default=0)


def has_passed_since(view: ClusterState, resource: Json) -> bool:
    """Whether a custom resource is one run, as a workflow is, and a later run of the same name went well."""
    ended, passed = finished_at(resource), _passed_runs(view).get((group_kind_of(resource), _stem(resource)), [])
    # Some controllers record an end only for a run that passed.
    return any(finished_at(other) > ended if ended else created_at(other) > created_at(resource) for other in passed)


@once_for_the_view
def _passed_runs(view: ClusterState) -> dict[tuple[str, str], list[Json]]:
    """The custom resources that have ended well, by kind and name without its serial number."""
    passed: dict[tuple[str, str], list[Json]] = {}
    for run in view.all(*(kind for kind in view.kinds if "." in kind)):
        if finished_at(run) and reported_health(run, view.taken_at) == HEALTHY:
            passed.setdefault((group_kind_of(run), _stem(run)), []).append(run)
    return passed


def _has_passed(run: Json) -> bool:
    if group_kind_of(run) == "Pod":
        return has_succeeded(run)
    return any(condition_of(run, name).get("status") == "True" for name in ("Complete", "SuccessCriteriaMet"))


def _failure_of(job: Json) -> Json | None:
    """`FailureTarget` comes first, while the Job's pods are still being stopped."""
    conditions = (condition_of(job, name) for name in ("Failed", "FailureTarget"))
    return next((condition for condition in conditions if condition.get("status") == "True"), None)


def _running(view: ClusterState, run: Json, failed_pods: int) -> Health:
    """A run may retry what its program fails at. A pod that cannot start never gets that far."""
    pods = live_pods_of(view, run)
    problems = [problem for pod in pods if (problem := problem_of(pod, view.taken_at))]
    stuck = [*(str(problem) for problem in problems if problem.reason not in _RETRIED), *refusals_of(view, run)]
    if stuck:
        return Health(Status.DEGRADED, f"cannot run: {stuck[0]}", STUCK)
    restarts = max((status.get("restartCount", 0) for pod in pods for status in statuses_of(pod)), default=0)
    failures = failed_pods + (restarts if problems else 0)
    if failures > DEFAULT_BACKOFF_LIMIT and not dig(run, "status", "succeeded"):
        latest = "".join(f": {problem}" for problem in problems[:1])
        return Health(Status.DEGRADED, f"has failed {failures} times, and is still retrying{latest}", STUCK)
    return Health(Status.PROGRESSING, "is retrying after a failure" if failures or problems else "")


def _ended_badly(view: ClusterState, run: Json, ended: float, reason: str) -> Health:
    if _is_made_up_for(view, run) or _has_a_successor(view, run, ended):
        return HEALTHY
    if _cronjob_of(view, run) is None and view.taken_at - ended >= RUN_MEMORY:
        return Health(Status.SUSPENDED, f"ended over a day ago, and {reason}")
    return Health(Status.DEGRADED, reason, STUCK)


def _cronjob_of(view: ClusterState, run: Json) -> Json | None:
    owner = view.owner_of(run)
    return owner if owner and group_kind_of(owner) == "CronJob" else None


def _is_made_up_for(view: ClusterState, job: Json) -> bool:
    """Whether a later run of the same CronJob has passed. That run may have been pruned since."""
    if (cronjob := _cronjob_of(view, job)) is None:
        return False
    if any(_has_passed(other) and created_at(other) > created_at(job) for other in view.owned_by(cronjob, "Job")):
        return True
    passed, failed = dig(cronjob, "status", "lastSuccessfulTime"), _failure_of(job)
    return bool(passed and failed and epoch_seconds(passed) > since(job, failed))


def _has_a_successor(view: ClusterState, run: Json, ended: float) -> bool:
    """Whether the same work was started again after the failure, and went well.

    It is the same work if the containers run the same, or if the names differ only by a serial number or a suffix.
    """

    def went_well(other: Json) -> bool:
        stays_up = group_kind_of(other) == "Pod" and other["spec"].get("restartPolicy", "Always") == "Always"
        return _has_passed(other) or (stays_up and is_serving(other, view.taken_at))

    def is_alike(other: Json) -> bool:
        return _stem(other) == _stem(run) or name_of(other).startswith(f"{name_of(run)}-") or _work(other) == _work(run)

    later = (other for other in view.all(group_kind_of(run)) if other is not run and created_at(other) >= int(ended))
    return any(went_well(other) and is_alike(other) for other in later)


def _stem(run: Json) -> str:
    return str(run["metadata"].get("generateName", "").rstrip("-") or _SERIAL.sub("", name_of(run)))


def _work(run: Json) -> list[object]:
    containers = pod_spec_in(run)[1].get("containers", [])
    return [(each.get("image"), command_of(each), each.get("env")) for each in containers] or [name_of(run)]


def _why_it_has_no_run(view: ClusterState, cronjob: Json, jobs: list[Json]) -> str:
    """Why the latest run counts as failed though no Job shows it, or ""."""
    for event in view.events_of(cronjob)[-1:]:
        if event.get("reason") == "FailedCreate":
            return f"cannot create its Job: {event.get('message', '')[:400]}"
    status = cronjob.get("status", {})
    if not status.get("lastScheduleTime") or status.get("active") or not view.was_read("Job"):
        return ""
    due = epoch_seconds(status["lastScheduleTime"])
    passed = epoch_seconds(status["lastSuccessfulTime"]) if status.get("lastSuccessfulTime") else 0
    # A Job with no time to live can be gone before the CronJob's controller has seen it pass.
    vanishes = dig(cronjob, "spec", "jobTemplate", "spec", "ttlSecondsAfterFinished") == 0
    if passed >= due or vanishes or view.taken_at - due >= RUN_MEMORY or any(created_at(job) >= due for job in jobs):
        return ""
    return f"did not complete its run of {status['lastScheduleTime']}, whose Job has been deleted"
