"""Durations as people write them, in the configuration and on the command line: 90s, 2m or 1h30m."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema, core_schema

UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?(ms|[smhdw])"
PATTERN = f"^(?:{_PART} ?)+$"
EXAMPLES = "such as 90s, 30m, 1h30m or 2d"


def seconds_in(text: str) -> float | None:
    """The seconds in a duration. None if the text is not one, as when it has no unit. 2M could mean months."""
    text = text.strip()
    if not re.fullmatch(PATTERN, text):
        return None
    return sum(float(number) * UNITS[unit] for number, unit in re.findall(_PART, text))


def as_duration(seconds: float) -> str:
    """The duration that `seconds_in` reads back, such as 1h30m."""
    parts = []
    for unit in "dhm":
        count, seconds = divmod(seconds, UNITS[unit])
        parts += [f"{count:.0f}{unit}"] if count else []
    return "".join(parts) + (f"{seconds:g}s" if seconds or not parts else "")


@dataclass(frozen=True)
class Duration:
    """Annotates a number of `unit`s, which may also be written as a duration. It goes after the number's limits."""

    unit: str = "s"

    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_before_validator_function(self._to_number, handler(source))

    def __get_pydantic_json_schema__(self, schema: CoreSchema, handler: GetJsonSchemaHandler) -> JsonSchemaValue:
        number = handler(schema)
        return number | {"type": [number["type"], "string"], "pattern": PATTERN}

    def _to_number(self, given: Any) -> Any:
        if not isinstance(given, str | bool):
            return given
        with suppress(ValueError):
            return float(str(given))
        if (seconds := seconds_in(str(given))) is None:
            bare = "days" if self.unit == "d" else "seconds"
            raise ValueError(f"expected a number of {bare}, or a duration {EXAMPLES}")
        return seconds / UNITS[self.unit]
