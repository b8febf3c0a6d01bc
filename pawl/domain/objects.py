"""Kubernetes objects as raw JSON, and references to them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

Json = dict[str, Any]

WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet")


class Value(BaseModel):
    """Base of every type that is stored or compared: immutable, and plain JSON when dumped."""

    model_config = ConfigDict(frozen=True)


class Ref(Value):
    kind: str
    namespace: str = ""
    name: str

    @classmethod
    def of(cls, obj: Json) -> "Ref":
        return cls(kind=obj["kind"], namespace=obj["metadata"].get("namespace", ""), name=obj["metadata"]["name"])

    def __str__(self) -> str:
        return f"{self.kind.lower()}/{self.name}"


def dig(obj: Any, *keys: str, default: Any = None) -> Any:
    """The value at a path of keys, or `default` if any of them is missing or null."""
    for key in keys:
        if not isinstance(obj, dict) or obj.get(key) is None:
            return default
        obj = obj[key]
    return obj


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def command_of(container: Json) -> list[str]:
    return [*container.get("command", []), *container.get("args", [])]


def labels_of(obj: Json) -> dict[str, str]:
    return dict(dig(obj, "metadata", "labels", default={}))


def annotations_of(obj: Json) -> dict[str, str]:
    return dict(dig(obj, "metadata", "annotations", default={}))


def controller_of(obj: Json) -> Json | None:
    return next(
        (owner for owner in dig(obj, "metadata", "ownerReferences", default=[]) if owner.get("controller")), None
    )


def containers_of(pod_spec: Json) -> list[Json]:
    return [*pod_spec.get("containers", []), *pod_spec.get("initContainers", [])]


def running_containers(pod_spec: Json) -> list[Json]:
    """The containers that run for a pod's whole life: the main ones and native sidecars."""
    sidecars = [c for c in pod_spec.get("initContainers", []) if c.get("restartPolicy") == "Always"]
    return [*pod_spec["containers"], *sidecars]


def pod_spec_of(workload: Json) -> Json:
    spec: Json = workload["spec"]["template"]["spec"]
    return spec


def epoch_seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


def selector_keys(selector: Json) -> list[str]:
    return [*selector.get("matchLabels", {}), *(term["key"] for term in selector.get("matchExpressions", []))]


def selects(selector: Json, labels: dict[str, str]) -> bool:
    """Whether a label selector, with `matchLabels` and `matchExpressions`, picks these labels."""
    if any(labels.get(key) != value for key, value in selector.get("matchLabels", {}).items()):
        return False
    for term in selector.get("matchExpressions", []):
        found = labels.get(term["key"]) in term["values"] if term.get("values") else term["key"] in labels
        if found != (term["operator"] in ("In", "Exists")):
            return False
    return True
