"""The checker's own measures of an application's health: real requests, pods and endpoints."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.proof.checker.fields import Json
from pawl.drills.lab import Lab

Probe = Callable[[], float]


@dataclass(frozen=True)
class Sample:
    began_at: float
    ended_at: float
    success: float | None
    """The share of real requests that succeeded, if any were made."""
    pods: dict[str, dict[str, bool]] = field(default_factory=dict)
    """For each workload, whether each of its pods is ready."""
    served: frozenset[str] = frozenset()
    """Services with a ready endpoint. Looked at only where no requests are made."""
    completed: frozenset[str] = frozenset()
    """Jobs of which a pod has succeeded."""

    def count(self, workload: str, ready: bool) -> int:
        return sum(state == ready for state in self.pods.get(workload, {}).values())

    @property
    def serving(self) -> set[str]:
        return {workload for workload in self.pods if self.count(workload, ready=True)} | self.served


def take_sample(lab: Lab, namespace: str, probe: Probe | None) -> Sample:
    began_at = time.time()
    pods: dict[str, dict[str, bool]] = defaultdict(dict)
    listed = lab.read(f"/api/v1/namespaces/{namespace}/pods")["items"]
    completed = frozenset(_workload_of(pod) for pod in listed if pod["status"]["phase"] == "Succeeded")
    for pod in listed:
        if "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] != "Succeeded":
            conditions = {condition["type"]: condition["status"] for condition in pod["status"].get("conditions", [])}
            pods[_workload_of(pod)][pod["metadata"]["name"]] = conditions.get("Ready") == "True"
    success, served = (probe(), frozenset[str]()) if probe else (None, _served(lab, namespace))
    return Sample(began_at, time.time(), success, dict(pods), served, completed)


def _workload_of(pod: Json) -> str:
    metadata = pod["metadata"]
    owner = next(iter(metadata.get("ownerReferences", [])), metadata)
    return str(owner["name"]).removesuffix(f"-{metadata.get('labels', {}).get('pod-template-hash')}")


def _served(lab: Lab, namespace: str) -> frozenset[str]:
    return frozenset(
        f"service/{each['metadata']['labels'].get('kubernetes.io/service-name')}"
        for each in lab.read(f"/apis/discovery.k8s.io/v1/namespaces/{namespace}/endpointslices")["items"]
        if each.get("ports") and any(endpoint["conditions"].get("ready") for endpoint in each.get("endpoints") or [])
    )
