"""Turns validation errors into messages that say what is wrong, where, and what was probably meant.

No message quotes a value, because any value may be a secret.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Protocol, get_args

from pydantic import BaseModel
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

MAX_SHOWN = 5
MAX_LOCATED = 200
UNKNOWN_KEY = ("extra_forbidden", "invalid_key")
PLAIN = dict.fromkeys(UNKNOWN_KEY, "no such setting") | {
    "missing": "is required",
    "model_type": "expected key: value pairs",
}

Place = tuple[str, ...]


class HasErrors(Protocol):
    """A validation error of pydantic or FastAPI."""

    def errors(self) -> Sequence[Any]: ...


@dataclass(frozen=True)
class LocatedError:
    line: int
    place: Place
    kind: str
    problem: str


def explain(error: HasErrors) -> str:
    """Pydantic's errors on one line."""
    return "; ".join(
        ": ".join(filter(None, [".".join(map(str, each["loc"])), _problem(each)]))
        for each in error.errors()[:MAX_SHOWN]
    )


def explain_by_line(error: HasErrors, document: Node, model: type[BaseModel]) -> str:
    """Pydantic's errors for a YAML file, each with its line number, and a suggestion for each unknown key."""
    mistakes = [_located(each, document) for each in error.errors()[:MAX_LOCATED]]
    unknown = [mistake.place for mistake in mistakes if mistake.kind in UNKNOWN_KEY][:MAX_SHOWN]
    meant = {(*place[:-1], match) for place in unknown for match in _closest(place[-1], _keys_at(model, place[:-1]))}
    messages: dict[Place, str] = {}
    for mistake in sorted(mistakes, key=lambda each: (each.line, each.kind != "value_error")):
        place = mistake.place
        # A misspelt key also goes missing, and fails the other forms that its section may take.
        follows = (mistake.kind == "missing" and place in meant) or any(place == each[:-1] for each in unknown)
        if not follows and len(messages) < MAX_SHOWN:
            hint = f" ({_suggestion(model, place)})" if mistake.kind in UNKNOWN_KEY else ""
            where = f"line {mistake.line}: {'.'.join(map(_shown, place))}: " if place else ""
            messages.setdefault(place, f"{where}{mistake.problem}{hint}")
    return "; ".join(messages.values())


def yaml_problem(error: Exception) -> str:
    # The library's own text quotes the line.
    if mark := getattr(error, "problem_mark", None):
        problem = str(getattr(error, "problem", "")).split(" with value ")[0]
        problem = re.sub(r"(alias|tag|handle) '.*", r"\1", problem)
        problem = problem.replace("but found another document", "`---` begins a second document, and only one is read")
        return f"line {mark.line + 1}, column {mark.column + 1}: {problem}"
    if isinstance(error, YAMLError):
        return " ".join(str(error).split())
    return "it has a %YAML version other than 1.1 and 1.2, or a key or value that does not fit its type"


def _problem(finding: Any) -> str:
    return PLAIN.get(finding["type"], str(finding["msg"]).removeprefix("Value error, "))


def _located(finding: Any, node: Node) -> LocatedError:
    line, place, parts = node.start_mark.line, [], [str(part) for part in finding["loc"]]
    for depth, part in enumerate(parts, 1):
        if found := entry_of(node, part):
            line, node = found[0].start_mark.line, found[1]
        # Pydantic also names the branch of a union, which is no key of the document.
        if found or (depth == len(parts) and finding["type"] in ("missing", *UNKNOWN_KEY)):
            place.append(part)
    return LocatedError(line + 1, tuple(place), finding["type"], _problem(finding))


def entry_of(node: Node, part: str) -> tuple[Node, Node] | None:
    """The node at which an entry begins, and the node of its value."""
    if isinstance(node, SequenceNode) and part.isdecimal() and int(part) < len(node.value):
        return node.value[int(part)], node.value[int(part)]
    entries = node.value if isinstance(node, MappingNode) else []
    return next(((key, value) for key, value in reversed(entries) if key.value == part), None)


def _shown(key: str) -> str:
    """A key, cut short where a value may follow. Without a space after its colon, `{token:abc}` is one key."""
    word = re.split(r"[:=\s]", key)[0][:60]
    return word if word == key else f"{word}..."


def _suggestion(model: type[BaseModel], place: Place) -> str:
    key, known = place[-1], _keys_at(model, place[:-1])
    if (word := re.split(r"[:=\s]", key)[0]) in known:
        return f"write `{word}: VALUE`, with a colon and a space"
    sections = [".".join(section) or "the top level" for section, name in _all_keys(model) if name == key]
    guesses = [f"did you mean {match}?" for match in _closest(key, known)]
    guesses += [f"it belongs under {' or '.join(sections)}"] if 0 < len(sections) <= 2 else []
    return " Or ".join(guesses) or f"expected one of: {', '.join(known)}"


def _closest(key: str, known: list[str]) -> list[str]:
    return get_close_matches(key[:60].lower(), known, n=1)


def _keys_at(model: type[BaseModel], place: Place) -> list[str]:
    wanted = tuple(part for part in place if not part.isdecimal())
    return [name for section, name in _all_keys(model) if section == wanted]


def _all_keys(annotation: Any, section: Place = ()) -> Iterator[tuple[Place, str]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        for name, field in annotation.model_fields.items():
            yield section, name
            yield from _all_keys(field.annotation, (*section, name))
    for inner in get_args(annotation):
        yield from _all_keys(inner, section)
