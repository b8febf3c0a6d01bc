"""Writes and reads the benchmark's JSON: its results, and its list of problems."""

import json
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from pawl.config import explain
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json
from pawl.drills.bench.catalog import suites
from pawl.drills.bench.problem import BenchProblem
from pawl.drills.bench.results import Results, TrialResult
from pawl.drills.bench.summary import summarise

MAX_BYTES = 50_000_000


def listing(problems: Iterable[BenchProblem]) -> Json:
    return {"problems": [_problem(problem) for problem in problems]}


def results_text(results: Results) -> str:
    """The results as JSON with one run to a line, so that a stored file is short and its diffs are readable."""
    summary = [each.model_dump(mode="json") for each in summarise(results.runs)]
    head = {**results.model_dump(mode="json", exclude={"runs"}), "summary": summary}
    fields = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in head.items()]
    runs = ",\n".join(json.dumps(run.model_dump(mode="json")) for run in results.runs)
    return "{" + ",\n".join([*fields, f'"runs": [\n{runs}\n]']) + "}\n"


def read_all(paths: Iterable[Path]) -> list[Results]:
    """Reads results files, and refuses two different results of the same trial."""
    sources = [_read(path) for path in paths]
    seen: dict[object, TrialResult] = {}
    for series, run in ((results.series, run) for results in sources for run in results.runs):
        if seen.setdefault((series, run.agent, run.problem, run.seed), run) != run:
            raise UsageError(f"the files hold two runs of {run.agent} on {run.problem} with seed {run.seed}: give one")
    return sources


def _read(path: Path) -> Results:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
        return Results.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from error
    except ValidationError as error:
        raise UsageError(f"{path} is not the JSON of `pawl bench`: {explain(error)}") from error
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not JSON: {error}") from error


def _problem(problem: BenchProblem) -> Json:
    return {
        "problem": problem.name,
        "name": problem.name,
        "summary": problem.summary,
        "kind": problem.kind or problem.name,
        "group": problem.group,
        "family": problem.family,
        "application": problem.application.name,
        "faulty": problem.group.faulty,
        "repairable": problem.group.repairable,
        "alone": problem.alone,
        "suites": [name for name, members in suites().items() if problem in members],
    }
