"""The parts of the lab that need no cluster."""

import hashlib
import io
import json
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from pawl.cli.lab import app
from pawl.domain.errors import PawlError, UsageError
from pawl.drills import lab
from pawl.drills.lab import archive, kind
from pawl.drills.lab.build_cache import build_once
from pawl.drills.lab.commands import run
from pawl.drills.lab.native import cgroups


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PAWL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "home"


def test_with_no_provider_the_message_says_what_to_install(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(lab.LabError, match=r"install Docker or Podman.*native provider needs Debian"):
        lab.up()
    assert not home.exists()


def test_a_stopped_engine_is_told_from_a_missing_one(tmp_path, monkeypatch):
    (tmp_path / "podman").write_text("#!/bin/sh\nexit 1\n")
    (tmp_path / "podman").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(lab.LabError, match="`podman info` fails"):
        lab.up("kind")


def test_an_unknown_provider_is_a_usage_error():
    with pytest.raises(UsageError, match="kind or native"):
        lab.up("minikube")


def test_down_spares_a_directory_that_is_not_a_lab(home):
    notes = home / "lab/notes.txt"
    notes.parent.mkdir(parents=True)
    notes.write_text("mine")
    with pytest.raises(UsageError, match="is not a lab"):
        lab.down()
    assert notes.read_text() == "mine"


@pytest.mark.parametrize("provider", ["native", "kind", ""])
def test_down_clears_a_start_that_died_early(home, provider):
    (home / "lab").mkdir(parents=True)
    (home / "lab/provider").write_text(provider)
    (home / "lab/lab.json").write_text('{"provider": "na')
    assert lab.running() is None
    lab.down()
    assert list(home.iterdir()) == []


def test_commands_with_no_lab():
    runner = CliRunner()
    assert json.loads(runner.invoke(app, ["status", "--json"]).stdout) == {"running": False}
    assert runner.invoke(app, ["down"]).exit_code == 0
    env = runner.invoke(app, ["env"])
    assert env.stdout == ""
    assert isinstance(env.exception, PawlError)
    assert "pawl lab up" in str(env.exception)


def test_the_command_line_loads_the_lab_only_when_it_is_used():
    check = "import sys, pawl.cli.lab; sys.exit('pawl.drills.lab' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True, timeout=60)


def test_an_interrupted_build_is_repeated_and_a_finished_one_is_not():
    def interrupted(directory):
        (directory / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        build_once("thing", 1, interrupted)
    built = build_once("thing", 1, lambda directory: (directory / "whole").touch())
    assert [path.name for path in built.iterdir()] == ["whole"]
    assert build_once("thing", 1, interrupted) == built
    assert build_once("thing", 2, lambda _: None) != built


def test_an_image_names_the_digest_of_its_layer(tmp_path):
    program = tmp_path / "program"
    program.write_text("hello")
    program.chmod(0o700)
    archive.write(tmp_path / "image.tar", {"bin/program": program, "bin/alias": "program"}, {"localhost/a:1": {}})
    with tarfile.open(tmp_path / "image.tar") as image:
        [entry] = json.load(image.extractfile("manifest.json"))
        config = json.load(image.extractfile(entry["Config"]))
        layer = image.extractfile(entry["Layers"][0]).read()
    assert config["rootfs"]["diff_ids"] == [f"sha256:{hashlib.sha256(layer).hexdigest()}"]
    with tarfile.open(fileobj=io.BytesIO(layer)) as files:
        assert files.extractfile("bin/alias").read() == b"hello"
        assert files.getmember("bin/program").mode == 0o755


def test_cgroups_are_located_through_joint_and_nested_mounts():
    membership = "3:cpu,cpuacct:/job\n2:memory:/container/job\n1:pids:/\n0::/\n"
    mountinfo = (
        "30 25 0:26 / /sys/fs/cgroup/cpu,cpuacct rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "31 25 0:27 /container /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
        "32 25 0:28 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    )
    assert cgroups.locate(membership, mountinfo) == {
        "cpu,cpuacct": Path("/sys/fs/cgroup/cpu,cpuacct/job"),
        "memory": Path("/sys/fs/cgroup/memory/job"),
    }


@pytest.mark.parametrize(
    ("version", "usable"),
    [("kind v0.27.0 go1.23.5 linux/amd64", True), ("kind v1.0.0", True), ("kind v0.9.0 go1.30", False), ("", False)],
)
def test_an_old_kind_is_passed_over(version, usable):
    assert kind.recent_enough(version) is usable


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["sh", "-c", "echo $((6 * 7)) >&2; exit 1"], "failed: 42"),
        (["sleep", "60"], "did not finish"),
        (["no-such-program"], "could not run"),
    ],
)
def test_a_failed_command_says_why(command, message):
    with pytest.raises(lab.LabError, match=message):
        run(*command, timeout=0.2 if command[0] == "sleep" else 60)


def test_a_wait_reports_the_last_obstacle():
    def never():
        raise lab.LabError("still closed")

    with pytest.raises(lab.LabError, match="for the door: still closed"):
        lab.wait_until(never, "the door", timeout=0)
