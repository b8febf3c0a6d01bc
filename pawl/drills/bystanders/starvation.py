"""A node short of CPU: now and then its processes stall together. Pausing them burns none of the machine's CPU."""

import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from pawl.drills.bystanders.bystander import Bystander
from pawl.drills.lab import Lab, LabError
from pawl.drills.lab.commands import succeeds
from pawl.drills.lab.providers import PROVIDERS

STALLS = 5
STALL_SECONDS = 3.5
"""Longer than the applications' probes wait."""
RUNNING_SECONDS = 0.5
LOCK_TIMEOUT = 300


@contextmanager
def node_unstarved(lab: Lab) -> Iterator[None]:
    """Wait for a spell of starvation to end, and keep the next from starting. A judge measures inside this."""
    try:
        held = FileLock(lab.directory / "starvation.lock").acquire(timeout=LOCK_TIMEOUT)
    except Timeout as error:
        raise LabError(f"waited {LOCK_TIMEOUT} s for the node's starvation to end") from error
    with held:
        yield


def starve(lab: Lab, stalls: int = STALLS) -> None:
    """One spell. A shell in its own session runs it, so that the node is released even if this process is killed."""
    pause, resume = PROVIDERS[lab.provider](lab.directory).pause_commands()
    stall = f"{shlex.join(pause)}; sleep {STALL_SECONDS}; {shlex.join(resume)}; sleep {RUNNING_SECONDS}"
    script = "; ".join(["set -e", "trap '' HUP INT TERM", *[stall] * stalls])
    quiet = subprocess.DEVNULL
    with node_unstarved(lab):
        try:
            limit = 60 + stalls * (STALL_SECONDS + RUNNING_SECONDS)
            subprocess.run(
                ["sh", "-c", script], stdout=quiet, stderr=quiet, start_new_session=True, timeout=limit, check=True
            )
        except (subprocess.SubprocessError, OSError) as error:
            raise LabError("could not pause and resume the lab's node") from error
        finally:
            succeeds(*resume)  # A container engine refuses if the node already runs.


class StarvedNode(Bystander):
    """The lab has one node, so every namespace feels it."""

    def start(self) -> None:
        """The first spell comes after a pause, like the rest."""

    def pause(self) -> float:
        return self.random.uniform(60, 240)

    def step(self) -> None:
        starve(self.lab)

    def stop(self) -> None:
        """Each spell releases the node itself."""
