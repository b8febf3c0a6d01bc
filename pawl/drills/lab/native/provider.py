"""Starts and stops the node from outside its namespaces."""

import fcntl
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from pawl.domain.objects import Json
from pawl.drills.lab import debian
from pawl.drills.lab.commands import last_lines, run, succeeds
from pawl.drills.lab.errors import LabError
from pawl.drills.lab.native import cgroups, programs
from pawl.drills.lab.native.components import NodeConfig
from pawl.drills.lab.provider import NODE_PORTS, Ports, Progress, Provider
from pawl.drills.lab.waiting import wait_until
from pawl.home import cache

UNSHARE = ["unshare", "--fork", "--kill-child", "--pid", "--mount-proc", "--net", "--uts", "--ipc", "--cgroup"]
# A cgroup namespace's root is its creator's cgroup, so the supervisor joins the lab's cgroups first.
JOIN_AND_RUN = 'while read -r group; do echo $$ > "$group/cgroup.procs" || exit; done < "$0"; exec "$@"'


class NativeProvider(Provider):
    def obstacle(self) -> str | None:
        if not debian.available():
            return "needs Debian or a Linux derived from it"
        if os.geteuid() != 0:
            return "needs root"
        if not cgroups.usable():
            return "needs writable cgroup v1 controllers"
        if not shutil.which("mount") or not succeeds(*UNSHARE, "true"):
            return "needs `mount` and `unshare`, and the right to make namespaces"
        return None

    def downloads(self) -> list[Callable[[], object]]:
        return [programs.kubernetes, programs.runtime]

    def start(self, images: Sequence[Path], kubelet: Json) -> tuple[str, Ports]:
        hierarchies = cgroups.current()
        groups = [parent / self.lab_name for parent in hierarchies.values()]
        (self.directory / "cgroups").write_text("".join(f"{group}\n" for group in groups))
        cgroups.destroy(groups)  # Left by a lab whose directory was deleted.
        cgroups.create(groups)
        (self.directory / "logs").mkdir()
        with ExitStack() as stack:
            # The node inherits these, and so accepts connections from this machine with no network link to it.
            listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in NODE_PORTS]
            ports = Ports(*(listener.getsockname()[1] for listener in listeners))
            config = NodeConfig(
                directory=self.directory,
                cache=cache().resolve(),
                cni_plugins=programs.runtime().resolve() / "usr/lib/cni",
                images=[image.resolve() for image in images],
                kubelet=kubelet,
                hierarchies=list(hierarchies),
                listeners={port: listener.fileno() for port, listener in zip(NODE_PORTS, listeners, strict=True)},
            )
            self._launch(config)
        self._await_node(config)
        return config.kubeconfig("super-admin").read_text(), ports

    def load(self, archive: Path) -> None:
        supervisor = (self.directory / "supervisor.pid").read_text()
        ctr = (programs.runtime().resolve() / "usr/bin/ctr", "--namespace=k8s.io")
        run("nsenter", f"--target={supervisor}", "--mount", *ctr, "images", "import", archive.resolve(), timeout=300)

    def alive(self) -> bool:
        try:
            with (self.directory / "heartbeat").open() as heartbeat:
                fcntl.flock(heartbeat, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except FileNotFoundError:
            return False
        except BlockingIOError:
            return True
        return False

    def stop(self, progress: Progress) -> None:
        cgroups.destroy(self._groups())
        if self.alive():
            raise LabError("the lab runs in another container or namespace: run `pawl lab down` there")

    def pause_commands(self) -> tuple[list[str], list[str]]:
        [freezer] = [str(state) for group in self._groups() if (state := group / "freezer.state").exists()]
        return ["sh", "-c", 'echo FROZEN > "$0"', freezer], ["sh", "-c", 'echo THAWED > "$0"', freezer]

    def audit_log(self) -> str:
        return (self.directory / "logs/audit.log").read_text(errors="replace")

    def _groups(self) -> list[Path]:
        record = self.directory / "cgroups"
        lines = record.read_text().splitlines() if record.exists() else []
        return [Path(line) for line in lines if line.endswith(self.lab_name)]

    def _launch(self, config: NodeConfig) -> None:
        node = [sys.executable, "-m", "pawl.drills.lab.native.node", config.model_dump_json()]
        package_root = Path(__file__).resolve().parents[4]
        with (self.directory / "heartbeat").open("w") as heartbeat, config.log("node").open("w") as log:
            fcntl.flock(heartbeat, fcntl.LOCK_EX)  # Held while the node lives. A pid could be reused.
            supervisor = subprocess.Popen(
                ["sh", "-c", JOIN_AND_RUN, self.directory / "cgroups", *UNSHARE, *node],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env={**programs.environment(config.links), "PYTHONPATH": str(package_root)},
                pass_fds=[heartbeat.fileno(), *config.listeners.values()],
                start_new_session=True,
            )
        (self.directory / "supervisor.pid").write_text(str(supervisor.pid))
        threading.Thread(target=supervisor.wait, daemon=True).start()  # Reaps it, so that no zombie is left.

    def _await_node(self, config: NodeConfig) -> None:
        wait_until(lambda: config.started.exists() or not self.alive(), "the node to start", timeout=300, interval=0.1)
        if not config.started.exists():
            raise LabError(f"the lab's node did not start: {last_lines(config.log('node').read_text())}")
