"""Whether a pod is serving or at work, and if not, why: crash loops, waiting reasons, slow starts and failed runs."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pawl.domain.objects import Json, containers_of, dig, epoch_seconds, name_of
from pawl.domain.signals import OUTLAST

IMAGE_REASONS = frozenset({"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"})
STARTING_REASONS = frozenset({"ContainerCreating", "PodInitializing"})
START_GRACE = 60
"""The fewest seconds that a pod is given to become ready, on top of what its probes allow."""
CRASH_MEMORY = 30
"""The fewest seconds that a container has to run, after a crash, to have stopped crashing."""
FIRST_BACK_OFF, LONGEST_BACK_OFF, BACK_OFF_RESET = 10, 300, 600
"""The kubelet's back-off, in seconds. It is reset for a container that has run for `BACK_OFF_RESET`."""
LONGEST_MOUNT_BACK_OFF = 122
"""The kubelet doubles its wait after each failure to mount a volume, up to this many seconds."""


@dataclass(frozen=True)
class PodProblem:
    """Why a pod is not serving, once it has had its time to start."""

    pod: str
    reason: str
    message: str = ""
    container: str = ""

    def __str__(self) -> str:
        where = f"pod/{self.pod}" + (f", container {self.container}" if self.container else "")
        return f"{where}: {self.reason}" + (f": {' '.join(self.message.split())[:240]}" if self.message else "")


def is_leaving(pod: Json) -> bool:
    """Whether the pod is terminating or has finished."""
    return "deletionTimestamp" in pod["metadata"] or dig(pod, "status", "phase") in ("Succeeded", "Failed")


def has_succeeded(pod: Json) -> bool:
    return bool(dig(pod, "status", "phase") == "Succeeded")


def runs_to_completion(pod: Json) -> bool:
    """Whether the pod is meant to finish, as a Job's is. It need never be ready."""
    return pod["spec"].get("restartPolicy") in ("Never", "OnFailure")


def created_at(obj: Json) -> float:
    return epoch_seconds(obj["metadata"]["creationTimestamp"])


def is_ready(pod: Json) -> bool:
    return has_condition(pod, "Ready")


def is_serving(pod: Json, now: float, wary_since: float = math.inf) -> bool:
    """Whether the pod is ready, not terminating and not in a crash loop.

    A container looks ready between its crashes. Two crashes make a loop, or one after the time `wary_since`.
    """
    for status in statuses_of(pod):
        if _keeps_crashing(status, now, wary_since):
            return False
    return is_ready(pod) and not is_leaving(pod)


def problem_of(
    pod: Json, now: float, time_to_start: float = 0, wary_since: float = math.inf, injected: Collection[str] = ()
) -> PodProblem | None:
    """What is wrong with a pod. None if it is serving, at work, leaving, or still within its time to start.

    The probes of `injected` containers earn it no time: they are the same for every pod, and say nothing of this one.
    """
    if is_leaving(pod) or is_serving(pod, now, wary_since):
        return None
    for status in statuses_of(pod):
        waiting = dig(status, "state", "waiting", default={})
        if _keeps_crashing(status, now, wary_since) or waiting.get("reason") == "CrashLoopBackOff":
            return PodProblem(name_of(pod), "CrashLoopBackOff", f"last {_ending_of(status)}", status["name"])
        if waiting.get("reason") and waiting["reason"] not in STARTING_REASONS:
            return PodProblem(name_of(pod), waiting["reason"], waiting.get("message", ""), status["name"])
    age, scheduled = now - created_at(pod), condition_of(pod, "PodScheduled")
    if scheduled.get("reason") == "Unschedulable" and age > START_GRACE / 4:
        return PodProblem(name_of(pod), "Unschedulable", scheduled.get("message", ""))
    is_late = age > time_to_start and now > _ready_by(pod, injected)
    if not runs_to_completion(pod):
        unready = PodProblem(name_of(pod), "NotReady", condition_of(pod, "Ready").get("message", ""))
        return unready if is_late or _was_ready(pod) else None
    # A sidecar keeps the pod running after a container has failed for good.
    if pod["spec"]["restartPolicy"] == "Never" and (failed := _failed_container(pod)):
        return failed
    # An init container may be part of the work, and a gate is a queue's way to make a pod wait.
    waits = is_initialising(pod) or pod["spec"].get("schedulingGates")
    if is_late and dig(pod, "status", "phase") == "Pending" and not waits:
        return PodProblem(name_of(pod), "Pending", "its containers have not started")
    return None


def failure_of(pod: Json) -> PodProblem | None:
    """Why a pod ended in the phase Failed. Whether that still matters is for its owner to say."""
    status = pod.get("status", {})
    if status.get("phase") != "Failed":
        return None
    whole = PodProblem(name_of(pod), status.get("reason", "Failed"), status.get("message", ""))
    return whole if status.get("reason") else _failed_container(pod) or whole


def _failed_container(pod: Json) -> PodProblem | None:
    """The first container that ended in failure. A native sidecar is killed at the end of every run."""
    for status in statuses_of(pod):
        if dig(status, "state", "terminated", "exitCode") and status["name"] not in _native_sidecars(pod):
            return PodProblem(name_of(pod), "Failed", _ending_of(status), status["name"])
    return None


def _ending_of(status: Json) -> str:
    last = _last_run(status)
    return f"ended as {last.get('reason', 'unknown')} with exit code {last.get('exitCode')}"


def _native_sidecars(pod: Json) -> set[str]:
    return {each["name"] for each in pod["spec"].get("initContainers", []) if each.get("restartPolicy") == "Always"}


def statuses_of(pod: Json) -> list[Json]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def has_condition(obj: Json, name: str) -> bool:
    return condition_of(obj, name).get("status") == "True"


def condition_of(pod: Json, name: str) -> Json:
    for condition in dig(pod, "status", "conditions", default=()):
        if condition["type"] == name:
            found: Json = condition
            return found
    return {}


def containers_with_statuses(pod: Json) -> list[tuple[Json, Json]]:
    """Each container that the pod really has, injected ones included, with its status, which may still be empty."""
    statuses = {status["name"]: status for status in statuses_of(pod)}
    return [(container, statuses.get(container["name"], {})) for container in containers_of(pod["spec"])]


def is_initialising(pod: Json) -> bool:
    """Whether an init container, other than a sidecar, is running and has not failed."""
    working = {
        status["name"]
        for status in dig(pod, "status", "initContainerStatuses", default=[])
        if "running" in status.get("state", {}) and not status.get("restartCount")
    }
    return bool(working - _native_sidecars(pod)) and condition_of(pod, "Initialized").get("status") == "False"


def time_taken_to_start(pod: Json) -> float | None:
    """Seconds that a ready pod took to become ready, from its creation or its last restart."""
    ready_at = condition_of(pod, "Ready").get("lastTransitionTime")
    if not (ready_at and is_ready(pod)):
        return None
    restarts = [
        dig(status, "state", "running", "startedAt") for status in statuses_of(pod) if status.get("restartCount")
    ]
    began = max(map(epoch_seconds, filter(None, [pod["metadata"]["creationTimestamp"], *restarts])))
    return max(0, epoch_seconds(ready_at) - began)


def least_time_to_start(pod_spec: Json) -> float:
    """The fewest seconds that a pod which does not exist yet is given to become ready."""
    return max(map(_time_allowed, containers_of(pod_spec)))


def _time_allowed(container: Json) -> float:
    """The seconds that a container has to become ready, counting what its own probes allow."""
    probe = container.get("startupProbe", {})
    tries = probe.get("periodSeconds", 0) * probe.get("failureThreshold", 0)
    delay = dig(container, "readinessProbe", "initialDelaySeconds", default=0)
    return float(START_GRACE + probe.get("initialDelaySeconds", 0) + tries + delay)


def _ready_by(pod: Json, injected: Collection[str]) -> float:
    """When the pod should be ready. Each container's time runs from its own start, and ends once it is ready.

    So a sidecar's generous probe covers for no other container, nor for a volume that cannot be mounted.
    """
    stages = [condition_of(pod, name) for name in ("PodReadyToStartContainers", "Initialized")]
    is_held_up = any(stage.get("status") == "False" for stage in stages)
    deadlines = [created_at(pod) + START_GRACE]
    if (containers := condition_of(pod, "ContainersReady")).get("status") == "True":  # Only readiness gates are left.
        deadlines += [epoch_seconds(at) + START_GRACE for at in [containers.get("lastTransitionTime")] if at]
    for container, status in containers_with_statuses(pod):
        state = status.get("state", {})
        if not status.get("ready") and ("running" in state or not is_held_up):
            # A restart earns no more time.
            started = None if status.get("restartCount") else dig(state, "running", "startedAt")
            allowed = START_GRACE if container["name"] in injected else _time_allowed(container)
            deadlines.append((epoch_seconds(started) if started else created_at(pod)) + allowed)
    return max(deadlines)


@dataclass(frozen=True)
class Crash:
    """The latest run of a container that is not staying up."""

    life: float
    back_off: float
    """The longest that the kubelet waits before its next run."""


def crashes_of(pod: Json, now: float) -> list[Crash]:
    found = []
    for status in [] if is_leaving(pod) else statuses_of(pod):
        if _is_in_a_crash_loop(status, now, math.inf):
            back_off = min(LONGEST_BACK_OFF, FIRST_BACK_OFF * 2 ** min(status.get("restartCount", 0), 10))
            found.append(Crash(_duration_of(_last_run(status)), back_off))
    return found


def time_since_last_try(pods: Sequence[Json], now: float, wary_since: float) -> float:
    """Seconds since the failing pods' last failed run or mount can have begun, or else their probe period.

    Their status says nothing of what has happened within that time.
    """
    runs, probes = [], []
    for pod in (pod for pod in pods if not is_leaving(pod) and not is_serving(pod, now, wary_since)):
        if _waits_for_its_volumes(pod):
            runs.append(min(now - created_at(pod), LONGEST_MOUNT_BACK_OFF))
        for container, status in containers_with_statuses(pod):
            started, last = dig(status, "state", "running", "startedAt"), _last_run(status)
            is_young = started and now - epoch_seconds(started) < _time_allowed(container)
            is_starting_again = is_young and last.get("finishedAt") and not status.get("ready")
            if is_starting_again or _is_in_a_crash_loop(status, now, wary_since):
                runs.append(now - epoch_seconds(last["finishedAt"]) + _duration_of(last))
            if not status.get("ready"):
                probes.append(container.get("readinessProbe", {}))
    periods = [probe.get("periodSeconds", 0) * probe.get("successThreshold", 1) for probe in probes]
    return float(min(runs, default=max(periods, default=0)))


def _waits_for_its_volumes(pod: Json) -> bool:
    """Whether the kubelet has yet to get as far as the first container."""
    reasons = {dig(status, "state", "waiting", "reason") for status in statuses_of(pod)}
    return bool(reasons) and reasons <= STARTING_REASONS


def is_recovering(pod: Json, now: float) -> bool:
    """Whether the pod is ready, and each container that kept crashing has now run well past its last run's length."""

    def has_outlived(status: Json) -> bool:
        started = dig(status, "state", "running", "startedAt")
        return bool(started) and now - epoch_seconds(started) > 1.5 * (_duration_of(_last_run(status)) + 1)

    crashing = [status for status in statuses_of(pod) if _keeps_crashing(status, now, math.inf)]
    return is_ready(pod) and bool(crashing) and all(map(has_outlived, crashing))


def _is_in_a_crash_loop(status: Json, now: float, wary_since: float) -> bool:
    """Also true early in a back-off, while the container's status still shows its exit."""
    has_failed_again = dig(status, "state", "terminated", "exitCode") and status.get("restartCount")
    backing_off = has_failed_again or dig(status, "state", "waiting", "reason") == "CrashLoopBackOff"
    return bool(_last_run(status).get("finishedAt") and (backing_off or _keeps_crashing(status, now, wary_since)))


def _keeps_crashing(status: Json, now: float, wary_since: float) -> bool:
    if not status.get("lastState") and "terminated" not in status.get("state", {}):
        return False  # As for nearly every container of a large namespace.
    ended, last = dig(status, "state", "terminated", default={}), _last_run(status)
    if ended.get("exitCode") == 0 or not last.get("finishedAt"):
        return False
    life, restarted = _duration_of(last), dig(status, "state", "running", "startedAt")
    memory = max(CRASH_MEMORY, OUTLAST * life if life < BACK_OFF_RESET else 0)
    # Time spent in back-off does not count as running.
    since = epoch_seconds(restarted if restarted and memory > CRASH_MEMORY else last["finishedAt"])
    crashes = status.get("restartCount", 0) + (1 if ended else 0)
    loops = crashes >= 2 or epoch_seconds(last["finishedAt"]) > wary_since
    return bool(loops and now - since < memory)


def _last_run(status: Json) -> Json:
    run: Json = dig(status, "state", "terminated") or dig(status, "lastState", "terminated", default={})
    return run


def _duration_of(run: Json) -> float:
    """Seconds that a container ran. One that could not be started has no start time, or one in 1970."""
    started = epoch_seconds(run["startedAt"]) if run.get("startedAt") else 0
    return max(0, epoch_seconds(run["finishedAt"]) - started) if started > 0 else 0


def _was_ready(pod: Json) -> bool:
    """Whether the pod turned unready after its containers had started, and so is not merely starting."""
    turned = condition_of(pod, "Ready").get("lastTransitionTime")
    starts = [dig(status, "state", "running", "startedAt") for status in dig(pod, "status", "containerStatuses") or []]
    return bool(turned and starts and all(starts) and epoch_seconds(turned) > max(map(epoch_seconds, starts)) + 1)
