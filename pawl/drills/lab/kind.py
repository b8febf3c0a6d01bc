"""The lab's node as a container, made by kind on Docker or Podman."""

import os
import re
import shutil
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import yaml

from pawl.domain.objects import Json
from pawl.drills.lab.commands import run, succeeds
from pawl.drills.lab.errors import LabError
from pawl.drills.lab.provider import CONFIG, NODE_PORTS, Ports, Progress, Provider
from pawl.tools import conda

ENGINES = ("docker", "podman")
NETWORK = "kind"
OLDEST_KIND = (0, 27)  # Its stock node, Kubernetes 1.32, knows every setting in kubelet.yaml.
POLICY = "/etc/kubernetes/audit/policy.yaml"
AUDIT_LOG = "/var/log/audit/audit.log"


class KindProvider(Provider):
    @property
    def _node(self) -> str:
        return f"{self.lab_name}-control-plane"

    @property
    def _engine(self) -> str:
        return (self.directory / "engine").read_text()

    def obstacle(self) -> str | None:
        if _working_engine():
            return None
        if installed := [engine for engine in ENGINES if shutil.which(engine)]:
            return f"needs a container engine, and `{installed[0]} info` fails: install or start Docker or Podman"
        return "needs a container engine: install Docker or Podman"

    def downloads(self) -> list[Callable[[], object]]:
        return [_program]

    def start(self, images: Sequence[Path], kubelet: Json) -> tuple[str, Ports]:
        engine = _working_engine() or ENGINES[0]
        (self.directory / "engine").write_text(engine)
        if not succeeds(engine, "network", "inspect", NETWORK):
            (self.directory / "made-network").touch()
        ports = _free_ports()
        policy = Path(shutil.copy(CONFIG / "audit-policy.yaml", self.directory))
        config = self.directory / "kind.yaml"
        config.write_text(yaml.safe_dump(cluster_config(ports, policy, kubelet)))
        node_image = ["--image", image] if (image := os.environ.get("KIND_NODE_IMAGE")) else []
        self._kind("delete", "cluster")  # A cluster may be left if the engine was stopped during `down`.
        self._kind("create", "cluster", "--config", config, *node_image, timeout=900)
        for archive in images:
            self.load(archive)
        # Without this, calls to a Service with no pods time out at random where they should be refused.
        run(engine, "exec", self._node, "sh", "-c", "echo 0 > /proc/sys/net/ipv4/icmp_ratemask")
        return self._kind("get", "kubeconfig"), ports

    def load(self, archive: Path) -> None:
        self._kind("load", "image-archive", archive, timeout=300)

    def alive(self) -> bool:
        try:
            state = run(self._engine, "inspect", "--format={{.State.Status}}", self._node, timeout=20)
        except LabError:
            return False
        return state.strip() in ("running", "paused")  # A bystander that starves the node pauses it.

    def stop(self, progress: Progress) -> None:
        if not (self.directory / "engine").exists():
            return
        engine = self._engine
        if not succeeds(engine, "info"):
            progress(f"{engine} does not answer. If it still has the node, run `{engine} rm -fv {self._node}`")
            return
        self._kind("delete", "cluster")
        if (self.directory / "made-network").exists() and not succeeds(engine, "network", "rm", NETWORK):
            progress(f"Left {engine}'s network {NETWORK!r} alone: it is in use or already gone")

    def pause_commands(self) -> tuple[list[str], list[str]]:
        return [self._engine, "pause", self._node], [self._engine, "unpause", self._node]

    def audit_log(self) -> str:
        return run(self._engine, "exec", self._node, "cat", AUDIT_LOG)

    def _kind(self, *arguments: str | Path, timeout: float = 120) -> str:
        private = {"KUBECONFIG": str(self.directory / "kind.kubeconfig"), "KIND_EXPERIMENTAL_PROVIDER": self._engine}
        return run(_program(), *arguments, "--name", self.lab_name, env=private, timeout=timeout)


def cluster_config(ports: Ports, policy: Path, kubelet: Json) -> dict[str, Any]:
    flags = {"audit-policy-file": POLICY, "audit-log-path": AUDIT_LOG, "audit-log-maxsize": "1000"}
    volumes = [
        {"name": name, "hostPath": str(folder), "mountPath": str(folder), "pathType": "DirectoryOrCreate"}
        for name, folder in {"audit-policy": Path(POLICY).parent, "audit-log": Path(AUDIT_LOG).parent}.items()
    ]
    # kind applies only the patch whose version it uses, and the two versions spell flags differently.
    spellings = {"v1beta3": flags, "v1beta4": [{"name": name, "value": value} for name, value in flags.items()]}
    patches: list[dict[str, Any]] = [
        {
            "apiVersion": f"kubeadm.k8s.io/{version}",
            "kind": "ClusterConfiguration",
            "apiServer": {"extraArgs": spelled, "extraVolumes": volumes},
        }
        for version, spelled in spellings.items()
    ]
    patches.append({"kind": "KubeletConfiguration", **kubelet})
    patches.append({"kind": "KubeProxyConfiguration", "iptables": {"minSyncPeriod": "100ms"}})
    published = {NODE_PORTS.prometheus: ports.prometheus, NODE_PORTS.alertmanager: ports.alertmanager}
    node = {
        "role": "control-plane",
        "extraMounts": [{"hostPath": str(policy), "containerPath": POLICY, "readOnly": True}],
        "extraPortMappings": [
            {"containerPort": inner, "hostPort": outer, "listenAddress": "127.0.0.1"}
            for inner, outer in published.items()
        ],
    }
    return {
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "networking": {"apiServerAddress": "127.0.0.1", "apiServerPort": ports.api},
        "kubeadmConfigPatches": [yaml.safe_dump(patch) for patch in patches],
        "nodes": [node],
    }


def _working_engine() -> str | None:
    return next((engine for engine in ENGINES if succeeds(engine, "info")), None)


def _program() -> Path:
    installed = shutil.which("kind")
    if installed and recent_enough(run(installed, "version")):
        return Path(installed)
    return conda.provide("kind", ["kubernetes-kind=0.31"]) / "bin/kind"


def recent_enough(kind_version: str) -> bool:
    found = re.search(r"v(\d+)\.(\d+)", kind_version)
    return found is not None and tuple(map(int, found.groups())) >= OLDEST_KIND


def _free_ports() -> Ports:
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in NODE_PORTS]
        return Ports(*(listener.getsockname()[1] for listener in listeners))
