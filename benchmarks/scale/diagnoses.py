"""Times `pawl diagnose` and kubectl as whole processes, in turns, and checks every answer."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from pawl.domain.objects import Json, Ref
from pawl.drills.lab import Lab, LabError
from pawl.evidence.cluster_state import EVIDENCE_KINDS, HEALTH_KINDS
from pawl.tools.kube.resources import RESOURCES

SAME_OBJECTS = ",".join(RESOURCES[kind][1] for kind in (*HEALTH_KINDS, *EVIDENCE_KINDS))
"""The built-in kinds that Pawl examines, as kubectl spells them."""
COSTS = ("wall_s", "cpu_s", "peak_mb", "load")


def beside_kubectl(lab: Lab, causes: list[Ref], rounds: int) -> Json:
    """`pawl diagnose -A`, and `kubectl get` of the same objects."""
    turns = [(_kubectl(lab), _diagnose(lab, causes, ["-A"])) for _ in range(rounds)]
    kubectl, pawl = _summary([turn[0] for turn in turns]), _summary([turn[1] for turn in turns])
    ratio = round(pawl["wall_s"] / kubectl["wall_s"], 2)
    return {"ratio": ratio, "wrong": pawl.pop("wrong"), "pawl": pawl, "kubectl": kubectl}


def diagnose(lab: Lab, causes: list[Ref], rounds: int, *arguments: str) -> Json:
    """`pawl diagnose`, which has to name exactly these causes. With none, it has to say `healthy`."""
    return _summary([_diagnose(lab, causes, arguments) for _ in range(rounds)])


def _kubectl(lab: Lab) -> Json:
    cost, output = _timed(lab, [str(lab.kubectl_path), "get", SAME_OBJECTS, "-A", "-o", "json"], statuses=[0])
    return {**cost, "output_mb": round(output.stat().st_size / 1e6)}


def _diagnose(lab: Lab, causes: list[Ref], arguments: Sequence[str]) -> Json:
    cost, output = _timed(lab, [sys.executable, "-m", "pawl", "diagnose", *arguments, "--json"], statuses=[0, 3])
    report = json.loads(output.read_text())
    named = {Ref.model_validate(cause) for cause in report["causes"]}
    if named == set(causes) and (report["outcome"] == "healthy") == (not causes):
        return cost
    told, true = ([f"{ref.namespace}/{ref}" for ref in refs][:10] for refs in (named, causes))
    return {**cost, "wrong": f"it says {report['outcome']} and names {told}, and the causes are {true}"}


def _timed(lab: Lab, command: list[str], statuses: Sequence[int]) -> tuple[Json, Path]:
    cost, output = lab.directory / "cost.json", lab.directory / "output.json"
    environment = {**os.environ, "KUBECONFIG": str(lab.kubeconfig), "KUBECACHEDIR": str(lab.directory / "kubectl")}
    environment.pop("PAWL_CONFIG", None)
    with output.open("w") as stdout:
        timed: list[str | Path] = [sys.executable, "-IS", Path(__file__).with_name("stopwatch.py"), cost, *command]
        ended = subprocess.run(timed, stdout=stdout, env=environment, cwd=lab.directory, timeout=600, check=False)
    if ended.returncode not in statuses:
        raise LabError(f"{command} ended with {ended.returncode}")
    return json.loads(cost.read_text()), output


def _summary(runs: list[Json]) -> Json:
    """The median of each cost, the first wrong answer if there was one, and the runs themselves."""
    medians = {key: round(statistics.median(run[key] for run in runs), 2) for key in COSTS}
    return {**medians, "wrong": next((run["wrong"] for run in runs if "wrong" in run), None), "runs": runs}
