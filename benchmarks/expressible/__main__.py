"""Has a scripted stand-in put each problem's reference repair through the model's loop, tools and checks.

python -m benchmarks.expressible [PROBLEM ...] [--seed N] [--output FILE]
"""

import argparse
import json
import os
import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.expressible.stand_in import StandIn
from benchmarks.expressible.translation import InexpressibleError, shortfall
from pawl.agents import pipeline
from pawl.agents.llm.loop import consult
from pawl.agents.llm.session import ModelSession
from pawl.config import Config, ModelConfig
from pawl.domain.conversation import ModelTask
from pawl.domain.objects import Json
from pawl.drills import lab as labs
from pawl.drills.bench.catalog import problem_named, problems
from pawl.drills.bench.injection import deployed, inject
from pawl.drills.bench.namespaces import SLOTS
from pawl.drills.bench.problem import BenchProblem
from pawl.drills.bench.provenance import provenance
from pawl.evidence.cluster_state import read_cluster_state
from pawl.evidence.collector import Collector
from pawl.evidence.history import History
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials

UNREACHED = ModelConfig.model_validate({"name": "stand-in", "url": "http://127.0.0.1"})


def try_to_say(lab: labs.Lab, problem: BenchProblem, seed: int, stopping: threading.Event) -> Json:
    with deployed(lab, problem, seed, stopping) as fixture:
        application, namespace = fixture.application, fixture.namespace
        settings = {
            "slos": [fixture.slo],
            "runbooks": application.runbooks_in(namespace, fixture.values),
        }
        config = Config.model_validate({"prometheus": {"url": lab.prometheus_url}, **settings})
        collector = Collector(KubeReader(load_credentials(None)), config)
        history = History.of(read_cluster_state(collector.kube, namespace))
        inject(fixture, problem)
        evidence = collector.gather(namespace, history)
        analysis = pipeline.assess(evidence, config.weights)
        findings = analysis.causes
        stand_in = StandIn(UNREACHED, fixture=fixture, problem=problem, evidence=evidence, findings=findings)
        try:
            advice = consult(ModelSession(stand_in, collector, analysis.context, findings), ModelTask.DIAGNOSIS, True)
        except InexpressibleError as error:
            return {"actions": [], "flaw": str(error), "prompt_tokens": None}
        calls = [call for cause in advice.causes for plan in cause.repairs for call in plan.calls]
        flaw = advice.failure or shortfall(evidence, calls, stand_in.repaired)
        return {"actions": [call.action for call in calls], "flaw": flaw, "prompt_tokens": advice.usage.prompt_tokens}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    chosen = list(map(problem_named, options.problems)) or [p for p in problems() if p.group.repairable]
    lab, stopping = labs.up(), threading.Event()
    origin = provenance(lab.provider)
    os.environ["KUBECONFIG"] = str(lab.kubeconfig)
    os.nice(4)  # The lab's applications get the CPU first.

    def row(problem: BenchProblem) -> Json:
        try:
            found = try_to_say(lab, problem, options.seed, stopping)
        except labs.LabError as error:
            found = {"actions": [], "flaw": f"invalid: {error}", "prompt_tokens": None}
        print(f"{problem.name}: {found['flaw'] or ', '.join(found['actions'])}", flush=True)
        return {"problem": problem.name, "blind": problem.blind, **found}

    with ThreadPoolExecutor(SLOTS) as pool:
        try:
            rows = list(pool.map(row, sorted(chosen, key=lambda problem: problem.alone)))
        finally:
            stopping.set()
    tokens = statistics.median([each["prompt_tokens"] for each in rows if not each["flaw"]] or [0])
    print(f"{sum(not each['flaw'] for each in rows)} of {len(rows)} expressed, in a median of {tokens} prompt tokens")
    if options.output:
        head = json.dumps({**origin, "seed": options.seed, "median_prompt_tokens": tokens})
        options.output.write_text(f'{head[:-1]}, "problems": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]}\n")


if __name__ == "__main__":
    main()
