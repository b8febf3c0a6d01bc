"""The lab's cgroups. Each is a child of the caller's, so the lab keeps to its limits and can be removed whole."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pawl.drills.lab.errors import LabError
from pawl.drills.lab.waiting import wait_until

REQUIRED = {"cpu", "cpuacct", "cpuset", "devices", "freezer", "memory", "pids"}


def current() -> dict[str, Path]:
    return locate(Path("/proc/self/cgroup").read_text(), Path("/proc/self/mountinfo").read_text())


def locate(membership: str, mountinfo: str) -> dict[str, Path]:
    """Map each mounted version 1 hierarchy, such as `cpu,cpuacct`, to the directory of a process's group in it."""
    mounts = [line.split() for line in mountinfo.splitlines() if " - cgroup " in line]
    groups = {}
    for line in membership.splitlines():
        _, controllers, group = line.split(":", 2)
        for _, _, _, root, mount_point, *_, options in mounts:
            if set(controllers.split(",")) <= set(options.split(",")) and Path(group).is_relative_to(root):
                groups[controllers] = Path(mount_point) / Path(group).relative_to(root)
    return groups


def usable() -> bool:
    groups = current()
    controllers = {name for hierarchy in groups for name in hierarchy.split(",")}
    return controllers >= REQUIRED and all(os.access(group, os.W_OK) for group in groups.values())


def create(groups: Sequence[Path]) -> None:
    for group in groups:
        group.mkdir(exist_ok=True)
        for setting in ("cpuset.cpus", "cpuset.mems"):  # A new cpuset is empty, and admits no process.
            if (group / setting).exists():
                (group / setting).write_text((group.parent / setting).read_text())


def destroy(groups: Sequence[Path]) -> None:
    wait_until(lambda: _kill_and_remove(groups), "the lab's processes to end", timeout=60, interval=0.1)


def _kill_and_remove(groups: Sequence[Path]) -> bool:
    tree = [Path(folder) for group in groups for folder, _, _ in os.walk(group, topdown=False)]
    try:
        for group in tree:
            if (group / "freezer.state").exists():  # A frozen process cannot die.
                (group / "freezer.state").write_text("THAWED")
            for pid in map(int, (group / "cgroup.procs").read_text().split()):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        for group in tree:
            group.rmdir()
    except OSError as error:
        raise LabError(str(error)) from error
    return True
