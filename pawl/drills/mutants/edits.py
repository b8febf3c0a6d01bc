"""Edits to manifests, as data, and the places in a manifest at which one can be made."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal

from pawl.domain.objects import Json, Value
from pawl.drills.bench.fixture import name_of

Manifests = Mapping[str, Json]
"""An application's objects, by KIND/NAME."""
FieldPath = tuple[str | int, ...]
LONGEST_QUOTE = 60


def is_file(value: object) -> bool:
    return isinstance(value, str) and "\n" in value.strip()


@dataclass(frozen=True)
class Site:
    """A place in a manifest: the whole object, a field, an item of a list, or one line of a file that a field holds."""

    target: str
    path: FieldPath
    value: Any
    line: int | None = None
    """From 1."""

    def edit(self, operation: "Operation", new: object = None) -> "Edit":
        return Edit(target=self.target, path=self.path, line=self.line, operation=operation, old=self.value, new=new)


def sites_of(manifest: Json) -> list[Site]:
    """Every place in a manifest, but for those that say what and where the object is."""
    target = name_of(manifest)

    def walk(value: object, path: FieldPath) -> Iterator[Site]:
        if path not in (("apiVersion",), ("kind",), ("metadata",), ("metadata", "namespace")):
            yield Site(target, path, value)
        if isinstance(value, dict | list):
            for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(inner, (*path, step))
        elif isinstance(value, str) and is_file(value):
            lines = enumerate(value.split("\n"), 1)
            yield from (Site(target, path, text, number) for number, text in lines if text.strip())

    return list(walk(manifest, ()))


Operation = Literal["set", "drop", "rename", "add"]


class Edit(Value):
    """One edit, at a site of the unedited manifest.

    `add` appends to a list, merges keys into a mapping, or inserts a line after the site's own.
    """

    target: str
    path: FieldPath
    line: int | None = None
    operation: Operation
    old: Any = None
    new: Any = None

    def overlaps(self, other: "Edit") -> bool:
        """Whether either edit would overwrite or hide the other."""
        if self.target != other.target:
            return False
        if self.line and other.line:
            return (self.path, self.line) == (other.path, other.line)
        return any(a._replaces and b.path[: len(a._extent)] == a._extent for a, b in ((self, other), (other, self)))

    @property
    def _replaces(self) -> bool:
        return self.operation != "add" and not self.line

    @property
    def _extent(self) -> FieldPath:
        return () if self.path == ("metadata", "name") else self.path

    def __str__(self) -> str:
        place = f"{self.target}:{'.'.join(map(str, self.path))}".rstrip(":") + (f":{self.line}" if self.line else "")
        secret = self.target.startswith("secret/") and self.path[:1] != ("metadata",)
        old, new = ("(hidden)" if secret else repr(value)[:LONGEST_QUOTE] for value in (self.old, self.new))
        return {
            "set": f"{place} {old} became {new}",
            "drop": f"{place} was dropped" + (f", {old}" if self.line else ""),
            "rename": f"{place} was spelt {self.new!r}",
            "add": f"{place} gained {new}",
        }[self.operation]


def edited(manifests: Manifests, edits: Iterable[Edit]) -> dict[str, Json]:
    """The manifests with all the edits, none of which may overlap another."""
    objects = deepcopy(dict(manifests))
    # An edit moves only what lies below or after it, so the deepest and last go first.
    for edit in sorted(edits, key=_position, reverse=True):
        _apply(objects, edit)
    return {name_of(manifest): manifest for manifest in objects.values()}


def _position(edit: Edit) -> tuple[list[str], int]:
    return [f"{step:09}" if isinstance(step, int) else step for step in edit.path], edit.line or 0


def _apply(objects: dict[str, Json], edit: Edit) -> None:
    *steps, last = (edit.target, *edit.path)
    holder: Any = objects
    for step in steps:
        holder = holder[step] if isinstance(step, int) else holder.setdefault(step, {})
    if edit.line:
        lines = holder[last].split("\n")
        replacement = {"drop": [], "add": [edit.old, edit.new]}.get(edit.operation, [edit.new])
        holder[last] = "\n".join([*lines[: edit.line - 1], *replacement, *lines[edit.line :]])
    elif edit.operation == "add":
        present = holder.get(last) or type(edit.new)()
        holder[last] = deepcopy(present | edit.new if isinstance(edit.new, dict) else present + edit.new)
    elif edit.operation == "set":
        holder[last] = edit.new
    elif edit.operation == "rename":
        holder[edit.new] = holder.pop(last)
    else:
        del holder[last]
