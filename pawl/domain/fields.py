"""Changes to single fields, so that an undo restores what Pawl changed and nothing else.

A path is a tuple of map keys and `[key=value]` selectors, which find a list item wherever it has moved to.
`None` stands for an absent field: the API server stores no nulls.
"""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

from pawl.domain.objects import Json, Value

Path = tuple[str, ...]

ITEM_KEYS = ("name", "mountPath", "port", "containerPort")
# Others may add keys to these at any time, so even a new one is changed key by key. The server drops them when empty.
OPEN_MAPS = frozenset({"annotations", "data", "labels", "limits", "nodeSelector", "requests", "selector"})


class Change(Value):
    path: Path
    old: Any = None
    new: Any = None
    index: int | None = None
    """Where an added or removed list item belongs: the order of environment variables matters."""

    @property
    def field(self) -> str:
        return "".join(part if part.startswith("[") else f".{part}" for part in self.path).lstrip(".")

    def lies_within(self, paths: Iterable[str]) -> bool:
        """Whether the change is at or below one of these dotted paths, in which `[]` stands for any list item."""
        field = "".join("[]" if part.startswith("[") else f".{part}" for part in self.path).lstrip(".")
        return any(field == path or field.startswith((f"{path}.", f"{path}[")) for path in paths)

    def inverse(self) -> "Change":
        return Change(path=self.path, old=self.new, new=self.old, index=self.index)


def diff(before: Json, after: Json) -> list[Change]:
    """The changes to an object's content. Metadata and status belong to the server."""
    return [change for root in ("spec", "data") for change in _diff(before.get(root), after.get(root), (root,))]


def read(obj: Json, path: Path) -> Any:
    node: Any = obj
    for part in path:
        node = _child(node, part)
    return node


def apply(obj: Json, changes: Iterable[Change]) -> Json:
    """A copy of `obj` with the new values. Raises LookupError if a list item on the way is gone."""
    result = deepcopy(obj)
    # Removals first, then insertions from the left, puts every list item at its recorded index.
    for change in sorted(changes, key=lambda change: (change.new is not None, change.index or 0)):
        _put(result, change.path, deepcopy(change.new), change.index)
    return result


def merge_patch(before: Any, after: Any) -> Any:
    """The JSON merge patch (RFC 7386) that turns `before` into `after`."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    changed = [key for key in {**before, **after} if before.get(key) != after.get(key)]
    emptied: Json = {key: {} for key in OPEN_MAPS if isinstance(before.get(key), dict)}
    return {key: merge_patch(before.get(key), after.get(key, emptied.get(key))) for key in changed}


def _diff(old: Any, new: Any, path: Path) -> Iterator[Change]:
    if path[-1] in OPEN_MAPS and not (isinstance(old, str) or isinstance(new, str)):
        old, new = old or {}, new or {}
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _diff(old.get(key), new.get(key), (*path, key))
    elif key := _item_key(old, new):
        yield from _diff_items(_by_selector(old, key), _by_selector(new, key), path)
    else:
        yield Change(path=path, old=old, new=new)


def _diff_items(old: Json, new: Json, path: Path) -> Iterator[Change]:
    for selector in {**old, **new}:
        if selector in old and selector in new:
            yield from _diff(old[selector], new[selector], (*path, selector))
        else:
            index = list(old if selector in old else new).index(selector)
            yield Change(path=(*path, selector), old=old.get(selector), new=new.get(selector), index=index)


def _item_key(old: Any, new: Any) -> str | None:
    """The field that identifies the items of both lists, provided their order is kept."""
    sides = [side for side in (old, new) if side is not None]
    if not all(side and isinstance(side, list) and all(isinstance(item, dict) for item in side) for side in sides):
        return None
    for key in ITEM_KEYS:
        if all(len({item.get(key) for item in side} - {None}) == len(side) for side in sides):
            before, after = _by_selector(old, key), _by_selector(new, key)
            in_order = [item for item in before if item in after] == [item for item in after if item in before]
            return key if in_order else None
    return None


def _by_selector(items: list[Json] | None, key: str) -> Json:
    return {f"[{key}={item[key]}]": item for item in items or []}


def _child(node: Any, part: str) -> Any:
    if not part.startswith("["):
        return node.get(part) if isinstance(node, dict) else None
    key, _, value = part[1:-1].partition("=")
    return next((item for item in node or [] if str(item.get(key)) == value), None)


def _put(node: Any, path: Path, value: Any, index: int | None) -> None:
    part, rest = path[0], path[1:]
    child = _child(node, part)
    if not rest:
        _set(node, part, child, value, index)
        return
    if child is None:
        if value is None:
            return
        if part.startswith("["):
            raise LookupError(f"{part} is gone")
        child = node[part] = [] if rest[0].startswith("[") else {}
    _put(child, rest, value, index)
    if not child and (part in OPEN_MAPS or isinstance(child, list)):
        del node[part]


def _set(node: Any, part: str, current: Any, value: Any, index: int | None) -> None:
    if isinstance(node, dict):
        if value is None:
            node.pop(part, None)
        else:
            node[part] = value
        return
    if current is not None:
        index = node.index(current)
        del node[index]
    if value is not None:
        node.insert(len(node) if index is None else index, value)
