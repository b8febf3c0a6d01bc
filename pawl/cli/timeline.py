"""`pawl changes`, as a person reads it."""

from collections.abc import Iterator

from rich.text import Text

from pawl.cli.reporting import field_lines
from pawl.cli.terminal import out, plain
from pawl.domain.objects import Json


def print_timeline(document: Json) -> None:
    for line in _lines(document):
        out.print(line)


def _lines(document: Json) -> Iterator[Text]:
    onset = document["symptoms_since"]
    entries = [(edit["at"] or "unknown time", list(_edit_lines(edit))) for edit in document["changes"]]
    if onset:
        entries.append((onset, [plain("the symptoms began", "bold red")]))
    for at, (first, *rest) in sorted(entries, key=lambda entry: entry[0]):
        yield plain(f"{at:<21}", "dim") + first
        yield from (plain(" " * 23) + line for line in rest)
    if not document["changes"]:
        yield plain(f"No change in {document['namespace']} is on record for this time.")
    if document["older"]:
        yield plain(f"{document['older']} older changes are left out: widen --minutes to see them.", "dim")
    yield from (plain(f"note: {note}", "dim") for note in document["notes"])


def _edit_lines(edit: Json) -> Iterator[Text]:
    author = f" by {edit['author']}" if edit["author"] else ""
    what, comma, caveat = edit["what"].partition(",")
    headline = plain(f"{edit['kind'].lower()}/{edit['name']}", "bold") + plain(f" {what}{author}{comma}{caveat}")
    yield headline + plain(f" ({edit['source']})" if edit["fields"] else "", "dim")
    for field in edit["fields"]:
        yield from field_lines(field)
