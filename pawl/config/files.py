"""Reads text files that people write, and refuses YAML that would cost too much time or memory."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pawl.domain.errors import UsageError

MAX_BYTES = 1_000_000


def expand_user(path: Path | str) -> Path:
    """Replaces `~` with the home directory. As in a shell, the `~name` of an unknown user stays as it is."""
    try:
        return Path(path).expanduser()
    except (RuntimeError, ValueError):
        return Path(path)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Reads at most `limit` bytes of UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        with expand_user(path).open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise UsageError(f"cannot read {path}: {error}") from error
    if len(content) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit:,} bytes")
    try:
        # YAML tells its encodings apart by the same rule as JSON.
        return content.decode(json.detect_encoding(content))
    except UnicodeError as error:
        raise UsageError(f"{path} is neither UTF-8 nor UTF-16 text: save it as UTF-8") from error


def odd_spaces_in(text: str) -> str:
    """What to add to an error in YAML, if a tab or a no-break space stands where only a space may. Else empty."""
    found = re.search(r"^ *[\t\xa0]|:\xa0", text, re.MULTILINE)
    if found is None:
        return ""
    line, what = text.count("\n", 0, found.end()) + 1, "a tab" if "\t" in found[0] else "a no-break space"
    return f". Line {line} has {what} where YAML needs a space"


MAX_DEPTH = 64
MAX_VALUES = 100_000
MAX_CHARACTERS = 20_000_000
PLAIN_TAGS = {None, "!"} | {
    f"tag:yaml.org,2002:{tag}" for tag in ("map", "seq", "str", "int", "float", "bool", "null", "merge")
}


def check_yaml_limits(events: Iterable[Any], name: str) -> None:
    """Refuses a YAML document that is too deep or too large, before anything is built from it.

    It takes the parser events of PyYAML or ruamel.yaml, which name them alike. An alias counts as the value that it
    repeats.
    """
    values = characters = 0
    sizes: dict[str, tuple[int, int]] = {}
    unclosed: list[tuple[str, int, int]] = []
    for event in events:
        kind, where = type(event).__name__, f"{name}: line {event.start_mark.line + 1}" if event.start_mark else name
        if getattr(event, "tag", None) not in PLAIN_TAGS:
            raise UsageError(f"{where}: a tag is not allowed here. Quote a value that begins with !")
        if kind == "AliasEvent":
            if any(anchor == event.anchor for anchor, _, _ in unclosed):
                raise UsageError(f"{where}: an alias refers to the value that holds it")
            repeated = sizes.get(event.anchor, (1, 0))
            values, characters = values + repeated[0], characters + repeated[1]
        elif kind == "ScalarEvent":
            sizes[event.anchor] = (1, len(event.value))
            values, characters = values + 1, characters + len(event.value)
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            unclosed.append((event.anchor, values, characters))
            values += 1
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            anchor, values_before, characters_before = unclosed.pop()
            sizes[anchor] = (values - values_before, characters - characters_before)
        if len(unclosed) > MAX_DEPTH:
            raise UsageError(f"{where}: it is nested too deeply: the limit is {MAX_DEPTH} levels")
        if values > MAX_VALUES or characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values" if values > MAX_VALUES else f"{MAX_CHARACTERS:,} characters"
            raise UsageError(f"{where}: with its aliases written out, it is larger than the limit of {limit}")
