"""One JSON object a line."""

import json
import sys
from datetime import UTC, datetime


def write(level: str, message: str, **fields: object) -> None:
    now = datetime.now(UTC).isoformat(timespec="milliseconds")
    line = {"ts": now, "level": level, "logger": f"courier.{sys.argv[1]}", "msg": message, **fields}
    sys.stdout.write(json.dumps(line, default=str) + "\n")
