"""Small text files that people write, on whichever system they saved them."""

import json
from pathlib import Path

from pawl.domain.errors import UsageError

MAX_BYTES = 1_000_000


def expanded(path: Path | str) -> Path:
    """Replaces `~` with the home directory. As in a shell, the `~name` of an unknown user stays as it is."""
    try:
        return Path(path).expanduser()
    except (RuntimeError, ValueError):
        return Path(path)


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    """Reads at most `limit` bytes of UTF-8 or UTF-16, with or without a byte order mark."""
    try:
        with expanded(path).open("rb") as file:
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
