"""Splits the diff of two versions into the smallest parts that can be taken back, and takes some of them back."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product
from typing import Any

from pawl.domain.diff import Change, Path, changed_lines, is_file, read
from pawl.domain.field_paths import holder_of, put
from pawl.domain.objects import Json, dicts_in

ALIKE = 0.6
"""From this similarity on, one line or name counts as an edit of another."""
MOST_PAIRS = 100
"""A run of changed lines with more pairs than this to compare stays in one piece."""
WORD = re.compile(r"\w[\w.-]*\w")
_COMMENT = re.compile(r"\s*(#(?!!)|//|;|--\s|\Z)")
_INDEPENDENT = {"data", "env", "annotations", "labels", "spec"}
"""The maps and lists in which one removed entry and one added entry are separate edits."""


@dataclass(frozen=True)
class Difference:
    """One changed field, or neighbouring lines of a file or items of a list, which `old` and `new` then hold."""

    path: Path
    old: Any
    new: Any
    index: int | None = None
    """Where the old item or lines belong."""
    positions: tuple[int, ...] | None = None
    """Where the new lines or items are, from 0. None for a whole field."""

    @property
    def field(self) -> str:
        return Change(path=self.path).field

    @property
    def is_an_addition(self) -> bool:
        return self.old is None or (self.positions is not None and not self.old)

    @property
    def field_names(self) -> set[str]:
        """The names of the fields on its path, and of those within its values."""
        return {*self.path, *(key for node in dicts_in([self.old, self.new]) for key in node)}

    @property
    def changed_words(self) -> set[str]:
        """The words that only the old value has, or only the new one."""
        return _words_in(self.old) ^ _words_in(self.new)

    def overlaps(self, path: Path) -> bool:
        return all(ours == theirs for ours, theirs in zip(self.path, path, strict=False))

    def was_made_by(self, edit: "Difference") -> bool:
        """Whether an edit between two other versions set this field, or added or removed these lines."""
        is_whole = self.positions is None or edit.positions is None
        return self.overlaps(edit.path) and (is_whole or (self.new or self.old) == (edit.new or edit.old))


Unit = tuple[Difference, ...]
"""The differences that make up one edit."""


def split(change: Change) -> Iterator[Difference]:
    """A file is split by line, without its comments, and a list whose items have no names by item."""
    path, old, new = change.path, change.old, change.new
    if path[-1] == "metadata" or path[-2:-1] == ("metadata",):
        old, new = ({} if side is None and isinstance(old or new, dict) else side for side in (old, new))
    if isinstance(old, dict) and isinstance(new, dict) and not any(key.startswith("[") for key in old | new):
        for key in (key for key in old | new if old.get(key) != new.get(key)):
            yield from split(Change(path=(*path, key), old=old.get(key), new=new.get(key)))
    elif isinstance(old, list) and isinstance(new, list):
        yield from _items(path, old, new)
    elif isinstance(old, str) and isinstance(new, str) and (is_file(old) or is_file(new)):
        yield from list(_lines(path, old, new)) or [Difference(path, old, new)]
    else:
        yield Difference(path, old, new, change.index)


def settings_in(text: str) -> dict[int, str]:
    """The lines of a file that are neither blank nor comments, by position."""
    return {at: line for at, line in enumerate(text.split("\n")) if not _COMMENT.match(line)}


def _lines(path: Path, old: str, new: str) -> Iterator[Difference]:
    before, settings = list(settings_in(old).values()), settings_in(new)
    places = list(settings)
    for was, now in _hunks(before, list(settings.values())):
        positions = tuple(places[at] for at in now)
        after_the_previous = places[now.start - 1] + 1 if now.start else 0
        index = positions[0] if positions else after_the_previous
        yield Difference(path, [before[at] for at in was], [settings[at] for at in positions], index, positions)


def _items(path: Path, old: list[Any], new: list[Any]) -> Iterator[Difference]:
    for was, now in _hunks(*([json.dumps(item, sort_keys=True) for item in side] for side in (old, new))):
        if len(was) == len(now) == 1:
            yield from split(Change(path=(*path, f"[{now.start}]"), old=old[was.start], new=new[now.start]))
        else:
            yield Difference(path, old[was.start : was.stop], new[now.start : now.stop], now.start, tuple(now))


def _hunks(old: list[str], new: list[str]) -> Iterator[tuple[range, range]]:
    """The runs of lines that differ. Within one, two lines that resemble each other are a run of their own."""

    def paired(was: range, now: range) -> Iterator[tuple[range, range]]:
        pairs = product(was, now) if 1 < len(was) * len(now) <= MOST_PAIRS else ()
        likeness, i, j = max(((_likeness(old[i], new[j]), i, j) for i, j in pairs), default=(0, 0, 0))
        if likeness >= ALIKE:
            yield from paired(range(was.start, i), range(now.start, j))
            if old[i] != new[j]:
                yield range(i, i + 1), range(j, j + 1)
            yield from paired(range(i + 1, was.stop), range(j + 1, now.stop))
        elif was or now:
            yield was, now

    for hunk in changed_lines(*("".join(f"{line}\n" for line in side) for side in (old, new))):
        yield from paired(*hunk)


def _likeness(one: str, other: str) -> float:
    return SequenceMatcher(None, one.strip()[:200], other.strip()[:200]).ratio()


def in_units(differences: Sequence[Difference], earlier: Json) -> list[Unit]:
    """Groups the differences that make up one edit, such as the two halves of a rename."""
    removed = {each.path for each in differences if each.new is None}

    def was_emptied(path: Path) -> bool:
        return sum(each[:-1] == path for each in removed) == len(read(earlier, path) or ())

    def belong_together(one: Difference, other: Difference) -> bool:
        if _command_line_of(one) and _command_line_of(one) == _command_line_of(other):
            return True  # Two harmless halves of a command line can make a harmful whole.
        if one.old and one.new and (one.old, one.new) == (other.new, other.old):
            return True  # Two values were swapped.
        if one.path[:-1] != other.path[:-1]:
            return False
        if one.new is None and other.new is None:
            return was_emptied(one.path[:-1])
        return _replaces(one, other) or _replaces(other, one)

    units: list[Unit] = []
    for difference in differences:
        linked = [unit for unit in units if any(belong_together(each, difference) for each in unit)]
        units = [unit for unit in units if unit not in linked]
        units.append((*(each for unit in linked for each in unit), difference))
    return units


def _replaces(added: Difference, removed: Difference) -> bool:
    """Whether a new entry of a map or list is a removed one under another name, or takes its place."""
    if added.old is not None or removed.new is not None:
        return False
    has_a_similar_name = _likeness(holder_of(removed.path), holder_of(added.path)) > ALIKE
    is_renamed = has_a_similar_name or _without_name(removed.old) == _without_name(added.new)
    return is_renamed or _INDEPENDENT.isdisjoint(added.path[-2:-1])


def _command_line_of(difference: Difference) -> Path:
    return next((difference.path[:at] for at, part in enumerate(difference.path) if part in ("command", "args")), ())


def _without_name(value: object) -> object:
    return {key: each for key, each in value.items() if key != "name"} if isinstance(value, dict) else value


def without(obj: Json, differences: Iterable[Difference]) -> Json:
    """A copy of the object with these differences taken back."""
    result, runs = deepcopy(obj), dict[Path, list[Difference]]()
    # Removals first, then insertions from the left, puts every list item at its recorded index.
    for each in sorted(differences, key=lambda each: (each.old is not None, each.index or 0)):
        if each.positions is None:
            put(result, each.path, deepcopy(each.old), each.index)
        else:
            runs.setdefault(each.path, []).append(each)
    # The innermost go first, while the positions in their paths still hold.
    for path in sorted(runs, key=len, reverse=True):
        present = read(result, path)
        items = present.split("\n") if isinstance(present, str) else present
        for run in reversed(runs[path]):
            kept = [item for at, item in enumerate(items) if at not in (run.positions or ())]
            items = [*kept[: run.index], *run.old, *kept[run.index :]]
        put(result, path, "\n".join(items) if isinstance(present, str) else items)
    return result


def inverses_of(obj: Json, differences: Sequence[Difference]) -> list[Change]:
    """The changes that take these differences back: one for each field, file or list that holds some."""
    mended = without(obj, differences)
    places = {each.path: each.index if each.positions is None else None for each in differences}
    outermost = [path for path in places if not any(path[:depth] in places for depth in range(len(path)))]
    return [Change(path=path, old=read(obj, path), new=read(mended, path), index=places[path]) for path in outermost]


def _words_in(value: object) -> set[str]:
    return {word for text in texts_in(value) for word in WORD.findall(text[:2000])}


def texts_in(value: object) -> Iterator[str]:
    """Every string and number within a value."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from texts_in(inner)
    elif value is not None and not isinstance(value, bool):
        yield str(value)
