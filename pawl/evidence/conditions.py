"""`Health`, and what an object of any kind says of its own by Kubernetes's conventions.

The states are Argo CD's. The conventions are those of kstatus: an observed generation, `Stalled` and `Reconciling`,
and otherwise a summary such as `Ready`. A custom resource may put anything in its status, so no shape is assumed.
"""

import re
from dataclasses import dataclass
from enum import StrEnum

from pawl.domain.objects import Json, dig, epoch_seconds
from pawl.evidence.reference_fields import Reference, values_at


class Status(StrEnum):
    HEALTHY = "healthy"
    PROGRESSING = "progressing"
    SUSPENDED = "suspended"
    DEGRADED = "degraded"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Health:
    status: Status
    reason: str = ""
    """What follows the object's name in a sentence, with Kubernetes's own words where it has any."""
    loss: float = 1
    """If it is degraded, how much of its work it fails to do, from 0 to 1."""
    broken: tuple[Reference, ...] = ()
    """The references that make it degraded."""

    @property
    def is_degraded(self) -> bool:
        return self.status is Status.DEGRADED


HEALTHY = Health(Status.HEALTHY)
STUCK = 0.25
"""The least loss that is reported for a degraded object, even if it still does most of its work."""
PROVISIONING_DEADLINE = 1800
"""Seconds for which a resource may say that it is on its way. A cloud's database or disk can take many minutes."""
RUN_MEMORY = 86_400
"""Seconds for which a failed run counts if nothing will run again. Its record stays until someone deletes it."""

GOOD_WHEN_TRUE = ("Ready", "Available", "Healthy", "Succeeded", "Synced", "Accepted", "Programmed", "ResolvedRefs")
BAD_WHEN_TRUE = ("Stalled", "Degraded", "Failed", "Error", "InvalidSpec", "ReplicaFailure", "NotReady", "Unhealthy")
_CONDITIONS = ("status.conditions[]", "status.parents|listeners|ancestors[].conditions[]")
_PHASES = ("status.phase|state", "status.health.status")
_FINISH_TIMES = "status.finishedAt|completionTime|completionTimestamp|completedAt|stoppedAt"
_NOT_DENIED = r"^(?!no(error|fail))"
_FAILING = re.compile(
    rf"{_NOT_DENIED}.*(fail|err(or)?\b|error|invalid|degraded|exceeded|abort|denied|notfound|missing|backoff)", re.I
)
_A_FAILURE = re.compile(rf"{_NOT_DENIED}.*(fail(ed|ing|ure)|error|degraded)", re.IGNORECASE)
_A_BAD_STATE = re.compile(r"unhealthy|red", re.IGNORECASE)
_NAMES_A_STATE = re.compile(r"(?!last|prev|desired|target).*(phase|state|status|health)", re.IGNORECASE)
_ON_ITS_WAY = re.compile(
    r"progress|pending|wait|(creat|provision|initiali[sz]|reconcil|updat|upgrad|install|start|deploy|issu|scal)ing"
    r"|running|^new$",
    re.IGNORECASE,
)
_PUT_TO_REST = re.compile(r"suspend|pause|hibernat|stopped", re.IGNORECASE)
_AT_REST = re.compile(rf"{_PUT_TO_REST.pattern}|disabled|scaled(down|tozero)|cancel", re.IGNORECASE)


def reported_health(obj: Json, now: float) -> Health:
    """The health that the object's controller reports. One that reports nothing is taken at its word."""
    conditions, phase = conditions_of(obj), _phase_of(obj)
    if dig(obj, "spec", "suspend") is True or dig(obj, "spec", "paused") is True or _AT_REST.search(phase):
        return Health(Status.SUSPENDED)
    if _is_stale(obj, conditions) and now - _written_at(obj) < PROVISIONING_DEADLINE:
        return Health(Status.PROGRESSING, "has a change that its controller has yet to see")
    for condition in conditions:
        stuck = (condition["type"], condition["status"]) == ("Progressing", "False") and _sounds(_FAILING, condition)
        if stuck or (condition["type"] in BAD_WHEN_TRUE and condition["status"] == "True"):
            return _failed(obj, condition, now)
    bad_states = (each for each in (phase, *_states_of(obj)) if _A_FAILURE.search(each) or _A_BAD_STATE.fullmatch(each))
    if state := phase if _FAILING.search(phase) else next(bad_states, ""):
        message = str(dig(obj, "status", "message", default=""))
        said = _joined(f"is in the {'phase' if state == phase else 'state'} {state}", message)
        is_old = 0 < finished_at(obj) <= now - RUN_MEMORY
        return (
            Health(Status.SUSPENDED, f"ended over a day ago, and {said}") if is_old else Health(Status.DEGRADED, said)
        )
    is_on_its_way = bool(_ON_ITS_WAY.search(phase)) and phase.lower() != "running"
    is_busy = is_on_its_way or any(map(_says_it_is_busy, conditions))
    unmet = [_unmet(obj, c, is_busy, now) for c in _summaries(conditions) if c["status"] != "True"]
    if unmet:
        return next((health for health in unmet if health.is_degraded), unmet[0])
    if not finished_at(obj) and (part := next((c for c in conditions if _is_a_failing_part(c, conditions)), None)):
        return Health(Status.DEGRADED, spelt(part), STUCK)
    if is_on_its_way and not reports_its_health(obj):
        # A phase has no time, and some wait for a person or a queue.
        is_new = now - _written_at(obj) < PROVISIONING_DEADLINE
        return Health(Status.PROGRESSING if is_new else Status.UNKNOWN, _joined(f"is in the phase {phase}"))
    return HEALTHY


def conditions_of(obj: Json) -> list[Json]:
    """The object's conditions, and those that it keeps for each parent or listener, as the Gateway API's kinds do.

    They may be a map by type. One without a status holds for as long as it is listed.
    """
    listed = [each for at in _CONDITIONS for _, each in values_at(obj, at) if isinstance(each, dict)]
    mapped = [{"type": at[-1], **each} for at, each in values_at(obj, "status.conditions.*") if isinstance(each, dict)]
    return [
        {**each, "type": str(each.get("type")), "status": str(each.get("status", True)).capitalize()}
        for each in (*listed, *mapped)
    ]


def finished_at(obj: Json) -> float:
    """When a resource that stands for one run, such as a workflow or a backup, ended. 0 for any other."""
    return max((_seconds(at) for _, at in values_at(obj, _FINISH_TIMES)), default=0)


def reports_its_health(obj: Json) -> bool:
    return bool(_summaries(conditions_of(obj)))


def reports_nothing(obj: Json) -> bool:
    return not (conditions_of(obj) or _phase_of(obj) or _states_of(obj))


def spelt(condition: Json) -> str:
    """A condition as a person would quote it."""
    words = (str(condition.get(key) or "") for key in ("reason", "message"))
    return _joined(f"reports {condition['type']}={condition['status']}", *words)


def since(obj: Json, condition: Json) -> float:
    """When the condition last changed. A CRD's default condition is dated 1970."""
    return max(_seconds(condition.get("lastTransitionTime")), _seconds(obj["metadata"].get("creationTimestamp")))


def _phase_of(obj: Json) -> str:
    """The one word in which many controllers sum a resource up."""
    words = (word for at in _PHASES for _, word in values_at(obj, at))
    return next((word for word in words if isinstance(word, str)), "")


def _states_of(obj: Json) -> list[str]:
    """The words for the object's present state under any name, such as `health` or `clusterStatus`."""
    named = (word for at, word in values_at(obj, "status.*") if _NAMES_A_STATE.fullmatch(at[-1]))
    return [word for word in named if isinstance(word, str) and word.isalpha()]


def _is_put_to_rest(obj: Json) -> bool:
    words = [*_states_of(obj), *(each["type"] for each in conditions_of(obj) if each["status"] == "True")]
    return dig(obj, "spec", "replicas") == 0 or any(map(_PUT_TO_REST.search, words))


def _is_a_failing_part(condition: Json, conditions: list[Json]) -> bool:
    """Whether a condition that is no summary tells of a failure, and the object has not turned ready since."""
    if _A_FAILURE.search(condition["type"]) or condition["type"] in BAD_WHEN_TRUE:
        fails = condition["status"] == "True"
    else:
        fails = condition["status"] == "False" and _sounds(_A_FAILURE, condition)
    if not fails or condition.get("severity") == "Info":
        return False
    at = _seconds(condition.get("lastTransitionTime"))
    return not any(0 < at <= _seconds(each.get("lastTransitionTime")) for each in _summaries(conditions))


def _summaries(conditions: list[Json]) -> list[Json]:
    """The conditions that sum an object up. If it has `Ready`, the two like it may only mean idle or changing."""
    has_ready = any(condition["type"] == "Ready" for condition in conditions)
    passed_over = ("Available", "Healthy") if has_ready else ()
    return [each for each in conditions if each["type"] in GOOD_WHEN_TRUE and each["type"] not in passed_over]


def _unmet(obj: Json, condition: Json, is_busy: bool, now: float) -> Health:
    if condition["status"] == "False" and _sounds(_FAILING, condition):
        return _failed(obj, condition, now)
    if _sounds(_AT_REST, condition) or _is_put_to_rest(obj):
        return Health(Status.SUSPENDED)
    if not (is_busy or condition["status"] != "False" or _sounds(_ON_ITS_WAY, condition)):
        return _failed(obj, condition, now)
    waited = now - (since(obj, condition) if condition.get("lastTransitionTime") else _written_at(obj))
    # A run may take any time, and a canary release any number of steps.
    is_unbounded = condition["type"] == "Succeeded" or dig(obj, "status", "phase") == "Progressing"
    if waited < PROVISIONING_DEADLINE or is_unbounded:
        return Health(Status.PROGRESSING, spelt(condition))
    return Health(Status.DEGRADED, f"{spelt(condition)}, and has for {waited / 60:.0f} minutes")


def _failed(obj: Json, condition: Json, now: float) -> Health:
    is_a_run = condition["type"] in ("Succeeded", "Failed")
    if is_a_run and now - since(obj, condition) >= RUN_MEMORY:
        return Health(Status.SUSPENDED, f"failed over a day ago, and {spelt(condition)}")
    return Health(Status.DEGRADED, spelt(condition))


def _says_it_is_busy(condition: Json) -> bool:
    return condition["status"] == "True" and bool(_ON_ITS_WAY.search(condition["type"]))


def _sounds(pattern: re.Pattern[str], condition: Json) -> bool:
    return bool(pattern.search(str(condition.get("reason", ""))))


def _is_stale(obj: Json, conditions: list[Json]) -> bool:
    """Whether the status is about an earlier spec. Argo Rollouts gives its generation as a string."""
    seen = [dig(obj, "status", "observedGeneration"), *(each.get("observedGeneration") for each in conditions)]
    numbers = [int(each) for each in map(str, seen) if each.isascii() and each.isdigit() and int(each)]
    return bool(numbers) and max(numbers) < obj["metadata"].get("generation", 0)


def _written_at(obj: Json) -> float:
    entries = dig(obj, "metadata", "managedFields", default=[])
    times = [entry.get("time") for entry in entries if entry.get("subresource") != "status"]
    return max(map(_seconds, [obj["metadata"].get("creationTimestamp"), *times]))


def _seconds(timestamp: object) -> float:
    """0 for a time that is missing or malformed."""
    try:
        return epoch_seconds(str(timestamp))
    except (ValueError, OverflowError):
        return 0


def _joined(*parts: str) -> str:
    return ": ".join(" ".join(part.split())[:400] for part in parts if part)
