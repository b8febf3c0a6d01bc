"""Whether a change gives up the work that fails. Its symptom then ends, and nothing has been cured."""

import math

from pawl.domain.objects import Json, dig, epoch_seconds, group_kind_of
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.pods import created_at
from pawl.evidence.reference_fields import values_at
from pawl.evidence.references import GATEWAY, ROUTES
from pawl.evidence.runs import RUN_KINDS

_ENTRANCES = {
    "Service": ("spec.ports[]",),
    "Ingress": ("spec.rules[].http.paths[]", "spec.defaultBackend"),
    GATEWAY: ("spec.listeners[]",),
    **dict.fromkeys(ROUTES, ("spec.rules[]", "spec.rules[].matches[]", "spec.parentRefs[]")),
}
"""By kind, the fields that each let some requests in."""
_RUN_DEFAULTS = {"completions": 1, "ttlSecondsAfterFinished": math.inf, "failedJobsHistoryLimit": 1}
"""The fields of a Job or CronJob where a lower value asks for less work, or removes a failed run sooner."""


def takes_fewer_requests(before: Json, after: Json) -> bool:
    """Whether a Service or a route loses a port, a path or a listener."""

    def entrances(obj: Json) -> int:
        return sum(len(list(values_at(obj, path))) for path in _ENTRANCES.get(group_kind_of(after), ()))

    return entrances(after) < entrances(before)


def does_less(before: Json, after: Json) -> bool:
    """Whether an object is put to rest, or a run passes or is forgotten more easily. `after` may be a rerun."""
    old, new = (dig(each, "spec", default={}) for each in (before, after))
    if any(dig(new, field) and not dig(old, field) for field in ("suspend", "paused")):
        return True
    if group_kind_of(after) not in RUN_KINDS:
        return False
    old, new = (each | dig(each, "jobTemplate", "spec", default={}) for each in (old, new))
    if new.get("successPolicy") not in (None, old.get("successPolicy")):
        return True
    return any(new.get(field, math.inf) < old.get(field, default) for field, default in _RUN_DEFAULTS.items()) or (
        "completions" not in new and old.get("completions", 1) > 1
    )


def has_lost_its_last_run(view: ClusterState, cronjob: Json) -> bool:
    """Whether a CronJob's latest Job is gone, with nothing to show that it passed."""
    due, passed = (dig(cronjob, "status", field) for field in ("lastScheduleTime", "lastSuccessfulTime"))
    if group_kind_of(cronjob) != "CronJob" or not due:
        return False
    traces = [epoch_seconds(passed) if passed else 0, *map(created_at, view.owned_by(cronjob, "Job"))]
    return max(traces) < epoch_seconds(due)
