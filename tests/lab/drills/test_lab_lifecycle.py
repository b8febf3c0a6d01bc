"""Starting, crashing and removing native labs, each in a home of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from typer.testing import CliRunner

from pawl.cli.lab import app
from pawl.domain.errors import UsageError
from pawl.drills import lab as labs
from pawl.drills.lab.native import cgroups
from pawl.drills.lab.native.isolation import KUBELET_SYSCTLS
from pawl.drills.lab.native.provider import NativeProvider


@pytest.fixture
def native(tmp_path, monkeypatch):
    provider = NativeProvider(tmp_path / "a home/lab")
    if obstacle := provider.obstacle():
        pytest.skip(f"the native provider {obstacle}")
    with monkeypatch.context() as patch:
        patch.setenv("PAWL_HOME", str(provider.directory.parent))
        patch.setenv("KUBECONFIG", str(tmp_path / "users-kubeconfig"))
        yield provider
        labs.down()


def machine_state():
    mounts = Path("/proc/self/mountinfo").read_text()
    settings = [Path("/proc/sys", name).read_text() for name in (*KUBELET_SYSCTLS, "net/ipv4/ip_forward")]
    return mounts, settings, socket.gethostname(), socket.if_nameindex()


def groups(native):
    return [group for parent in cgroups.current().values() if (group := parent / native.lab_name).exists()]


def processes(native):
    listings = [listing for group in groups(native) for listing in group.rglob("cgroup.procs")]
    return {int(pid) for listing in listings for pid in listing.read_text().split()}


def assert_nothing_is_left(native, pids):
    assert labs.running() is None
    assert groups(native) == []
    assert list(native.directory.parent.iterdir()) == []
    labs.wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids), "the lab's processes to be reaped")


def test_a_lab_runs_beside_another_and_leaves_the_machine_as_it_was(lab, native):
    before = machine_state()
    second = labs.up("native")
    assert labs.up() == labs.running() == second
    with pytest.raises(UsageError, match="already running on native"):
        labs.up("kind")
    assert second.get("namespace", "default")["metadata"]["uid"] != lab.get("namespace", "default")["metadata"]["uid"]
    assert machine_state() == before

    status = partial(CliRunner().invoke, app, ["status", "--json"])
    labs.wait_until(lambda: all(json.loads(status().stdout)["ready"].values()), "every part to be ready")
    script = CliRunner().invoke(app, ["env"]).stdout + "kubectl get nodes -o name --cache-dir=''"
    assert subprocess.check_output(["sh", "-c", script], text=True, timeout=60) == "node/pawl-lab\n"

    pids = processes(native)
    labs.down()
    assert_nothing_is_left(native, pids)
    assert machine_state() == before
    assert not Path(os.environ["KUBECONFIG"]).exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(second.api_url).port), timeout=10)
    labs.wait_until(lambda: all(lab.health().values()), "the first lab to be well")


@pytest.mark.thorough
def test_a_killed_start_is_replaced_and_a_killed_node_is_removed(native):
    start = [sys.executable, "-c", "from pawl.drills import lab; lab.up('native')"]
    with subprocess.Popen(start) as starter:
        try:
            api_log = native.directory / "logs/kube-apiserver.log"
            labs.wait_until(lambda: api_log.exists() or starter.poll() is not None, "the API server", timeout=900)
            assert starter.poll() is None
        finally:
            starter.kill()
    abandoned = processes(native)
    assert abandoned
    assert labs.running() is None

    assert all(labs.up("native").health().values())
    pids = processes(native)
    assert not pids & abandoned

    os.kill(int((native.directory / "supervisor.pid").read_text()), signal.SIGKILL)
    labs.wait_until(lambda: labs.running() is None, "the crash to show")
    labs.down()
    assert_nothing_is_left(native, pids | abandoned)
