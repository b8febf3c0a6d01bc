"""Whether each workload has the pods that it had while it was healthy."""

from collections.abc import Mapping

from pawl.domain.objects import Json
from pawl.drills.lab.waiting import is_settled

Workloads = Mapping[str, Json]
Wanted = Mapping[str, int]


def replicas_of(workloads: Workloads) -> dict[str, int]:
    return {name: workload["spec"]["replicas"] for name, workload in workloads.items()}


def removals(workloads: Workloads, wanted: Wanted) -> list[str]:
    """The workloads that were deleted or scaled down. Unlike an unready pod, these do not recover with waiting."""
    asked = replicas_of(workloads)
    return [
        f"{name} asks for {asked[name]} of {count} pods" if name in asked else f"{name} is gone"
        for name, count in wanted.items()
        if asked.get(name, -1) < count
    ]


def shortfalls(workloads: Workloads, wanted: Wanted) -> list[str]:
    """Each way in which the workloads are below full capacity, as a sentence."""
    unsettled = [name for name, workload in workloads.items() if not is_settled(workload)]
    return [*removals(workloads, wanted), *(f"{name} has pods that are not ready or not current" for name in unsettled)]


def missing_share(workloads: Workloads, wanted: Wanted) -> float:
    ready = {name: workload["status"].get("readyReplicas", 0) for name, workload in workloads.items()}
    return sum(max(0, count - ready.get(name, 0)) for name, count in wanted.items()) / sum(wanted.values())
