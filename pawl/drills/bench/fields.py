"""An inventory as single fields, named KIND/NAME:PATH, so that a change can be told from the one beside it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from pawl.drills.bench.inventory import Inventory, stated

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
