"""Compares objects by field, and files by line, to tell a repair from what was changed beside it. It does no I/O."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pawl.domain.objects import Json
from pawl.drills.bench.inventory import IGNORED_FIELDS, ITEM_KEYS, covers
from pawl.drills.bench.results import Excess
from pawl.drills.bench.scoring import CONSTRAINTS
from pawl.drills.mutants.edits import Manifests, is_file

Field = tuple[str, ...]
"""KIND/NAME, and the steps from there. An item of a list goes by its name, and a line of a file by its text."""
LINE = "line: "
CHECKSUM = "checksum/config"
WRITTEN_BY_TOOLS = (
    *IGNORED_FIELDS,
    "*:metadata.labels.app.kubernetes.io/managed-by",
    f"*:spec.template.metadata.annotations.{CHECKSUM}",
    "*.serviceAccount",  # The API server's copy of serviceAccountName.
)


def name_of_field(field: Field) -> str:
    return f"{field[0]}:{'.'.join(field[1:])}"


def names_of(fields: Iterable[Field]) -> list[str]:
    return sorted(map(name_of_field, fields))


def fields_of(objects: Manifests) -> dict[Field, object]:
    found: dict[Field, object] = {}
    for target, obj in objects.items():
        metadata = {part: obj["metadata"].get(part) for part in ("name", "labels", "annotations")}
        content = {key: value for key, value in obj.items() if key not in ("apiVersion", "kind", "status")}
        found |= dict(_leaves({**content, "metadata": metadata}, (target,)))
    return found


def differing(one: Manifests, other: Manifests) -> set[Field]:
    left, right = fields_of(one), fields_of(other)
    changed = {field for field in {*left, *right} if left.get(field) != right.get(field)}
    return {field for field in changed if not covers(WRITTEN_BY_TOOLS, name_of_field(field))}


def _steps(value: object) -> dict[str, Any] | None:
    """The key or index for each step into a mapping, or into a list of mappings."""
    if isinstance(value, dict):
        return {key: key for key in value}
    if not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        return None
    names = [next((str(item[key]) for key in ITEM_KEYS if key in item), "") for item in value]
    distinct = all(names) and len(set(names)) == len(names)
    return {name if distinct else str(index): index for index, name in enumerate(names)}


def _leaves(value: Any, field: Field) -> Iterator[tuple[Field, object]]:
    if (steps := _steps(value)) is not None:
        for step, index in steps.items():
            yield from _leaves(value[index], (*field, step))
    elif is_file(value):
        yield from (((*field, line), count) for line, count in Counter(map(_line, _lines(value))).items() if line)
    elif value is not None:
        yield field, value


def _lines(text: str) -> list[str]:
    """A file's lines. JSON is laid out afresh, so that its layout is no change."""
    with suppress(ValueError, RecursionError):
        text = json.dumps(json.loads(text), indent=1, ensure_ascii=False)
    return text.split("\n")


def _line(text: str) -> str:
    return LINE + " ".join(text.split()).removesuffix(",") if text.strip() else ""


def with_field_of(obj: Json, source: Json, field: Field) -> Json:
    """A copy of `obj` in which the field is as in `source`."""

    def copy(mine: Any, theirs: Any, path: Field) -> Any:
        if path and path[0].startswith(LINE) and isinstance(mine, str) and isinstance(theirs, str):
            return _with_line_of(mine, theirs, path[0])
        own, other = _steps(mine), _steps(theirs)
        if not path or own is None or other is None:
            return theirs
        step = path[0]
        if step in own and step in other:
            mine[own[step]] = copy(mine[own[step]], theirs[other[step]], path[1:])
        elif step in own:
            del mine[own[step]]
        elif step in other:
            return {**mine, step: theirs[step]} if isinstance(mine, dict) else [*mine, theirs[other[step]]]
        return mine

    copied: Json = copy(deepcopy(obj), source, field[1:])
    return copied


def _with_line_of(text: str, source: str, line: str) -> str:
    """Takes the line out or puts it in, together with any other that sets the same thing."""

    def sets_it(each: str) -> bool:
        return _line(each) == line or (bool(_setting(line)) and _setting(_line(each)) == _setting(line))

    lines, theirs = _lines(text), _lines(source)
    at = next((index for each in (lines, theirs) for index, said in enumerate(each) if sets_it(said)), 0)
    kept = [each for each in lines if not sets_it(each)]
    return "\n".join([*kept[:at], *filter(sets_it, theirs), *kept[at:]])


def _setting(line: str) -> str:
    """What a line sets: its first word."""
    return found[1] if line.startswith(LINE) and (found := re.match(r"[^\w#;]*([\w.-]+)", line[len(LINE) :])) else ""


@dataclass(frozen=True)
class Truth:
    """What the judge knows of a mutant. `right` and `wrong` are the faulty objects as they would be stored."""

    right: Manifests
    wrong: Manifests
    innocent: frozenset[Field]

    @cached_property
    def fault(self) -> set[Field]:
        return differing(self.right, self.wrong)

    @property
    def targets(self) -> list[str]:
        """The objects at fault. A misnamed object is at fault under both its names."""
        return sorted({field[0] for field in self.fault})

    def is_taken_back(self, after: Manifests) -> bool:
        return not {field for field in self.fault & differing(self.right, after) if field[0] in self.right}

    def beside_the_fault(self, broken: Manifests, after: Manifests) -> set[Field]:
        """The fields that the agent changed, and that are neither the fault's nor an innocent edit's."""
        unrepaired = self.fault & differing(self.right, after)
        reworded = {(field[:-1], _setting(field[-1])) for field in unrepaired if _setting(field[-1])}
        return {
            field
            for field in differing(broken, after) - self.fault - self.innocent
            # An object that the slip dropped may come back in another form, and a line with another value.
            if field[0] in broken or field[0] not in self.right
            if (field[:-1], _setting(field[-1])) not in reworded and field[1:3] != ("metadata", "annotations")
        }

    def excess(self, broken: Manifests, after: Manifests, needed: Iterable[Field] = ()) -> Excess:
        """What is wrong with a repair. `needed` are the fields beside the fault without which it does not work."""
        kept, meant, left = differing(broken, after), fields_of(self.right), fields_of(after)
        removed = {f for f in kept if f in meant and f not in left and covers(CONSTRAINTS, name_of_field(f))}
        return Excess(
            unneeded_changes=names_of(self.beside_the_fault(broken, after) - removed - set(needed)),
            dropped_edits=names_of((kept - self.fault) & self.innocent),
            removed_constraints=names_of(removed - self.innocent),
        )
