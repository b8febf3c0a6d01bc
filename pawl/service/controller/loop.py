"""A control loop: work that repeats on a thread of its own, and survives any error."""

import threading
import time
from collections.abc import Callable

from pawl.domain.errors import PawlError, StoppingError
from pawl.ledger.database import OUTAGE_PATIENCE
from pawl.service.controller.context import log

STUCK_AFTER = 600
DATABASE_PATIENCE = 2
"""Seconds for which a loop retries PostgreSQL. It is short, so that an outage soon shows as a failing loop."""


def describe_error(error: Exception) -> str:
    return str(error) if isinstance(error, PawlError) else f"{type(error).__name__}, which is a bug in Pawl"


def log_failure(what: str, error: Exception, **facts: str) -> None:
    traceback = None if isinstance(error, PawlError) else error
    log.error("%s failed: %s", what, describe_error(error), exc_info=traceback, extra=facts)


class Loop:
    """Runs a step over and over on a thread of its own, and survives any error."""

    def __init__(self, name: str, interval: float, step: Callable[[], object], stopping: threading.Event) -> None:
        """`step` returns something true if there is more to do at once."""
        self.name = name
        self.thread = threading.Thread(target=self._repeat, name=name, daemon=True)
        self._interval, self._step, self._stopping = interval, step, stopping
        self._ended_at = time.monotonic()
        self._error: str | None = None
        self.has_run = False

    @property
    def trouble(self) -> str | None:
        """Why the loop is failing or stuck, or None if it works."""
        stuck = time.monotonic() - self._ended_at > self._interval + STUCK_AFTER
        return f"it has been stuck for over {STUCK_AFTER} s" if stuck else self._error

    def _repeat(self) -> None:
        OUTAGE_PATIENCE.set(DATABASE_PATIENCE)
        while not self._stopping.is_set():
            more = self._once()
            self._ended_at, self.has_run = time.monotonic(), True
            pause = min(max(self._interval, 2), 60) if self._error else self._interval
            self._stopping.wait(0 if more else pause)

    def _once(self) -> object:
        try:
            more = self._step()
        except StoppingError:
            return None
        except Exception as error:  # noqa: BLE001 - It is logged, shown in the metrics, and withholds the heartbeat.
            if describe_error(error) != self._error:
                log_failure(self.name, error)
            self._error = describe_error(error)
            return None
        if self._error:
            log.info("%s works again", self.name, extra={"chore": self.name})
        self._error = None
        return more
