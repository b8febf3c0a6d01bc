"""Diffs: of an object field by field, and of a file line by line.

Changes are kept per field, so that an undo restores what Pawl changed and nothing else. A path is a tuple of map
keys and `[key=value]` selectors, which find a list item wherever it has moved to. `None` stands for an absent field:
the API server stores no nulls.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from pawl.domain.objects import Json, Value, custom_group

Path = tuple[str, ...]

ITEM_KEYS = ("name", "mountPath", "port", "containerPort")
# Others may add keys to these maps at any time, so even a new one is changed key by key. The server drops empty ones.
OPEN_MAPS = frozenset({"annotations", "data", "labels", "limits", "nodeSelector", "requests"})
SERVER_METADATA = frozenset(
    {"creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "generation", "managedFields"}
    | {"name", "namespace", "resourceVersion", "selfLink", "uid"}
)
IsOpen = Callable[[Path], bool]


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
        return any(_is_within(self._pattern, path) for path in paths)

    def overlaps(self, paths: Iterable[str]) -> bool:
        """Whether the change is at, below or above one of such paths."""
        return any(_is_within(self._pattern, path) or _is_within(path, self._pattern) for path in paths)

    @property
    def _pattern(self) -> str:
        return "".join("[]" if part.startswith("[") else f".{part}" for part in self.path).lstrip(".")

    def inverse(self) -> "Change":
        return Change(path=self.path, old=self.new, new=self.old, index=self.index)


def _is_within(field: str, path: str) -> bool:
    return field == path or field.startswith((f"{path}.", f"{path}["))


def diff(before: Json, after: Json) -> list[Change]:
    """The changes to an object's content. Metadata and status belong to the server."""
    is_open = _open_maps_of(before | after)
    return [c for root in ("spec", "data") for c in _diff(before.get(root), after.get(root), (root,), is_open)]


def full_diff(before: Json, after: Json) -> list[Change]:
    """The changes to every field that a client can write, labels and annotations included."""
    old, new = (
        {**obj, "metadata": {k: v for k, v in obj.get("metadata", {}).items() if k not in SERVER_METADATA}}
        for obj in (before, after)
    )
    roots = sorted({*old, *new} - {"apiVersion", "kind"})
    return [c for root in roots for c in _diff(old.get(root), new.get(root), (root,), _open_maps_of(before | after))]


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
        _put(result, change, 0, _open_maps_of(obj))
    return result


def merge_patch(before: Json, after: Json) -> Json:
    """The JSON merge patch (RFC 7386) that turns `before` into `after`."""
    is_open = _open_maps_of(before)

    def between(old: Any, new: Any, path: Path) -> Any:
        new = {} if new is None and isinstance(old, dict) and is_open(path) else new
        if not (isinstance(old, dict) and isinstance(new, dict)):
            return new
        changed = (key for key in {**old, **new} if old.get(key) != new.get(key))
        return {key: between(old.get(key), new.get(key), (*path, key)) for key in changed}

    return dict(between(before, after, ()))


def _open_maps_of(obj: Json) -> IsOpen:
    """A test for the paths at which an empty map means the same as no map.

    A custom resource keeps an empty map, and so does a label selector, which then selects everything.
    """
    if custom_group(obj.get("apiVersion", "")):
        return lambda path: path in (("metadata", "labels"), ("metadata", "annotations"))
    names = OPEN_MAPS | {"selector"} if obj.get("kind") in ("Service", "ReplicationController") else OPEN_MAPS
    return lambda path: path[-1] in names


def _diff(old: Any, new: Any, path: Path, is_open: IsOpen) -> Iterator[Change]:
    if is_open(path) and all(side is None or isinstance(side, dict) for side in (old, new)):
        old, new = old or {}, new or {}
    if old == new:
        return
    # A key in brackets would be taken for a list's selector, so its map is changed whole.
    if isinstance(old, dict) and isinstance(new, dict) and not any(key.startswith("[") for key in (*old, *new)):
        for key in {**old, **new}:
            yield from _diff(old.get(key), new.get(key), (*path, key), is_open)
    elif key := _item_key(old, new):
        yield from _diff_items(_by_selector(old, key), _by_selector(new, key), path, is_open)
    else:
        yield Change(path=path, old=old, new=new)


def _diff_items(old: Json, new: Json, path: Path, is_open: IsOpen) -> Iterator[Change]:
    for selector in {**old, **new}:
        if selector in old and selector in new:
            yield from _diff(old[selector], new[selector], (*path, selector), is_open)
        else:
            index = list(old if selector in old else new).index(selector)
            yield Change(path=(*path, selector), old=old.get(selector), new=new.get(selector), index=index)


def _item_key(old: Any, new: Any) -> str | None:
    """The field that identifies the items of both lists, provided their order is kept."""
    sides = [side for side in (old, new) if side is not None]
    if not all(side and isinstance(side, list) and all(isinstance(item, dict) for item in side) for side in sides):
        return None
    for key in ITEM_KEYS:
        names = [{str(item[key]) for item in side if isinstance(item.get(key), str | int)} for side in sides]
        if list(map(len, names)) == list(map(len, sides)):
            before, after = _by_selector(old, key), _by_selector(new, key)
            in_order = [item for item in before if item in after] == [item for item in after if item in before]
            return key if in_order else None
    return None


def _by_selector(items: list[Json] | None, key: str) -> Json:
    return {f"[{key}={item[key]}]": item for item in items or []}


def _child(node: Any, part: str) -> Any:
    if not part.startswith("["):
        return node.get(part) if isinstance(node, dict) else None
    key, by_field, value = part[1:-1].partition("=")
    if not by_field and key.isdecimal():
        return node[int(key)] if isinstance(node, list) and int(key) < len(node) else None
    items = (item for item in node if isinstance(item, dict)) if isinstance(node, list) else ()
    return next((item for item in items if str(item.get(key)) == value), None)


def _put(node: Any, change: Change, depth: int, is_open: IsOpen) -> None:
    part, rest = change.path[depth], change.path[depth + 1 :]
    if not _can_hold(node, part):
        raise LookupError(f"what held {part} has another shape")
    child = _child(node, part)
    if not rest:
        _set(node, part, child, deepcopy(change.new), change.index)
        return
    if child is None:
        if change.new is None:
            return
        if part.startswith("["):
            raise LookupError(f"{part} is gone")
        child = node[part] = [] if rest[0].startswith("[") else {}
    _put(child, change, depth + 1, is_open)
    if not child and (is_open(change.path[: depth + 1]) or isinstance(child, list)):
        del node[part]


def _can_hold(node: object, part: str) -> bool:
    return isinstance(node, list if part.startswith("[") else dict)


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


MOST_COMPARISONS = 250_000
"""The product of both sides' line counts above which difflib may take seconds, so a simpler diff is used."""


class LineRanges(NamedTuple):
    """One run of differing lines, as indexes from 0. One side is empty where lines were only added or removed."""

    old: range
    new: range


def is_file(value: object) -> bool:
    """Whether a value is text of several lines."""
    return isinstance(value, str) and "\n" in value.removesuffix("\n")


def lines_in(text: str) -> list[str]:
    """Splits at newlines and keeps them, so that the lines add up to the text."""
    return re.findall(r"[^\n]*+\n|[^\n]++", text)


def changed_lines(old: str, new: str) -> list[LineRanges]:
    before, after = lines_in(old), lines_in(new)
    if len(before) * len(after) > MOST_COMPARISONS:
        return _in_one_pass(before, after)
    steps = SequenceMatcher(None, before, after).get_opcodes()
    return [LineRanges(range(a, b), range(c, d)) for step, a, b, c, d in steps if step != "equal"]


def changed_passage(old: str, new: str) -> tuple[str, str]:
    """A passage of whole lines that occurs once in `old`, and its replacement in `new`. The texts must differ."""
    before, after, hunks = lines_in(old), lines_in(new), changed_lines(old, new)
    head, tail, context = hunks[0].old.start, len(before) - hunks[-1].old.stop, 0
    while True:
        start, kept = max(head - context, 0), max(tail - context, 0)
        passage = "".join(before[start : len(before) - kept])
        if passage == old or (passage and old.find(passage) == old.rfind(passage)):
            return passage, "".join(after[start : len(after) - kept])
        context = 2 * context or 1


def _in_one_pass(before: list[str], after: list[str]) -> list[LineRanges]:
    """A diff in linear time. After each difference, it resumes at the nearest line that both sides have."""
    hunks, old, new = [], 0, 0
    while old < len(before) or new < len(after):
        if before[old : old + 1] == after[new : new + 1]:
            old, new = old + 1, new + 1
            continue
        removed, added = _distance_to_a_common_line(before, old, after, new)
        hunks.append(LineRanges(range(old, old + removed), range(new, new + added)))
        old, new = old + removed, new + added
    return hunks


def _distance_to_a_common_line(before: list[str], old: int, after: list[str], new: int) -> tuple[int, int]:
    left, right = len(before) - old, len(after) - new
    seen_before: dict[str, int] = {}
    seen_after: dict[str, int] = {}
    for step in range(max(left, right)):
        if step < left:
            seen_before.setdefault(before[old + step], step)
        if step < right:
            seen_after.setdefault(after[new + step], step)
            if after[new + step] in seen_before:
                return seen_before[after[new + step]], step
        if step < left and before[old + step] in seen_after:
            return step, seen_after[before[old + step]]
    return left, right
