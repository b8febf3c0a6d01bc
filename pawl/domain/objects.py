"""Kubernetes objects as raw JSON, and references to them."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

Json = dict[str, Any]

WORKLOAD_KINDS = ("Deployment", "StatefulSet", "DaemonSet")
BUILT_IN_GROUPS = frozenset(
    ["", "apps", "autoscaling", "batch", "extensions", "policy"]
    + [
        f"{name}.k8s.io"
        for name in (
            "admissionregistration",
            "apiextensions",
            "apiregistration",
            "authentication",
            "authorization",
            "certificates",
            "coordination",
            "discovery",
            "events",
            "flowcontrol.apiserver",
            "internal.apiserver",
            "networking",
            "node",
            "rbac.authorization",
            "resource",
            "scheduling",
            "storage",
            "storagemigration",
        )
    ]
)
"""The API groups that Kubernetes itself serves. Their kinds go by their bare names."""


class Value(BaseModel):
    """Base of every type that is stored or compared: immutable, and plain JSON when dumped."""

    model_config = ConfigDict(frozen=True)


class Ref(Value):
    kind: str
    namespace: str = ""
    name: str
    group: str = Field(default="", exclude_if=lambda group: not group)
    """A custom resource's API group. Empty for a built-in kind."""

    @classmethod
    def of(cls, obj: Json) -> "Ref":
        metadata, group = obj["metadata"], custom_group(obj.get("apiVersion", ""))
        return _ref(obj["kind"], metadata.get("namespace", ""), metadata["name"], group)

    @classmethod
    def to(cls, group_kind: str, namespace: str, name: str) -> "Ref":
        kind, _, group = group_kind.partition(".")
        return _ref(kind, namespace, name, "" if group in BUILT_IN_GROUPS else group)

    @property
    def group_kind(self) -> str:
        """`Service` for the built-in kind, and `Service.serving.knative.dev` for a custom one of the same name."""
        return f"{self.kind}.{self.group}" if self.group else self.kind

    def __str__(self) -> str:
        return f"{self.group_kind.lower()}/{self.name}"

    # Refs are the keys of every index, and pydantic's own comparison takes several times as long.
    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__dict__ == other.__dict__

    def __hash__(self) -> int:
        return hash((self.kind, self.namespace, self.name))


@lru_cache(maxsize=32_768)
def _ref(kind: str, namespace: str, name: str, group: str) -> Ref:
    """The same objects are referred to over and over. Building a Ref is slow, and so is comparing two equal ones."""
    return Ref(kind=kind, namespace=namespace, name=name, group=group)


def custom_group(api_version: str) -> str:
    """The API group of an apiVersion, or "" if it is built in."""
    group = api_version.rpartition("/")[0]
    return "" if group in BUILT_IN_GROUPS else group


def group_kind_of(obj: Json) -> str:
    """The `Ref.group_kind` of an object, or of a reference with `apiVersion` and `kind`, such as an owner's."""
    group = custom_group(obj.get("apiVersion", ""))
    return f"{obj['kind']}.{group}" if group else str(obj["kind"])


def dig(obj: Any, *keys: str, default: Any = None) -> Any:
    """The value at a path of keys, or `default` if any of them is missing or null."""
    for key in keys:
        if not isinstance(obj, dict) or (obj := obj.get(key)) is None:
            return default
    return obj


def dicts_in(node: Any) -> Iterator[Json]:
    """Every map in a JSON value, at any depth, outermost first."""
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from dicts_in(child)


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def command_of(container: Json) -> list[str]:
    return [*container.get("command", []), *container.get("args", [])]


def labels_of(obj: Json) -> dict[str, str]:
    return dict(dig(obj, "metadata", "labels", default={}))


def annotations_of(obj: Json) -> dict[str, str]:
    return dict(dig(obj, "metadata", "annotations", default={}))


def controller_of(obj: Json) -> Json | None:
    owners: list[Json] = dig(obj, "metadata", "ownerReferences", default=[])
    for owner in owners:
        if owner.get("controller"):
            return owner
    return None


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
