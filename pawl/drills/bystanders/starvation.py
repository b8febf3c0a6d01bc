"""A node short of CPU: now and then its processes stall together. Pausing them burns none of the machine's CPU."""

import fcntl
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from pawl.drills.bystanders.bystander import Bystander
from pawl.drills.lab import Lab, LabError, wait_until
from pawl.drills.lab.commands import succeeds
from pawl.drills.lab.providers import PROVIDERS

STALLS = 5
STALL_SECONDS = 3.5
"""Longer than the applications' probes wait."""
RUNNING_SECONDS = 0.5
LOCK = "starvation.lock"
"""A spell holds it alone, and those who measure share it."""


@contextmanager
def node_unstarved(lab: Lab) -> Iterator[None]:
    """Wait for a spell of starvation to end, and keep the next from starting. A judge measures inside this."""
    with (lab.directory / LOCK).open("a") as lock:
        wait_until(lambda: _try_lock(lock, fcntl.LOCK_SH), "the node's starvation to end")
        yield


def starve(lab: Lab, stalls: int = STALLS) -> bool:
    """One spell, or False if another is under way or someone is measuring.

    A shell in its own session runs it, so that the node is released even if this process is killed.
    """
    pause, resume = PROVIDERS[lab.provider](lab.directory).pause_commands()
    stall = f"{shlex.join(pause)}; sleep {STALL_SECONDS}; {shlex.join(resume)}; sleep {RUNNING_SECONDS}"
    script = "; ".join(["set -e", "trap '' HUP INT TERM", *[stall] * stalls])
    with (lab.directory / LOCK).open("a") as lock:
        if not _try_lock(lock, fcntl.LOCK_EX):
            return False
        try:
            subprocess.run(
                ["sh", "-c", script],
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[lock.fileno()],
                start_new_session=True,
                timeout=60 + stalls * (STALL_SECONDS + RUNNING_SECONDS),
                check=True,
            )
        except (subprocess.SubprocessError, OSError) as error:
            raise LabError("could not pause and resume the lab's node") from error
        finally:
            succeeds(*resume)  # A container engine refuses if the node already runs.
    return True


def _try_lock(lock: TextIO, mode: int) -> bool:
    try:
        fcntl.flock(lock, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class StarvedNode(Bystander):
    """The lab has one node, so every namespace feels it."""

    def start(self) -> None:
        """The first spell comes after a pause, like the rest."""

    def pause(self) -> float:
        return self.random.uniform(60, 240)

    def step(self) -> None:
        while not (starve(self.lab) or self.stopping.wait(5)):
            continue

    def stop(self) -> None:
        """Each spell releases the node itself."""
