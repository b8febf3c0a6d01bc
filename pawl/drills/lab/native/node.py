"""Process 1 of the node. When it ends, the kernel ends every process, mount and interface in its namespaces."""

import asyncio
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from typing import NoReturn

from pawl.drills.lab.commands import last_lines, run
from pawl.drills.lab.errors import LabError
from pawl.drills.lab.native import components, isolation
from pawl.drills.lab.native.components import NODE_NAME, NodeConfig
from pawl.drills.lab.waiting import wait_until

RESTART_DELAY = 1
DAEMON_NICENESS = 8
"""The kernel weighs all pods together as two threads, so busy daemons would starve the pods that serve."""
ORPHAN_CHECK_INTERVAL = 2


class Daemons:
    def __init__(self, config: NodeConfig) -> None:
        self._config = config
        self._running: dict[int, tuple[subprocess.Popen[bytes], Sequence[str]]] = {}

    def start(self, command: Sequence[str]) -> None:
        with self._config.log(command[0]).open("a") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log)
        self._running[process.pid] = (process, command)

    def await_success(self, *check: str) -> None:
        """Wait until the command `check` succeeds, unless a daemon dies first."""
        wait_until(lambda: self._dead() or run(*check), f"`{check[0]}` to succeed")
        for name in self._dead():
            raise LabError(f"{name} exited: {last_lines(self._config.log(name).read_text())}")

    def supervise(self) -> NoReturn:
        """Reap orphans, as process 1 must, and restart any daemon that exits."""
        while True:
            pid, status = os.wait()
            if pid in self._running:
                process, command = self._running.pop(pid)
                process.returncode = os.waitstatus_to_exitcode(status)
                print(f"{command[0]} exited with {process.returncode}; restarting it", flush=True)
                time.sleep(RESTART_DELAY)
                self.start(command)

    def _dead(self) -> list[str]:
        return [command[0] for process, command in self._running.values() if process.poll() is not None]


def end_when_orphaned(config: NodeConfig) -> NoReturn:
    """Exits if the lab's directory is deleted, since `pawl lab down` could then no longer find the node."""
    while config.started.exists():
        time.sleep(ORPHAN_CHECK_INTERVAL)
    os._exit(1)


def main(config: NodeConfig) -> NoReturn:
    if os.getpid() != 1:
        raise LabError("the node runs only in the namespaces that `pawl lab up` makes for it")
    isolation.isolate(config)
    components.configure(config)
    threading.Thread(target=asyncio.run, args=[isolation.relay_ports(config.listeners)], daemon=True).start()
    os.nice(DAEMON_NICENESS)
    daemons = Daemons(config)
    for command in components.foundation(config):
        daemons.start(command)
    daemons.await_success("ctr", "version")
    for image in config.images:
        run("ctr", "--namespace=k8s.io", "images", "import", image, timeout=120)
    kubectl = ("kubectl", f"--kubeconfig={config.kubeconfig('super-admin')}")
    daemons.await_success(*kubectl, "get", "--raw=/readyz")
    for command in components.clients(config):
        daemons.start(command)
    daemons.await_success(*kubectl, "wait", "--for=condition=Ready", f"node/{NODE_NAME}", "--timeout=2s")
    config.started.touch()
    threading.Thread(target=end_when_orphaned, args=[config], daemon=True).start()
    daemons.supervise()


if __name__ == "__main__":
    try:
        main(NodeConfig.model_validate_json(sys.argv[1]))
    except (LabError, OSError) as error:
        sys.exit(str(error))
