"""Field paths as people write them, such as `spec.template.spec.containers[name=web].image`.

`[key=value]` picks a list item by one of its fields, and `[0]` by its position. `["a.b"]` is a key that holds a dot,
which needs no quotes in a map of strings, as in `metadata.labels.app.kubernetes.io/name`.
"""

import json
import re
from typing import Any

from pawl.domain.diff import Change, Path
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json

MAX_DEPTH = 40
_QUOTED = r'"(?:[^"\\]|\\.)*+"'
_PART = re.compile(
    rf'\[(?P<quoted>{_QUOTED})\]|\[(?P<index>\d{{1,6}})\]|\[(?P<by>[\w-]++)=(?P<value>{_QUOTED}|[^\]"]*+)\]'
    r"|\.(?P<key>[^.\[\]]++)"
)
_STRING_MAPS = frozenset({"annotations", "hard", "labels", "limits", "matchLabels", "nodeSelector", "requests"})
_STRING_MAP_PATHS = (("data",), ("binaryData",), ("spec", "selector"))
_LABEL_SELECTOR = ("matchLabels", "matchExpressions")


def parse_path(text: str) -> Path:
    rest, parts = text if text.startswith((".", "[")) else f".{text}", list[str]()
    try:
        while rest:
            is_one_key = _is_a_string_map(tuple(parts)) and re.fullmatch(r"\.[^\[\]]++", rest)
            if is_one_key and rest.split(".")[1] not in _LABEL_SELECTOR:
                return (*parts, rest[1:])
            found = _PART.match(rest)
            if found is None or len(parts) == MAX_DEPTH:
                raise ValueError(rest)
            parts.append(_part(found))
            rest = rest[found.end() :]
    except ValueError as error:
        example = "spec.template.spec.containers[name=web].image"
        raise UsageError(f"{text[:200]!r} is not a field path, such as {example}") from error
    return tuple(parts)


def path_text(path: Path) -> str:
    """The text that `parse_path` reads as this path."""
    plain = Change(path=path).field
    try:
        is_unambiguous = parse_path(plain) == path
    except UsageError:
        is_unambiguous = False
    return plain if is_unambiguous else "".join(map(_quoted, path))


def holds_text(path: Path) -> bool:
    """Whether Kubernetes takes only a string here, even one that looks like a number."""
    is_a_variable = path[-1] == "value" and path[-3:-2] == ("env",)
    in_a_command = path[-2:-1] in (("args",), ("command",))
    return is_a_variable or in_a_command or (_is_a_string_map(path[:-1]) and path[-1] not in _LABEL_SELECTOR)


def holder_of(path: Path) -> str:
    """The name that a value belongs to: its key, or for an environment variable the variable's name."""
    name = path[-2] if path[-1] == "value" and len(path) > 1 else path[-1]
    return name.removeprefix("[name=").removesuffix("]")


def value_at(obj: Json, path: Path) -> Any:
    node: Any = obj
    for depth, part in enumerate(path):
        if node is None:
            return None
        place = _place(node, path[: depth + 1])
        node = node.get(part) if isinstance(node, dict) else next(iter(node[place : place + 1]), None)
    return node


def put(obj: Json, path: Path, value: Any, index: int | None = None) -> None:
    """Sets a field, with any maps above it, or removes it if `value` is None. A new list item goes at `index`."""
    if value is None and value_at(obj, path) is None:
        return
    node: Any = obj
    for depth, part in enumerate(path, start=1):
        place, is_last = _place(node, path[:depth]), depth == len(path)
        empty: Any = None if is_last else [] if path[depth].startswith("[") else {}
        if isinstance(node, list) and place == len(node):
            if not is_last and (path[depth - 2] != "env" or "=" not in part):
                raise UsageError(f"there is no {path_text(path[:depth])}: to add it, set it to the whole item")
            place = len(node) if index is None else min(index, len(node))
            node.insert(place, _identity(part))
        if is_last and value is None:
            del node[place]
            if node == []:
                put(obj, path[:-1], None)
        elif is_last:
            named = isinstance(node, list) and isinstance(value, dict) and part.startswith("[name=")
            node[place] = _identity(part) | value if named else value
        else:
            node = node[place] if isinstance(node, list) else node.setdefault(part, empty)


def _place(node: Any, path: Path) -> Any:
    """The key or position that the path's last part names in `node`. For an absent item, the list's length."""
    part, parent = path[-1], path_text(path[:-1]) if path[:-1] else "the object"
    if isinstance(node, dict) and not part.startswith("["):
        return part
    if not (isinstance(node, list) and part.startswith("[")):
        shape = "a list: pick an item with [name=...] or [0]" if isinstance(node, list) else f"without {part[:200]}"
        raise UsageError(f"{parent} is {shape}")
    key, by_field, wanted = part[1:-1].partition("=")
    if not by_field:
        if not key.isdecimal() or int(key) > len(node):
            raise UsageError(f"{parent} has {len(node)} items, and none at {part[:200]}")
        return int(key)
    places = [at for at, item in enumerate(node) if isinstance(item, dict) and str(item.get(key)) == wanted]
    if len(places) > 1:
        raise UsageError(f"{len(places)} items of {parent} match {part}: pick one by another field, or by position")
    return next(iter(places), len(node))


def _identity(selector: str) -> Json:
    key, _, value = selector[1:-1].partition("=")
    return {key: value}


def _is_a_string_map(path: Path) -> bool:
    return bool(path) and (path[-1] in _STRING_MAPS or path in _STRING_MAP_PATHS)


def _part(found: re.Match[str]) -> str:
    if found["quoted"]:
        return str(json.loads(found["quoted"]))
    if found["by"] and found["value"].startswith('"'):
        return f"[{found['by']}={json.loads(found['value'])}]"
    return found["key"] or found[0]


def _quoted(part: str) -> str:
    key, by_field, value = part[1:-1].partition("=")
    if not part.startswith("["):
        return f"[{json.dumps(part)}]"
    return f"[{key}={json.dumps(value)}]" if by_field else part
