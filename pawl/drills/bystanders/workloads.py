"""Bystanders that are workloads of their own, in the application's namespace. Their containers only sleep."""

import json
from pathlib import Path
from string import Template

import yaml

from pawl.domain.objects import Json
from pawl.drills.bystanders.bystander import LABEL, Bystander
from pawl.drills.lab import wait_until
from pawl.drills.lab.waiting import is_settled

MANIFESTS = Path(__file__).parent / "manifests"
MOST_REPLICAS = 3
# They must be admitted under any Pod Security level, and under a quota.
POD = {
    "automountServiceAccountToken": False,
    "enableServiceLinks": False,
    "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
}
CONTAINER = {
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
            pod.update(POD)
            for container in [*pod.get("initContainers", []), *pod["containers"]]:
                container.update(CONTAINER, image=image)
    return manifests


class Workload(Bystander):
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


class Autoscaler(Workload):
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


class CronJob(Workload):
    def step(self) -> None:
        """Nothing to do: Kubernetes starts the Jobs."""


class Deploys(Workload):
    """Another team releases often. Each release has an init container, so its pod is pending for some seconds."""

    def step(self) -> None:
        release = self.random.randbytes(4).hex()
        if is_settled(self.lab.read(f"/apis/apps/v1/namespaces/{self.namespace}/deployments/newsletter")):
            self.lab.kubectl("set", "env", "deployment/newsletter", f"RELEASE={release}", "-n", self.namespace)
