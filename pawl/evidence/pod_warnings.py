"""The warnings that Kubernetes gives about any owner's pods, with no grace period for a pod that is starting."""

import re
from dataclasses import dataclass

from pawl.domain.objects import Json, Ref, dig, epoch_seconds, name_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.memo import once_per_view
from pawl.evidence.pods import condition_of, failure_of, is_leaving, is_serving, statuses_of
from pawl.evidence.workloads import failed_pods_of, pods_blocking_rollout, refusals_of

LATELY = 120
MOST_FAILED_PODS = 3
WARNINGS = ("Failed", "FailedAttachVolume", "FailedCreatePodSandBox", "FailedMount", "Killing", "Unhealthy")
CRASH, REFUSED, UNSCHEDULABLE = "Crash", "Refused", "Unschedulable"


@dataclass(frozen=True)
class PodWarning:
    """A crash, a waiting reason, a scheduling failure, a warning event, or a pod that could not be created."""

    subject: str
    reason: str
    message: str
    container: str = ""

    def __str__(self) -> str:
        where = self.subject + (f", container {self.container}" if self.container else "")
        return f"{where}: {self.reason}: {' '.join(self.message.split())[:300]}"


@once_per_view
def pod_warnings_of(view: ClusterState, owner: Json) -> list[PodWarning]:
    """The warnings about an owner's pods. A starting pod has some too, so check each against the spec."""
    found = [PodWarning(name_of(owner), REFUSED, message) for message in refusals_of(view, owner)]
    for pod in failed_pods_of(view, owner)[:MOST_FAILED_PODS]:
        if failure := failure_of(pod):
            reason = CRASH if failure.container else failure.reason
            found += [PodWarning(f"pod/{failure.pod}", reason, failure.message, failure.container)]
            found += _warning_events(view, pod)
    for pod in (pod for pod in pods_blocking_rollout(view, owner) if not is_leaving(pod)):
        crashes = _crashes(pod, view.taken_at)
        found += crashes
        if crashes or not is_serving(pod, view.taken_at):
            found += _waiting_reasons(pod) + _warning_events(view, pod)
    return found


_NO_KEY_FOR_A_VARIABLE = re.compile(r"couldn't find key (\S+) in (ConfigMap|Secret) [^/]+/(\S+)")
_NO_KEY_FOR_A_VOLUME = re.compile(r'volume "([^"]+)" ?: .*references non-existent (config|secret) key: ([\w.-]+)')


def missing_key_in(view: ClusterState, warning: PodWarning) -> tuple[Ref, str] | None:
    """The Secret or ConfigMap, and the key, that the kubelet did not find. It stops at the first, so more may lack."""
    if found := _NO_KEY_FOR_A_VARIABLE.search(warning.message):
        return Ref.to(found[2], view.namespace, found[3]), found[1]
    if not (found := _NO_KEY_FOR_A_VOLUME.search(warning.message)):
        return None
    kind, field = ("Secret", "secret") if found[2] == "secret" else ("ConfigMap", "configMap")
    volumes = dig(view.find("Pod", warning.subject.removeprefix("pod/")), "spec", "volumes", default=[])
    volume: Json = next((each for each in volumes if each["name"] == found[1]), {})
    names = {
        dig(source, field, "secretName") or dig(source, field, "name")
        for source in (volume, *dig(volume, "projected", "sources", default=[]))
        if any(item["key"] == found[3] for item in dig(source, field, "items", default=[]))
    }
    return (Ref.to(kind, view.namespace, names.pop()), found[3]) if len(names) == 1 else None


def _crashes(pod: Json, now: float) -> list[PodWarning]:
    found = []
    for status in statuses_of(pod):
        ended = dig(status, "state", "terminated") or dig(status, "lastState", "terminated")
        finished = dig(status, "state", "terminated", "exitCode") == 0 and not status.get("restartCount")
        done = finished or (status.get("ready") and "terminated" in status["state"])
        lately = (at := dig(ended, "finishedAt")) and now - epoch_seconds(at) < LATELY
        if ended and not done and (lately or not status.get("ready")):
            message = (
                f"ended as {ended.get('reason')} with exit code {ended.get('exitCode')} {ended.get('message', '')}"
            )
            found.append(PodWarning(f"pod/{name_of(pod)}", CRASH, message.strip(), status["name"]))
    return found


def _waiting_reasons(pod: Json) -> list[PodWarning]:
    """Why the pod's containers are waiting, or why it cannot be scheduled."""
    subject, scheduled = f"pod/{name_of(pod)}", condition_of(pod, "PodScheduled")
    waiting = [(status["name"], dig(status, "state", "waiting", default={})) for status in statuses_of(pod)]
    found = [PodWarning(subject, why["reason"], why["message"], name) for name, why in waiting if why.get("message")]
    if scheduled.get("reason") == UNSCHEDULABLE:
        found.append(PodWarning(subject, UNSCHEDULABLE, scheduled.get("message", "")))
    return found


def _warning_events(view: ClusterState, pod: Json) -> list[PodWarning]:
    """The pod's warning events, newest first."""
    found = []
    for event in reversed(view.events_of(pod)):
        if event.get("reason") in WARNINGS:
            named = re.search(r"\{(.+)\}", event["involvedObject"].get("fieldPath", ""))
            found.append(
                PodWarning(f"pod/{name_of(pod)}", event["reason"], event.get("message", ""), named[1] if named else "")
            )
    return found
