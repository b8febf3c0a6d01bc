"""A node short of CPU: now and then its processes stall together. Pausing them burns none of the machine's CPU."""

import fcntl
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from pawl.drills.bystanders.activities import Bystander
from pawl.drills.lab import Lab, LabError, wait_until
from pawl.drills.lab.commands import succeeds
from pawl.drills.lab.provider_selection import PROVIDERS

STALLS = 5
STALL_SECONDS = 3.5
"""Longer than the applications' probes wait."""
RUNNING_SECONDS = 0.5
LOCK = "starvation.lock"
"""Held exclusively while the node is starved, and shared by those who measure."""


@contextmanager
def node_unstarved(lab: Lab) -> Iterator[None]:
    """Waits until the node is not being starved, and keeps it so during the block. The judge measures inside this."""
    with (lab.directory / LOCK).open("a") as lock:
        wait_until(lambda: _try_lock(lock, fcntl.LOCK_SH), "the node's starvation to end")
        yield


def starve(lab: Lab, stalls: int = STALLS) -> bool:
    """Stalls the node `stalls` times.

    Returns False at once if it is already being starved, or someone is measuring. A shell in its own session does it,
    so that the node resumes even if this process is killed.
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
    """Starves the node of CPU now and then. The lab has one node, so every namespace is affected."""

    def start(self) -> None:
        """Nothing to do: the first stalls come after a pause, like the rest."""

    def pause(self) -> float:
        return self.random.uniform(60, 240)

    def step(self) -> None:
        while not (starve(self.lab) or self.stopping.wait(5)):
            continue

    def stop(self) -> None:
        """Nothing to do: `starve` always resumes the node."""
