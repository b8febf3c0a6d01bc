"""Live progress: a line for each stage, and one that updates in place while Pawl measures."""

import time
from contextlib import suppress

from rich.live import Live
from rich.text import Text

from pawl.cli.repair_output import cause_lines, change_lines
from pawl.cli.terminal import err, plain
from pawl.domain.redaction import redact_text
from pawl.domain.reports import ProgressEvent
from pawl.service.views import DryRunView

LOG_INTERVAL = 5
"""Seconds between routine lines when standard error is not a terminal, so that they cannot be overwritten."""
MARGIN = 17


class Progress:
    """A listener that prints a run's progress to standard error."""

    def __init__(self) -> None:
        self._started_at = self._printed_at = time.monotonic()
        self._live = Live(console=err, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def __call__(self, event: ProgressEvent) -> None:
        # A terminal that has gone away must not stop an undo. On a broken pipe, rich raises SystemExit.
        with suppress(OSError, SystemExit):
            self._show(event)

    def _show(self, event: ProgressEvent) -> None:
        now = time.monotonic()
        lines = list(map(plain, redact_text(event.text).split("\n")))
        if event.cause:
            lines = list(cause_lines(event.cause))
        if event.preview:
            lines += change_lines(DryRunView.of(event.preview))
        heading = plain(f"{now - self._started_at:5.1f}s ", "dim") + plain(event.stage.ljust(MARGIN - 7), "bold cyan")
        if event.routine and err.is_terminal:
            self._live.start()
            self._live.update(heading + lines[0], refresh=True)
        elif not event.routine or now - self._printed_at >= LOG_INTERVAL:
            self._live.stop()
            self._printed_at = now
            for index, line in enumerate(lines):
                err.print((Text(" " * MARGIN) if index else heading) + line)
