"""A fixture: one copy of an application, in a namespace of its own, with the names that the seed gave it."""

import json
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from string import Template

from pawl.domain.errors import PawlError
from pawl.domain.objects import Json
from pawl.drills.application import Application
from pawl.drills.bench.timeouts import timeouts_of
from pawl.drills.bystanders import LABEL
from pawl.drills.lab import Lab, wait_until


class StoppedError(PawlError):
    """The benchmark was interrupted."""


@dataclass(frozen=True)
class Fixture:
    lab: Lab
    application: Application
    namespace: str
    values: dict[str, str]
    stopping: threading.Event = field(default_factory=threading.Event)
    healthy: dict[str, Json] = field(default_factory=dict)
    """Each object as it was before the injection, by KIND/NAME."""
    identity: tuple[str, ...] = ()
    """kubectl's flags for acting as someone other than the administrator."""

    def fill(self, template: str) -> str:
        """Substitutes the namespace and the seed's values into `template`."""
        return Template(template).substitute(self.values, namespace=self.namespace)

    @property
    def places(self) -> dict[str, "Fixture"]:
        """A fixture for each of the application's namespaces, by what follows KIND/NAME there."""
        alone = replace(self.application, neighbours=())
        others = {
            f"@{name}": replace(self, application=alone, namespace=f"{self.namespace}-{name}")
            for name in self.application.neighbours
        }
        return {"": self, **others}

    def holder_of(self, target: str) -> tuple["Fixture", str]:
        """The fixture of the namespace that holds KIND/NAME or KIND/NAME@NEIGHBOUR, and the object's KIND/NAME."""
        name, _, neighbour = target.rpartition("@")
        return (self.places[f"@{neighbour}"], name) if neighbour in self.application.neighbours else (self, target)

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        """Runs kubectl in the application's namespace, or in the neighbour that an argument names."""
        located = [self.holder_of(argument) for argument in arguments]
        namespace = next((holder.namespace for holder, _ in located if holder is not self), self.namespace)
        return self.lab.kubectl(*self.identity, "-n", namespace, *(word for _, word in located), stdin=stdin)

    def path_of(self, resource: str) -> str:
        """The API's path for a plural with its group, and its version unless that is v1: `pods`, `apps/deployments`."""
        group, _, plural = resource.rpartition("/")
        root = "/api/v1" if not group else f"/apis/{group}" if "/" in group else f"/apis/{group}/v1"
        return f"{root}/namespaces/{self.namespace}/{plural}"

    def get(self, target: str) -> Json:
        found: Json = json.loads(self.kubectl("get", self.fill(target), "-o", "json"))
        return found

    def items(self, resource: str, of_bystanders: bool = False) -> list[Json]:
        """Lists the application's objects in this namespace, or the bystanders'."""
        listing = self.lab.read(f"{self.path_of(resource)}?labelSelector={'' if of_bystanders else '!'}{LABEL}")
        return [
            {"apiVersion": listing["apiVersion"], "kind": listing["kind"].removesuffix("List"), **item}
            for item in listing["items"]
        ]

    @property
    def workloads(self) -> dict[str, Json]:
        return {
            name_of(workload) + place: workload
            for place, holder in self.places.items()
            for plural in ("deployments", "statefulsets")
            for workload in holder.items(f"apps/{plural}")
        }

    def pods_of(self, workload: str) -> list[Json]:
        wanted = self.workloads[self.fill(workload)]["spec"]["selector"]["matchLabels"]
        pods = self.holder_of(workload)[0].items("pods")
        return [pod for pod in pods if wanted.items() <= pod["metadata"].get("labels", {}).items()]

    @property
    def start_up(self) -> float:
        return max(timeouts_of(self.lab).start_up, self.application.start_up)

    @property
    def slo(self) -> Json:
        slo = self.application.slo_in(self.namespace)
        return {**slo, "query": self.lab.retimed(slo["query"])}

    def error_ratio(self) -> float | None:
        """The SLO's error ratio in Prometheus, or None if it has seen no traffic."""
        ratios = self.lab.query(self.slo["query"])
        return max((ratio for ratio in ratios if not math.isnan(ratio)), default=None)

    def pause(self, seconds: float) -> None:
        if self.stopping.wait(seconds):
            raise StoppedError("interrupted")

    def wait(self, condition: Callable[[], object], what: str, timeout: float | None = None) -> None:
        def unless_stopped() -> object:
            self.pause(0)
            return condition()

        wait_until(unless_stopped, what, timeout or timeouts_of(self.lab).step, interval=0.5)


def name_of(obj: Json) -> str:
    return f"{obj['kind'].lower()}/{obj['metadata']['name']}"
