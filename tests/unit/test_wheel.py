"""What an installed Pawl has to work with."""

import re
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    [built] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("wheel")), versions=["standard"])
    with zipfile.ZipFile(built) as archive:
        yield archive


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = [path for path in (ROOT / "pawl").rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    wanted = {path.relative_to(ROOT).as_posix() for path in files if not path.name.startswith(".")}
    assert "pawl/ledger/migrations/0006_initial.sql" in wanted
    assert wanted - set(wheel.namelist()) == set()


def test_the_wheel_holds_nothing_that_patches_out_a_safeguard(wheel):
    patching = re.compile(rb"\bunittest\b|\bpatch\.object\b|\bmonkeypatch\b|\bbenchmarks\.\w|\bimport benchmarks\b")
    assert patching.search((ROOT / "benchmarks/unsafe.py").read_bytes())
    modules = [name for name in wheel.namelist() if name.endswith(".py")]
    assert [name for name in modules if not name.startswith("pawl/") or patching.search(wheel.read(name))] == []
