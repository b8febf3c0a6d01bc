"""Turns the flags that say where to work into the options of a use case."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pawl.cli.progress import Progress
from pawl.cli.terminal import err, plain
from pawl.config.trust import NAME
from pawl.service.options import Options, trusted_files


def options_of(config: Path | None, context: str | None = None) -> Options:
    return Options(config, context, find_config=cache(_config_in_this_directory))


@contextmanager
def with_progress(config: Path | None, context: str | None, doing: str = "working") -> Iterator[Options]:
    """Options whose progress goes to standard error. `doing` says what a wait before the first event is for."""
    with Progress(doing) as progress:
        yield Options(config, context, progress, find_config=cache(_config_in_this_directory))


def _config_in_this_directory() -> Path | None:
    if not os.path.isfile(NAME):  # noqa: PTH113 (Path's raises in a directory that is closed)
        return None
    if (path := Path(NAME).absolute()) in trusted_files():
        err.print(plain(f"Using ./{NAME}.", "dim"))
        return path
    err.print(plain(f"Ignoring ./{NAME}, which you have not trusted. Read it, then run `pawl config trust`.", "yellow"))
    return None
