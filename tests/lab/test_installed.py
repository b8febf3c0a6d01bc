"""Pawl as a stranger installs it: in a new environment, with unpinned dependencies, far from the checkout."""

import json
import os
import secrets
import subprocess
import sys
from pathlib import Path

import pytest

from pawl.drills import shop
from pawl.drills.faults import FAULTS

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, directory, **environment):
    inherited = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    done = subprocess.run(
        command, cwd=directory, env=inherited | environment, capture_output=True, text=True, timeout=1_200
    )
    print(command, done.stderr, done.stdout[:3000], sep="\n")
    return done


@pytest.fixture(params=["wheel", "git"])
def installed(request, tmp_path):
    """The `pawl` command. From git, that is the last commit."""
    source, programs = f"git+{ROOT.as_uri()}", tmp_path / "environment/bin"
    if request.param == "wheel":
        run(UV, "build", "--wheel", "--out-dir", tmp_path / "dist", ROOT, directory=tmp_path).check_returncode()
        [source] = (tmp_path / "dist").glob("*.whl")
    run(UV, "venv", "--python", sys.executable, programs.parent, directory=tmp_path).check_returncode()
    run(UV, "pip", "install", "--python", programs / "python", source, directory=tmp_path).check_returncode()
    origin = run(programs / "python", "-c", "import pawl; print(pawl.__file__)", directory=tmp_path).stdout
    assert Path(origin.strip()).is_relative_to(programs.parent)
    return programs / "pawl"


@pytest.mark.thorough
def test_the_demo_runs_and_a_diagnosis_needs_no_configuration(lab, installed, database_url, tmp_path):
    namespace = f"t-{secrets.token_hex(4)}"
    try:
        demo = run(installed, "demo", "-n", namespace, "--json", directory=tmp_path, PAWL_DATABASE_URL=database_url)
        assert (demo.returncode, json.loads(demo.stdout or "{}").get("repair", {}).get("outcome")) == (0, "resolved")

        FAULTS["target-port"].inject(lab, namespace)
        stranger = {"KUBECONFIG": str(lab.kubeconfig), "PAWL_HOME": str(tmp_path / "home")}
        diagnosis = run(installed, "diagnose", "-A", "--json", directory=tmp_path, **stranger)
        first = next(cause for cause in json.loads(diagnosis.stdout)["causes"] if cause["namespace"] == namespace)
        assert (diagnosis.returncode, first["kind"], first["name"]) == (3, "Service", "cart")
        assert not (tmp_path / "home").exists()

        assert run(installed, "init", "-n", namespace, directory=tmp_path, **stranger).returncode == 0
        assert run(installed, "doctor", "--config", "pawl.yaml", directory=tmp_path, **stranger).returncode == 0

        path = f"{installed.parent}{os.pathsep}{os.environ['PATH']}"
        words = ("pawl", "diagnose", "svc/cart", "-n", namespace)
        plugin = run(lab.kubectl_path, *words, directory=tmp_path, PATH=path, **stranger)
        assert (plugin.returncode, plugin.stderr.splitlines()[0]) == (3, "Using ./pawl.yaml.")
        assert f"`kubectl pawl run svc/cart -n {namespace}`" in plugin.stdout
    finally:
        shop.remove(lab, namespace)
        (lab.directory / f"{namespace}.yaml").unlink(missing_ok=True)


@pytest.mark.thorough
def test_the_benchmark_runs_a_problem_and_draws_its_report(lab, installed, database_url, tmp_path):
    drill = run(installed, "drill", "target-port", "--json", directory=tmp_path, PAWL_DATABASE_URL=database_url)
    assert drill.returncode == 0, drill.stderr
    (tmp_path / "results.json").write_text(drill.stdout)
    report = run(installed, "bench", "--from", "results.json", "--html", "report.html", directory=tmp_path)
    assert report.returncode == 0, report.stderr
    assert "<svg" in (tmp_path / "report.html").read_text()
