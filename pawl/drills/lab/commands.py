"""Runs other programs, with a time limit and a readable failure."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from pawl.drills.lab.errors import LabError

SHOWN_LINES = 8


def run(
    *command: str | Path,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    pass_fds: Sequence[int] = (),
    timeout: float = 60,
) -> str:
    """Return what `command` prints. `env` adds to this process's environment."""
    name = " ".join([Path(command[0]).name, *map(str, command[1:4])])
    try:
        result = subprocess.run(
            command,
            input=stdin,
            env={**os.environ, **(env or {})},
            cwd=cwd,
            pass_fds=pass_fds,
            timeout=timeout,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
    except subprocess.TimeoutExpired as error:
        raise LabError(f"`{name}` did not finish in {timeout:g} s") from error
    except OSError as error:
        raise LabError(f"could not run `{name}`: {error.strerror}") from error
    if result.returncode:
        raise LabError(f"`{name}` failed: {last_lines(result.stderr or result.stdout)}")
    return result.stdout


def succeeds(*command: str | Path, timeout: float = 20) -> bool:
    try:
        run(*command, timeout=timeout)
    except LabError:
        return False
    return True


def last_lines(text: str) -> str:
    return "\n".join(text.strip().splitlines()[-SHOWN_LINES:])
