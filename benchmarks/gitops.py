"""Takes a mutant from its fault to a merged pull request and its verdict: `python -m benchmarks.gitops MUTANT`.

Gitea is real, and its project has 1,000 files. Flux is a stand-in that neither prunes nor restarts pods, so the mutant
has to slip in a field of a workload or a Service. The ledger gives the time from approval to pull request.
"""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from pawl.domain.objects import Json
from pawl.drills import lab
from pawl.drills.bench.agent_env import set_up_agent_env
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.injection import deployed
from pawl.drills.bench.results import BenchConditions
from pawl.drills.gitops.flux_stand_in import FluxStandIn
from pawl.drills.gitops.gitea import Gitea, as_yaml, files_of, gitea
from pawl.drills.mutants.api import Api
from pawl.drills.mutants.candidates import Candidate, candidate_named
from pawl.drills.mutants.problem import problem_of
from pawl.ledger.ledger import open_ledger

FILES = 1_000


def measure(candidate: Candidate, fixture: Fixture, forge: Gitea) -> Json:
    namespace, problem = fixture.namespace, problem_of(candidate)
    settings = {"git": forge.config.model_dump(mode="json", exclude_defaults=True) | {"pause": "never"}}
    environment = set_up_agent_env(fixture, forge.directory, False, settings, BenchConditions()).environment
    environment = {**os.environ, **environment, "KUBECONFIG": str(fixture.lab.kubeconfig)}

    def pawl(*arguments: str) -> Json:
        command = [sys.executable, "-m", "pawl", *arguments, "--json"]
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=600, check=False)
        return dict(json.loads(done.stdout))

    (mutant, healthy), flux = candidate.placed(fixture), FluxStandIn(fixture, forge, "deploy")
    flux.install(healthy.values())
    # As if Flux had installed it: a field that another manager shares would outlive its removal from Git.
    for obj in healthy.values():
        managers = (Api(fixture).get(obj) or {})["metadata"]["managedFields"]
        own = [each for each in managers if each["manager"] == "kustomize-controller"]
        Api(fixture).merge(obj, {"metadata": {"managedFields": own}}, "kustomize-controller")
    others = [*healthy.values()] * FILES
    forge.push(namespace, {f"others/{n}/app.yaml": as_yaml([n, others[n]]) for n in range(FILES - len(healthy))})
    fixture.wait(lambda: pawl("run", "-n", namespace)["outcome"] == "healthy", "Pawl to see it healthy")
    for release in mutant.releases(healthy):
        forge.push(namespace, {f"deploy/{name}": text for name, text in files_of(release.values()).items()})
        flux.sync()
    fixture.wait(lambda: problem.symptom(fixture), "the symptom")
    proposed, started = pawl("run", "-n", namespace), time.monotonic()
    figures = {"mutant": candidate.name, "outcome": proposed["outcome"]}
    if not proposed["proposal"]:
        return figures | {"reason": proposed["reason"]}
    opened = pawl("approve", proposed["proposal"])
    figures |= {"pawl_approve_seconds": round(time.monotonic() - started, 1), "load": round(os.getloadavg()[0], 1)}
    if [each["stage"] for each in opened["pull_requests"]] != ["open"]:
        return figures | {"outcome": opened["outcome"], "reason": opened["reason"]}
    with open_ledger() as ledger:
        [pull], proposal = ledger.pull_requests.of(proposed["incident"]), ledger.proposals.get(proposed["proposal"])
    assert proposal is not None
    assert proposal.decided_at is not None
    figures["approval_to_pull_request_seconds"] = round(pull.progress.since - proposal.decided_at.timestamp(), 1)
    forge.merge(namespace, 1)
    flux.sync()
    judged = pawl("run", "-n", namespace)
    verdict = {key: judged["pull_requests"][0][key] for key in ("stage", "verdict")}
    return figures | verdict | {"outcome": judged["outcome"], "symptom_remains": bool(problem.symptom(fixture))}


def main(name: str) -> None:
    if (candidate := candidate_named(name)) is None:
        raise SystemExit(f"{name} is no mutant")
    if (cluster := lab.running()) is None:
        raise SystemExit("run `pawl lab up` first")
    with (
        TemporaryDirectory(prefix="pawl-gitops-") as directory,
        gitea(Path(directory)) as forge,
        deployed(cluster, problem_of(candidate), candidate.seed, threading.Event()) as fixture,
    ):
        print(json.dumps(measure(candidate, fixture, forge)))


if __name__ == "__main__":
    main(*sys.argv[1:])
