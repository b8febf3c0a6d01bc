"""The starved node is always released. A file stands in for the node: it exists while the node is paused."""

import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from pawl.drills.bystanders import node_unstarved, starvation
from pawl.drills.lab import LabError, wait_until

SPELL = """
import sys
from pathlib import Path
from types import SimpleNamespace
from pawl.drills.bystanders import starvation

paused = sys.argv[1]
node = SimpleNamespace(pause_commands=lambda: (["touch", paused], ["rm", paused]))
starvation.PROVIDERS, starvation.STALL_SECONDS = {"file": lambda _: node}, 1
starvation.starve(SimpleNamespace(provider="file", directory=Path(paused).parent), stalls=1)
"""


def lab_with(monkeypatch, directory, pause, resume):
    node = SimpleNamespace(pause_commands=lambda: (pause, resume))
    monkeypatch.setattr(starvation, "PROVIDERS", {"file": lambda _: node})
    return SimpleNamespace(provider="file", directory=directory)


def test_the_node_is_released_though_its_starver_is_killed(tmp_path):
    paused = tmp_path / "paused"
    with subprocess.Popen([sys.executable, "-c", SPELL, paused]) as starver:
        wait_until(paused.exists, "the node to be paused", interval=0.01)
        starver.kill()
    assert starver.returncode == -signal.SIGKILL
    with node_unstarved(SimpleNamespace(directory=tmp_path)):
        assert not paused.exists()


def test_a_pause_that_fails_halfway_is_released_and_reported(tmp_path, monkeypatch):
    paused = str(tmp_path / "paused")
    lab = lab_with(monkeypatch, tmp_path, ["sh", "-c", 'touch "$0"; exit 1', paused], ["rm", paused])
    with pytest.raises(LabError, match="could not pause"):
        starvation.starve(lab)
    assert not (tmp_path / "paused").exists()


def test_no_spell_starts_while_judges_measure(tmp_path, monkeypatch):
    lab = lab_with(monkeypatch, tmp_path, ["touch", str(tmp_path / "paused")], ["true"])
    with node_unstarved(lab), node_unstarved(lab):
        assert not starvation.starve(lab)
    assert not (tmp_path / "paused").exists()
