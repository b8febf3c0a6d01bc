"""Redacts what an external agent is told, as for Pawl's own model, and shortens it to fit a context window."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import Any

from pydantic_core import to_jsonable_python

from pawl.agents.model.clerk import Clerk
from pawl.domain.errors import PawlError
from pawl.domain.objects import Json
from pawl.domain.redaction import redact_text

ROOM = 30_000
"""Characters of JSON in one answer."""
ALLOWANCES = ((100, 4_000), (30, 1_000), (20, 300), (5, 200), (2, 100))
"""Items in a list and characters in a text. The first that makes the answer fit is used."""
MAX_KEYS = 30


def disclosed(document: Json, clerks: Sequence[Clerk] = ()) -> Json:
    """The document, redacted and then shortened. In the other order, half a credential could survive."""
    whole = _scrubbed(document, clerks)
    for items, characters in ALLOWANCES:
        shown: Json = _shortened(whole, items, characters)
        if len(json.dumps(shown, ensure_ascii=False, default=to_jsonable_python)) <= ROOM:
            break
    return {**shown, "cut": shown != whole}


@contextmanager
def errors_through(clerk: Clerk) -> Iterator[None]:
    """Redacts the errors that the block raises, since the API server's refusals quote the objects concerned."""
    try:
        yield
    except PawlError as error:
        error.args = (clerk.scrub(str(error)),)
        raise


def _scrubbed(value: Any, clerks: Sequence[Clerk]) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item, clerks) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, clerks) for item in value]
    if not isinstance(value, str) or isinstance(value, Enum):
        return value
    for clerk in clerks:
        value = clerk.scrub(value)
    return value if clerks else redact_text(value)


def _shortened(value: Any, items: int, characters: int) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item, items, characters) for key, item in [*value.items()][: max(items, MAX_KEYS)]}
    if isinstance(value, list):
        return [_shortened(item, items, characters) for item in value[:items]]
    if isinstance(value, str) and len(value) > characters:
        return f"{value[:characters]}... ({len(value) - characters} more characters)"
    return value
