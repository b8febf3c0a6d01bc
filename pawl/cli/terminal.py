"""Prints text, tables and JSON, and never interprets markup. Results go to standard output, progress to standard
error.
"""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import yaml
from pydantic import BaseModel
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pawl.cli.invocation import invocation
from pawl.domain.objects import Json
from pawl.domain.redaction import printable

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

GOOD = frozenset({"healthy", "resolved", "committed", "recovered", "harmless", "verified"})
FINE = frozenset(
    {"undone", "not_applied", "improved", "awaiting_approval", "awaiting_merge", "unchanged", "unknown", "resume_ready"}
)


def plain(text: object, style: str = "") -> Text:
    """Styled text, with its control characters replaced."""
    return Text.assemble((printable(invocation.reworded(str(text))), style))


def state(word: str) -> Text:
    """An outcome, state or verdict, in green, yellow or red."""
    return plain(word, "bold green" if word in GOOD else "bold yellow" if word in FINE else "bold red")


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that only other readers take for a number or a boolean, such as 1e3, 0o7 and y."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"([-+.0-9][-+.\w]*|[yYnN])$"), None)


def print_json(document: BaseModel | Json) -> None:
    """Prints a document as JSON, or as YAML after `-o yaml`."""
    text = json.dumps(document.model_dump(mode="json") if isinstance(document, BaseModel) else document, indent=2)
    if invocation.format == "yaml":
        text = yaml.dump(json.loads(text), Dumper=_Dumper, sort_keys=False, width=UNWRAPPED).rstrip("\n")
    print(text)


if TYPE_CHECKING:
    from pawl.service.manual_actions import CatalogView

UNWRAPPED = 10_000


def print_actions(catalog: "CatalogView") -> None:
    flags = ("reversible", "requires_approval", "executable", "has_dry_run")
    for action in catalog.actions:
        out.print(plain(action.name, "bold") + plain(f"  {action.summary}"))
        kinds = ", ".join(action.kinds).replace("*", "any kind")
        out.print(f"  on: {kinds}; takes: {', '.join(action.parameters) or 'nothing'}")
        out.print("  " + ", ".join(f"{flag}: {'yes' if getattr(action, flag) else 'no'}" for flag in flags))
    namespaces = catalog.writable_namespaces
    where = "outside protected namespaces" if namespaces is None else f"in: {', '.join(namespaces) or 'no namespace'}"
    out.print(
        f"\nThis deployment allows writes {where}." if catalog.writes_allowed else "\nThis deployment allows no writes."
    )


def print_table(title: str, rows: Sequence[Iterable[str | Text]]) -> None:
    if not rows:
        return
    table = Table.grid(padding=(0, 2))
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
    out.print(plain(f"\n{title}", "underline"))
    # An id that is wrapped or cut cannot be copied.
    for line in out.render_lines(table, out.options.update(width=UNWRAPPED), pad=False):
        text = Text.assemble("  ", *((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        out.print(text)


def short_time(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%m-%d %H:%M:%SZ")
