"""What differs between two versions of an object."""

import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
Path = tuple[str, ...]
Differences = dict[Path, tuple[Any, Any]]

FENCE_LABEL = ("metadata", "labels", "pawl/fence")
RESTART_STAMP = ("spec", "template", "metadata", "annotations", "kubectl.kubernetes.io/restartedAt")
# Set by the server, or through the status subresource, which is not audited.
BOOKKEEPING = ("deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation")
# Maps whose keys are independent of each other, and which are absent when empty.
COLLECTIONS = ("labels", "annotations", "data", "nodeSelector", "selector", "limits", "requests")
CUSTOM = "customApiVersion"
"""In `content`, marks a custom resource. Outside its metadata the server stores whatever it is given, even if empty."""
BUILT_IN = re.compile(r"v\d|(apps|autoscaling|batch|policy|(?!gateway|snapshot)[a-z.]+\.k8s\.io)/")
ITEM_NAMES = ("mountPath", "name", "port", "containerPort")


def content(obj: Json) -> Json:
    """The part of an object that its writers control."""
    metadata = obj.get("metadata", {})
    annotations = {key: value for key, value in metadata.get("annotations", {}).items() if key not in BOOKKEEPING}
    owned = {key: metadata[key] for key in ("labels", "ownerReferences") if key in metadata}
    body = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "status")}
    custom = {} if BUILT_IN.match(obj.get("apiVersion", "v1")) else {CUSTOM: obj["apiVersion"]}
    return as_stored(body | custom | {"metadata": owned | {"annotations": annotations}})


def as_stored(obj: Json) -> Json:
    """A copy without the values that the API server would not store."""
    if CUSTOM in obj:
        return obj | {"metadata": _pruned(obj.get("metadata", {}))}
    kept: Json = _pruned(obj)
    return kept


def _pruned(node: Any) -> Any:
    if isinstance(node, list):
        return [_pruned(item) for item in node]
    if not isinstance(node, dict):
        return node
    children = {key: _pruned(value) for key, value in node.items()}
    # An empty label selector is stored, and selects everything. Only a Service's is a plain map.
    absent = set(COLLECTIONS) - (set() if "ports" in node or "clusterIP" in node else {"selector"})
    return {k: v for k, v in children.items() if v is not None and v != [] and not (v == {} and k in absent)}


def differences(before: Json | None, after: Json | None) -> Differences:
    """The old and new value of each field that differs. The empty path stands for the whole object."""
    return {path: (old, new) for path, old, new in _walk((), before, after)}


def merged(obj: Json | None, patch: Json) -> Json:
    """The stored result of a JSON merge patch."""
    return as_stored(_merged(obj, patch))


def _merged(node: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    base = node if isinstance(node, dict) else {}
    result = base | {key: _merged(base.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in result.items() if key not in patch or value is not None}


def overlap(one: Path, other: Path) -> bool:
    return one[: len(other)] == other[: len(one)]


def spell(path: Path) -> str:
    return ".".join(path).replace(".[", "[") or "the object"


def _walk(path: Path, old: Any, new: Any) -> Iterator[tuple[Path, Any, Any]]:
    if old == new:
        return
    left, right = _parts(path, old, new), _parts(path, new, old)
    same_shape = old is None or new is None or type(old) is type(new)
    if left is None or right is None or not same_shape or left == right or _reordered(old, left, right):
        yield path, old, new
        return
    for part in left | right:
        yield from _walk((*path, part), left.get(part), right.get(part))


def _parts(path: Path, node: Any, counterpart: Any) -> Json | None:
    if node is None:
        return {} if isinstance(counterpart, list) or (path and path[-1] in COLLECTIONS) else None
    if isinstance(node, dict):
        return node
    if isinstance(node, list) and all(isinstance(item, dict) for item in node):
        for key in ITEM_NAMES:
            items = {f"[{key}={item[key]}]": item for item in node if key in item}
            if len(items) == len(node):
                return items
    return None


def _reordered(old: Any, left: Json, right: Json) -> bool:
    shared = [name for name in left if name in right], [name for name in right if name in left]
    return isinstance(old, list) and shared[0] != shared[1]
