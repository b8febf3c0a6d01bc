"""Snapshots of every object that a fault or an agent might change, compared by object or by field."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture, name_of

NAMESPACED = (
    *(
        "configmaps",
        "limitranges",
        "persistentvolumeclaims",
        "resourcequotas",
        "secrets",
        "serviceaccounts",
        "services",
    ),
    *("apps/daemonsets", "apps/deployments", "apps/statefulsets"),
    *("rbac.authorization.k8s.io/rolebindings", "rbac.authorization.k8s.io/roles"),
)
CLUSTER_WIDE = {
    "MutatingWebhookConfiguration": "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "ValidatingWebhookConfiguration": "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "StorageClass": "/apis/storage.k8s.io/v1/storageclasses",
}

Inventory = Mapping[str, Json]


def take_inventory(fixture: Fixture) -> dict[str, Json]:
    objects = [fixture.lab.read(f"/api/v1/namespaces/{holder.namespace}") for holder in fixture.places.values()]
    for kind, path in {**CLUSTER_WIDE, "Node": "/api/v1/nodes"}.items():
        listing = fixture.lab.read(path)
        objects += [
            {"apiVersion": listing["apiVersion"], "kind": kind, **item}
            for item in listing["items"]
            if item["metadata"]["name"].startswith(f"{fixture.namespace}-") or _runs_pods(item)
        ]
    namespaced = {
        name_of(obj) + place: obj for place, holder in fixture.places.items() for obj in _namespaced_in(holder)
    }
    return {**{name_of(obj): obj for obj in objects}, **namespaced}


def _namespaced_in(fixture: Fixture) -> Iterator[Json]:
    for resource in NAMESPACED:
        yield from fixture.items(resource)
    for resource in fixture.application.resources:
        # What a controller makes, such as a CronJob's run, comes and goes by itself.
        yield from (obj for obj in fixture.items(resource) if "ownerReferences" not in obj["metadata"])


def bystanders_in(fixture: Fixture) -> set[str]:
    """The bystanders' objects, as KIND/NAME. Inventories leave them out, since they change by themselves."""
    resources = ("apps/deployments", "autoscaling/horizontalpodautoscalers", "batch/cronjobs", "services")
    return {name_of(obj) for resource in resources for obj in fixture.items(resource, of_bystanders=True)}


def differences(before: Inventory, after: Inventory) -> list[str]:
    """The objects that were added, removed or changed, as KIND/NAME."""
    return sorted(name for name in {*before, *after} if _content(before.get(name)) != _content(after.get(name)))


def stated(obj: Json) -> Json:
    """The parts of an object that someone sets: its labels, and everything outside `metadata` and `status`."""
    parts = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    return {**parts, "labels": obj["metadata"].get("labels")}


def _runs_pods(obj: Json) -> bool:
    return bool(obj.get("status", {}).get("nodeInfo", {}).get("kubeletVersion"))


def _content(obj: Json | None) -> Json | None:
    return None if obj is None else stated(obj)


Fields = Mapping[str, object]

IGNORED_FIELDS = (
    # The annotation of `kubectl rollout restart`, and what Kubernetes fills in by itself.
    "*:spec.template.metadata.annotations.kubectl.kubernetes.io/restartedAt",
    "service/*:spec.clusterIP*",
    "persistentvolume/*:spec.claimRef",
    "persistentvolumeclaim/*:spec.volumeName",
    "node/*:spec.taints.node.kubernetes.io/*",
)
ITEM_KEYS = ("name", "mountPath", "key")


def fields_of(inventory: Inventory) -> Fields:
    """Flattens an inventory into fields named KIND/NAME:PATH, so that two changes to one object can be told apart."""
    found: dict[str, object] = {}
    for name, obj in inventory.items():
        content = stated(obj)
        if name.startswith("configmap/"):
            content["data"] = {key: _parsed(text) for key, text in content.get("data", {}).items()}
        found |= {f"{name}:{'.'.join(path)}": value for path, value in _leaves(content, ())}
    return {field: value for field, value in found.items() if not covers(IGNORED_FIELDS, field)}


def differing(one: Fields, other: Fields) -> set[str]:
    return {field for field in {*one, *other} if one.get(field) != other.get(field)}


def covers(patterns: Iterable[str], field: str) -> bool:
    """Whether `field` matches one of the patterns, or lies below a field that does."""
    return any(fnmatchcase(field, pattern + below) for pattern in patterns for below in ("", ".*", ":*"))


def _leaves(value: object, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], object]]:
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        keys = [next((str(item[key]) for key in ITEM_KEYS if key in item), "") for item in value]
        distinct = all(keys) and len(set(keys)) == len(keys)
        value = dict(zip(keys if distinct else map(str, range(len(value))), value, strict=True))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif value is not None:
        yield path, value


def _parsed(text: str) -> object:
    """Splits a ConfigMap's file into fields: JSON by its keys, and any other file by the first word of each line."""
    try:
        if isinstance(document := json.loads(text), dict) and document:
            return document
    except (ValueError, RecursionError):
        pass
    if "\n" not in text.strip():
        return text
    lines: dict[str, list[str]] = {}
    for line in text.splitlines():
        if word := re.match(r"\s*[^\w#]*(\w[\w-]*)", line):
            lines.setdefault(word[1], []).append(line.rstrip())
    return lines
