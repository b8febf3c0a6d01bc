"""Prints `pawl changes` as text."""

from collections.abc import Iterator
from datetime import datetime

from rich.text import Text

from pawl.cli.reporting import field_lines
from pawl.cli.terminal import out, plain
from pawl.service.changes import EditView, TimelineView


def print_timeline(timeline: TimelineView) -> None:
    for line in _lines(timeline):
        out.print(line)


def _lines(timeline: TimelineView) -> Iterator[Text]:
    onset = timeline.symptoms_since
    entries = [(_time(edit.at), list(_edit_lines(edit))) for edit in timeline.changes]
    if onset:
        entries.append((_time(onset), [plain("the symptoms began", "bold red")]))
    for at, (first, *rest) in sorted(entries, key=lambda entry: entry[0]):
        yield plain(f"{at:<21}", "dim") + first
        yield from (plain(" " * 23) + line for line in rest)
    if not timeline.changes:
        yield plain(f"No change in {timeline.namespace} is on record for this time.")
    if timeline.older:
        yield plain(f"{timeline.older} older changes are left out: widen --minutes to see them.", "dim")
    yield from (plain(f"note: {note}", "dim") for note in timeline.notes)


def _time(at: datetime | None) -> str:
    return f"{at:%Y-%m-%dT%H:%M:%SZ}" if at else "unknown time"


def _edit_lines(edit: EditView) -> Iterator[Text]:
    author = f" by {edit.author}" if edit.author else ""
    what, comma, caveat = edit.what.partition(",")
    headline = plain(edit, "bold") + plain(f" {what}{author}{comma}{caveat}")
    yield headline + plain(f" ({edit.source})" if edit.fields else "", "dim")
    for field in edit.fields:
        yield from field_lines(field)
