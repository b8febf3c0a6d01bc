"""Renders a change's writes as the lines of a diff."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from pawl.domain.objects import Json
from pawl.service.views import FieldChangeView, WriteView


class DiffLine(NamedTuple):
    sign: str
    """`+`, `-`, or a space."""
    text: str


def heading_of(write: WriteView) -> str:
    return f"{write.verb} {write.target}"


def lines_of(write: WriteView, backwards: bool = False) -> Iterator[DiffLine]:
    """The diff of one write. With `backwards`, the diff of its undo."""
    for change in write.changes:
        yield from lines_of_field(change, backwards)
    if write.object is not None:
        yield from (DiffLine("-" if backwards else "+", line) for line in _json(write.object, indent=2).split("\n"))
    for step, container in job_containers(write):
        if step == "inverse" or not backwards:
            yield DiffLine(" ", f"{step}, in {container.get('image')}: {_json(container['command'])}")


def job_containers(write: WriteView) -> Iterator[tuple[str, Json]]:
    """Each step of a runbook, with the container of the Job that runs it."""
    for step, job in write.jobs or ():
        yield step, job["spec"]["template"]["spec"]["containers"][0]


def lines_of_field(change: FieldChangeView, backwards: bool = False) -> Iterator[DiffLine]:
    field, values = change.field, {"old": change.old, "new": change.new}
    sides = (("-", "new"), ("+", "old")) if backwards else (("-", "old"), ("+", "new"))
    if not change.lines:
        yield from (
            DiffLine(sign, f"{field}: {_json(values[side])}") for sign, side in sides if values[side] is not None
        )
        return
    yield DiffLine(" ", f"{field}:")
    for sign, side in sides:
        for number, text in zip(change.lines[side], values[side].split("\n"), strict=False):
            yield DiffLine(sign, f"  {number}: {' '.join(text.splitlines())}")


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
