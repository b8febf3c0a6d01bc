"""Random errors and thin traffic. They are set in the load generator's memory, so no object records them."""

from dataclasses import dataclass
from urllib.parse import urlencode

from pawl.drills.bystanders.bystander import Bystander
from pawl.drills.lab import LabError

PORT = "pawl/traffic-port"
"""A load generator's pod has this annotation, and serves `POST /traffic?share=&errors=&seed=` on that port."""


@dataclass(frozen=True)
class Traffic(Bystander):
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
            raise LabError(f"{self.name} needs a ready load generator with the annotation {PORT} in {self.namespace}")

    def pause(self) -> float:
        return 10

    def step(self) -> None:
        self._set(self.share, self.errors)  # A restarted load generator has lost the setting.

    def stop(self) -> None:
        self._set(share=1, errors=0)

    def _set(self, share: float, errors: float) -> int:
        """Return how many load generators were told."""
        pods = f"/api/v1/namespaces/{self.namespace}/pods"
        query = urlencode({"share": share, "errors": errors, "seed": self.seed})
        told = 0
        for pod in self.lab.read(f"{pods}?resourceVersion=0")["items"]:
            metadata, conditions = pod["metadata"], pod["status"].get("conditions", [])
            ready = any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)
            if ready and "deletionTimestamp" not in metadata and (port := metadata.get("annotations", {}).get(PORT)):
                answer = self.lab.request(f"{pods}/{metadata['name']}:{port}/proxy/traffic?{query}", "POST")
                if not answer.ok:
                    raise LabError(f"the load generator {metadata['name']} answered {answer.status_code} to /traffic")
                told += 1
        return told
