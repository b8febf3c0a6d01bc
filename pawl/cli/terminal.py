"""Terminal output that never interprets markup. Results go to standard output, and progress to standard error."""

import json

from pydantic import BaseModel
from rich.console import Console
from rich.text import Text

from pawl.domain.objects import Json
from pawl.domain.redaction import printable

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

GOOD = frozenset({"healthy", "resolved", "committed", "recovered", "verified"})
FINE = frozenset({"undone", "not_applied", "improved", "awaiting_approval", "unchanged", "unknown", "resume_ready"})


def plain(text: object, style: str = "") -> Text:
    """Styled text, with its control characters replaced."""
    return Text.assemble((printable(str(text)), style))


def state(word: str) -> Text:
    """An outcome, state or verdict, in green, yellow or red."""
    return plain(word, "bold green" if word in GOOD else "bold yellow" if word in FINE else "bold red")


def print_json(document: BaseModel | Json) -> None:
    print(json.dumps(document.model_dump(mode="json") if isinstance(document, BaseModel) else document, indent=2))
