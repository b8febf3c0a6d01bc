"""Live progress: a line for each stage, one that updates in place while Pawl measures, and one for any long silence."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rich.live import Live
from rich.text import Text

from pawl.cli.repair_output import cause_lines, change_lines
from pawl.cli.terminal import err, plain
from pawl.domain.redaction import redact_text
from pawl.domain.reports import ProgressEvent
from pawl.service.views import DryRunView
from pawl.tools.terminal import TERMINAL

LOG_INTERVAL = 5
"""Seconds between routine lines when standard error is not a terminal, so that they cannot be overwritten."""
LONGEST_SILENCE = 15
LONGEST_SILENCE_AT_A_TERMINAL = 3
MARGIN = 17


class Progress:
    """A listener that prints a run's progress to standard error, and says that it is still at work during a silence."""

    def __init__(self, doing: str = "working") -> None:
        self._started_at = self._printed_at = self._heard_at = time.monotonic()
        self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        self._reminder = ProgressEvent("wait", f"still {doing}", routine=True)
        self._lock, self._ended = threading.RLock(), threading.Event()

    def __enter__(self) -> "Progress":
        threading.Thread(target=self._break_silences, name="progress", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        with self._lock, suppress(OSError, SystemExit):
            self._live.stop()

    def __call__(self, event: ProgressEvent) -> None:
        with self._lock:
            self._heard_at = time.monotonic()
            self._reminder = event if event.routine else ProgressEvent(event.stage, "still working", routine=True)
            self._show(event)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the terminal to the caller, to print a result or to ask a question."""
        with self._lock:
            self._live.stop()
            yield
            self._heard_at = time.monotonic()

    def _break_silences(self) -> None:
        limit = LONGEST_SILENCE_AT_A_TERMINAL if err.is_terminal else LONGEST_SILENCE
        while not self._ended.wait(1):
            with TERMINAL, self._lock:
                since = self._heard_at if err.is_terminal else max(self._heard_at, self._printed_at)
                if time.monotonic() - since >= limit and not self._ended.is_set():
                    self._show(self._reminder)

    def _show(self, event: ProgressEvent) -> None:
        now = time.monotonic()
        lines = list(map(plain, redact_text(event.text).split("\n")))
        if event.cause:
            # The report gives the evidence. Only someone who may be asked to approve needs it sooner.
            lines = list(cause_lines(event.cause))[: None if sys.stdin and sys.stdin.isatty() else 1]
        if event.preview:
            lines += change_lines(DryRunView.of(event.preview))
        heading = plain(f"{now - self._started_at:5.1f}s ", "dim") + plain(event.stage.ljust(MARGIN - 7), "bold cyan")
        # A terminal that has gone away must not stop an undo. On a broken pipe, rich raises SystemExit.
        with suppress(OSError, SystemExit):
            if event.routine and err.is_terminal:
                self._live.start()
                self._live.update(heading + lines[0], refresh=True)
            elif not event.routine or now - self._printed_at >= LOG_INTERVAL:
                self._live.stop()
                self._printed_at = now
                for index, line in enumerate(lines):
                    err.print((Text(" " * MARGIN) if index else heading) + line)
