"""Settings from the environment. One with no default is required."""

import os


def text(name: str, default: str | None = None) -> str:
    value = os.environ.get(name, default)
    if value is None:
        raise LookupError(f"environment variable {name} is not set")
    return value


def number(name: str, default: int | None = None) -> int:
    value = text(name, None if default is None else str(default))
    try:
        return int(value)
    except ValueError:
        raise ValueError(f"{name}: {value!r} is not an integer") from None


def duration(name: str, default_ms: int) -> float:
    """A setting in milliseconds, as seconds."""
    return number(name, default_ms) / 1000


def flag(name: str) -> bool:
    return text(name, "false").lower() in ("1", "true", "yes", "on")
