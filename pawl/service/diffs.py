"""Renders a change's writes as the lines of a diff."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from pawl.domain.objects import Json


class Line(NamedTuple):
    sign: str
    """`+`, `-`, or a space."""
    text: str


def heading_of(write: Json) -> str:
    return f"{write['verb']} {write['target']['kind'].lower()}/{write['target']['name']}"


def lines_of(write: Json, backwards: bool = False) -> Iterator[Line]:
    """The diff of one write. With `backwards`, the diff of its undo."""
    for change in write["changes"]:
        yield from lines_of_field(change, backwards)
    if "object" in write:
        yield from (Line("-" if backwards else "+", line) for line in _json(write["object"], indent=2).split("\n"))
    for step, job in write.get("jobs", {}).items():
        if step == "inverse" or not backwards:
            container = job["spec"]["template"]["spec"]["containers"][0]
            yield Line(" ", f"{step}, in {container.get('image')}: {_json(container['command'])}")


def lines_of_field(change: Json, backwards: bool = False) -> Iterator[Line]:
    field = change["field"]
    sides = (("-", "new"), ("+", "old")) if backwards else (("-", "old"), ("+", "new"))
    if "lines" not in change:
        yield from (Line(sign, f"{field}: {_json(change[side])}") for sign, side in sides if change[side] is not None)
        return
    yield Line(" ", f"{field}:")
    for sign, side in sides:
        for number, text in zip(change["lines"][side], change[side].split("\n"), strict=False):
            yield Line(sign, f"  {number}: {' '.join(text.splitlines())}")


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
