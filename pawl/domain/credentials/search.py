"""Every credential in a text, under however many layers of escaping."""

import html
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator

from pawl.domain.credentials import Span
from pawl.domain.credentials.assignments import assigned_in
from pawl.domain.credentials.documents import parsed_from
from pawl.domain.credentials.names import credential_in, meaning_of
from pawl.domain.credentials.places import placed_in
from pawl.domain.credentials.tokens import tokens_in

LAYERS = 4
"""How many layers of escaping are searched. A request's JSON, quoted in an error in a JSON log, has two."""
_ENCODED = re.compile(
    r"""\\(?:u00[0-7][0-9a-fA-F]|["'\\/nrt])|%[2-7][0-9A-F]|&(?:quot|apos|lt|gt|amp|#34|#39);"""
    r"|[\x1b\ufffd]\[[0-9;]{0,20}m"
)
"""The escapes of JSON, URLs and XML, and terminal colour codes, also after `printable` has altered them."""


def spans_in_text(text: str) -> list[Span]:
    """Where the credentials in a text are, in order and without overlaps."""
    return merged(_through_escapes(text, LAYERS))


def spans_in_value(value: str, name: str) -> list[Span]:
    """Where the credentials are in the whole value of a field, variable or key, which may be a file."""
    if whole := credential_in(value, meaning_of(name)):
        return [whole]
    is_structured = "\n" in value.strip() or value.lstrip().startswith(("{", "["))
    return merged([*_through_escapes(value, LAYERS), *(parsed_from(value) if is_structured else [])])


def merged(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        elif start < end:
            joined.append((start, end))
    return joined


def _through_escapes(text: str, layers: int) -> Iterator[Span]:
    for search in (assigned_in, placed_in, tokens_in):
        yield from search(text)
    if layers and _ENCODED.search(text):
        plain, original = _unescaped(text)
        yield from ((original(start), original(end)) for start, end in _through_escapes(plain, layers - 1))


def _unescaped(text: str) -> tuple[str, Callable[[int], int]]:
    """The text with one layer taken off, and a function from a position in it to the original position."""
    positions, shifts = [0], [0]

    def decode(escape: re.Match[str]) -> str:
        plain = _decoded(escape[0])
        shifts.append(shifts[-1] + len(escape[0]) - len(plain))
        positions.append(escape.end() - shifts[-1])
        return plain

    return _ENCODED.sub(decode, text), lambda at: at + shifts[bisect_right(positions, at) - 1]


def _decoded(escape: str) -> str:
    if escape.startswith(("%", "\\u")):
        return chr(int(escape[-2:], 16))
    if escape.startswith("\\"):
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])
    return html.unescape(escape) if escape.startswith("&") else ""
