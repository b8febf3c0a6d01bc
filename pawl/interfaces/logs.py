"""The service's log: one JSON object a line, on standard error, with credentials masked."""

import json
import logging
from typing import Any

from pythonjsonlogger.json import JsonFormatter

from pawl.domain.redaction import redact


class _Masking(JsonFormatter):
    def process_log_record(self, log_data: dict[str, Any]) -> dict[str, Any]:
        log_data.pop("color_message", None)
        # An extra field may be any object, whose text would otherwise be taken only after the masking.
        return dict(redact(json.loads(self.jsonify_log_record(log_data))))


def log_as_json(verbose: bool) -> None:
    """Sends the log to standard error as one JSON object a line, with credentials masked."""
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(_Masking("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp="time"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("pawl").setLevel(logging.DEBUG if verbose else logging.INFO)
    # A burst of requests opens more connections than the pool keeps. None fails for it.
    logging.getLogger("urllib3.connectionpool").addFilter(lambda record: "pool is full" not in str(record.msg))
