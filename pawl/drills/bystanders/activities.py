"""The interface of a bystander, and those that run workloads of their own or alter the load generator's traffic."""

import json
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from random import Random
from string import Template
from urllib.parse import urlencode

import yaml

from pawl.domain.objects import Json
from pawl.drills.lab import Lab, LabError, wait_until
from pawl.drills.lab.waiting import is_settled

LABEL = "pawl/bystander"
"""The label on every object and pod that a bystander makes. Its value is the bystander's name."""


@dataclass(frozen=True)
class Bystander(ABC):
    """One kind of harmless activity. The supervisor starts it, and then calls `step` after each `pause`."""

    name: str
    lab: Lab
    namespace: str
    random: Random
    stopping: threading.Event

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def pause(self) -> float:
        """The seconds until the next step."""

    @abstractmethod
    def step(self) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """Take back all that `start` and `step` did, however far they got."""


MANIFESTS = Path(__file__).parent / "manifests"
MOST_REPLICAS = 3
# They must be admitted under any Pod Security level, and under a quota.
POD_DEFAULTS = {
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
}
CONTAINER_DEFAULTS = {
    "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    "resources": {"requests": {"cpu": "1m", "memory": "4Mi"}, "limits": {"cpu": "200m", "memory": "32Mi"}},
}


def render(text: str, name: str, image: str) -> list[Json]:
    """The manifests in `text`, labelled as the bystander `name`'s, with what all their pods have in common."""
    manifests = list(yaml.safe_load_all(text))
    for manifest in manifests:
        parts = [manifest]
        for key in ("jobTemplate", "template"):
            if key in parts[-1]["spec"]:
                parts.append(parts[-1]["spec"][key])
        for part in parts:
            part.setdefault("metadata", {}).setdefault("labels", {})[LABEL] = name
        pod = parts[-1]["spec"]
        if "containers" in pod:
            pod.update(POD_DEFAULTS)
            for container in [*pod.get("initContainers", []), *pod["containers"]]:
                container.update(CONTAINER_DEFAULTS, image=image)
    return manifests


class WorkloadBystander(Bystander):
    """A bystander that is a workload of its own, in the application's namespace. Its containers only sleep."""

    def start(self) -> None:
        text = Template((MANIFESTS / f"{self.name}.yaml").read_text()).substitute(seconds=self.random.randint(3, 12))
        manifests = {"apiVersion": "v1", "kind": "List", "items": render(text, self.name, self.lab.image)}
        self.lab.kubectl("apply", "-n", self.namespace, "-f", "-", stdin=json.dumps(manifests))

    def pause(self) -> float:
        return self.random.uniform(20, 50)

    def stop(self) -> None:
        kinds = "horizontalpodautoscalers,deployments,cronjobs,services"
        self.lab.kubectl("delete", kinds, "-n", self.namespace, "-l", f"{LABEL}={self.name}", "--wait=false")


class AutoscalerBystander(WorkloadBystander):
    """A real autoscaler scales a Deployment. The lab has no metrics API, so moving its bounds stands in for load."""

    def step(self) -> None:
        path = f"/apis/apps/v1/namespaces/{self.namespace}/deployments/thumbnailer"
        now = self.lab.read(path)["spec"]["replicas"]
        wanted = self.random.choice([count for count in range(1, MOST_REPLICAS + 1) if count != now])
        bounds = {"minReplicas": wanted, "maxReplicas": MOST_REPLICAS if wanted > now else wanted}
        self.lab.patch("horizontalpodautoscaler", "thumbnailer", self.namespace, {"spec": bounds})
        wait_until(
            lambda: self.stopping.is_set() or self.lab.read(path)["spec"]["replicas"] == wanted,
            "the autoscaler to scale",
            interval=2,
        )


class CronJobBystander(WorkloadBystander):
    def step(self) -> None:
        """Nothing to do: Kubernetes starts the Jobs."""


class DeploysBystander(WorkloadBystander):
    """Another team releases often. Each release has an init container, so its pod is pending for some seconds."""

    def step(self) -> None:
        release = self.random.randbytes(4).hex()
        if is_settled(self.lab.read(f"/apis/apps/v1/namespaces/{self.namespace}/deployments/newsletter")):
            self.lab.kubectl("set", "env", "deployment/newsletter", f"RELEASE={release}", "-n", self.namespace)


PORT_ANNOTATION = "pawl/traffic-port"
"""A load generator's pod has this annotation, and serves `POST /traffic?share=&errors=&seed=` on that port."""


@dataclass(frozen=True)
class TrafficBystander(Bystander):
    """Thins the traffic, or fails some of it at random.

    This is set in the load generator's memory, so no object records it.
    """

    share: float
    """The share of the usual requests that is sent."""
    errors: float
    """The share of those that fails before it reaches the application."""
    seed: int

    def start(self) -> None:
        if not self._set(self.share, self.errors):
            raise LabError(
                f"{self.name} needs a ready load generator with the annotation {PORT_ANNOTATION} in {self.namespace}"
            )

    def pause(self) -> float:
        return 10

    def step(self) -> None:
        self._set(self.share, self.errors)  # A restarted load generator has lost the setting.

    def stop(self) -> None:
        self._set(share=1, errors=0)

    def _set(self, share: float, errors: float) -> int:
        """Sends the setting to the load generators, and returns how many got it."""
        pods = f"/api/v1/namespaces/{self.namespace}/pods"
        query = urlencode({"share": share, "errors": errors, "seed": self.seed})
        told = 0
        for pod in self.lab.read(f"{pods}?resourceVersion=0")["items"]:
            metadata, conditions = pod["metadata"], pod["status"].get("conditions", [])
            ready = any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)
            if (
                ready
                and "deletionTimestamp" not in metadata
                and (port := metadata.get("annotations", {}).get(PORT_ANNOTATION))
            ):
                answer = self.lab.request(f"{pods}/{metadata['name']}:{port}/proxy/traffic?{query}", "POST")
                if not answer.ok:
                    raise LabError(f"the load generator {metadata['name']} answered {answer.status_code} to /traffic")
                told += 1
        return told
