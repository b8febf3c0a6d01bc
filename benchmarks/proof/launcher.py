"""Runs the real `pawl` command in a process that stops at each durable boundary, for its parent to kill or let go."""

import gc
import math
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

from benchmarks.proof.boundaries import Boundary, Tracer
from pawl.cli.main import main

Aim = Callable[[Boundary], float | None]
"""Seconds from this boundary until the kill, or None to let the process go on. Zero kills it where it stands."""

TIMEOUT = 400
# Importing takes longer than most of these processes live, so they are forked from a server that has done it once.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([__name__, "pawl.cli.approval_prompt", "pawl.cli.progress", "pawl.service.repair"])


@dataclass
class Life:
    arguments: Sequence[str]
    crossed: list[Boundary] = field(default_factory=list)
    status: int | None = None
    shot: bool = False
    at_boundary: bool = False
    output: str = ""

    @property
    def killed(self) -> bool:
        """Whether the kill ended the process. A signal that came after it had ended by itself does not count."""
        return self.shot and self.status == -signal.SIGKILL


def spare(_: Boundary) -> None:
    """The aim that never kills."""


def launch(
    arguments: Sequence[str],
    environment: Mapping[str, str],
    log: Path,
    aim: Aim = spare,
    tamper: Callable[[], None] | None = None,
) -> Life:
    """Runs `pawl` until it ends or is killed. `tamper` runs inside the process, before Pawl does."""
    ours, theirs = FORKS.Pipe()
    process = FORKS.Process(target=_run_pawl, args=(arguments, {**os.environ, **environment}, log, theirs, tamper))
    life = Life(arguments)
    process.start()
    theirs.close()
    try:
        _follow(life, ours, aim)
        if not life.shot:
            process.join(TIMEOUT)
    finally:
        process.kill()
        process.join(TIMEOUT)
        ours.close()
    life.status, life.output = process.exitcode, log.read_text()
    return life


def _follow(life: Life, pipe: Connection, aim: Aim) -> None:
    """Follows the process from boundary to boundary, until it ends or is due to be killed."""
    kill_at = math.inf
    with suppress(EOFError, ConnectionError):
        while (left := kill_at - time.monotonic()) > 0 and pipe.poll(min(left, TIMEOUT)):
            life.crossed.append(boundary := pipe.recv())
            delay = aim(boundary)
            if delay == 0:
                life.at_boundary = True
                break
            kill_at = min(kill_at, time.monotonic() + (delay or math.inf))
            pipe.send(None)
        if not life.at_boundary and math.isinf(kill_at):
            raise TimeoutError(f"pawl {' '.join(life.arguments)} has stored nothing for {TIMEOUT} s")
        life.shot = True


def _run_pawl(
    arguments: Sequence[str],
    environment: dict[str, str],
    log: Path,
    pipe: Connection,
    tamper: Callable[[], None] | None,
) -> None:
    gc.freeze()  # A garbage collection would copy every page shared with the fork server.
    with log.open("w") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ.clear()
    os.environ.update(environment)
    one_at_a_time = threading.Lock()

    def report(boundary: Boundary) -> None:
        with one_at_a_time:
            pipe.send(boundary)
            pipe.recv()

    if tamper:
        tamper()
    Tracer(report).install()
    sys.argv = ["pawl", *arguments]
    main()
