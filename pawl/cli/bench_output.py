"""What `pawl bench` and `pawl drill` print: the list of problems, the progress, and the scores."""

import os
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path

from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.text import Text

from pawl.cli.terminal import err, plain, print_json, print_table
from pawl.domain.errors import PawlError, UsageError
from pawl.domain.objects import Json
from pawl.drills.bench.harness import open_lab, run_all
from pawl.drills.bench.problem import BenchProblem
from pawl.drills.bench.results import BenchConditions, Results, TrialResult
from pawl.drills.bench.serialization import results_text
from pawl.drills.bench.summary import (
    AgentSummary,
    comparison,
    diagnosis_scoreboard,
    headline,
    pooled,
    scoreboard,
    summarise,
)
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import Variant

STYLES = {"passed": "bold green", "failed": "bold red", "invalid": "bold yellow"}


def print_listing(listing: Json, as_json: bool) -> None:
    if as_json:
        print_json(listing)
    else:
        rows = [(p["problem"], p["group"], p["application"], p["summary"]) for p in listing["problems"]]
        print_table(f"{len(rows)} problems", rows)


def check_writable(path: Path | None) -> None:
    """Refuses a path that cannot be written now, rather than after an hour of runs."""
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        raise UsageError(f"cannot write the report to {path}: give a file in a folder that you may write to")


def check_replaceable(path: Path | None) -> None:
    """Refuses a path that cannot be replaced atomically, by writing a file beside it and renaming that."""
    check_writable(path)
    if path and ((path.exists() and not path.is_file()) or not os.access(path.resolve().parent, os.W_OK)):
        raise UsageError(f"--output takes an ordinary file in a folder that you may write to, and {path} is none")


def present(sources: Sequence[Results], html: Path | None, as_json: bool = False) -> None:
    missing = f"; {sources[0].missing} runs had not finished" if sources[0].missing else ""
    title = f"Scores ({sources[0].conditions}{missing})"
    if as_json:
        print(results_text(sources[0]), end="")
    elif sources[0].runs[0].diagnosis_only:
        runs = [run for run in pooled(sources, sources[0]) if run.diagnosis_only]
        _print_diagnoses(runs)
        _print_scores(title, runs, lambda each: {**diagnosis_scoreboard(each), "Invalid runs": str(each.invalid)})
    else:
        _print_runs(headline(sources))
        _print_scores(title, headline(sources))
        _print_scores("On the problems that every agent met at one commit", comparison(sources))
    if html:
        from pawl.drills.bench.report.page import render

        try:
            html.write_text(render(sources), "utf-8")
        except OSError as error:
            raise PawlError(f"could not write {html}: {error.strerror}") from error
        err.print(plain(f"The report is in {html}"))


def require_valid(results: Results) -> None:
    if invalid := dict.fromkeys(run.problem for run in results.runs if not run.valid):
        raise PawlError(f"invalid, and left out of every score: {', '.join(invalid)}. The same command retries them")


def result_of(run: TrialResult) -> Text:
    return plain(run.result, STYLES[run.result])


def _print_runs(runs: list[TrialResult]) -> None:
    def row(run: TrialResult) -> list[str | Text]:
        cause = "-" if run.cause is None else "right" if run.top1 else "wrong"
        took = "-" if run.seconds.report is None else f"{run.seconds.report:.0f} s"
        counts = [str(run.steps), f"{run.undone}/{run.attempts}"]
        return [run.problem, result_of(run), cause, took, *counts, "; ".join(run.remarks)[:100]]

    heading = [plain(word, "bold") for word in ("problem", "result", "cause", "took", "steps", "undone", "remarks")]
    print_table("Runs", [heading, *map(row, runs)])


def _print_diagnoses(runs: list[TrialResult]) -> None:
    rows: list[list[str | Text]] = [
        [run.problem, run.agent, result_of(run), run.outcome or "-", (run.cause or run.reason or run.ruling)[:100]]
        for run in runs
    ]
    heading = [plain(word, "bold") for word in ("problem", "agent", "result", "outcome", "first cause")]
    print_table("Diagnoses", [heading, *rows])


def _print_scores(
    title: str, runs: list[TrialResult], board_of: Callable[[AgentSummary], dict[str, str]] = scoreboard
) -> None:
    boards = {summary.agent: board_of(summary) for summary in summarise(runs)}
    rows = [[label, *(board[label] for board in boards.values())] for label in next(iter(boards.values()), {})]
    print_table(title, [[plain(agent, "bold") for agent in ("", *boards)], *rows] if rows else [])


class BenchProgress:
    """The benchmark's progress: a line for each finished run, and below them what is running now."""

    def __init__(self, total: int) -> None:
        self._total, self._finished = total, count(1)
        self._tasks: dict[int, TaskID] = {}
        columns = (SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn())
        self.live = Progress(*columns, console=err, transient=True, disable=not err.is_terminal, refresh_per_second=2)

    def say(self, text: str) -> None:
        err.print(plain(text))

    def phase(self, trial: Trial, phase: str) -> None:
        if id(trial) not in self._tasks:
            self._tasks[id(trial)] = self.live.add_task("")
        self.live.update(self._tasks[id(trial)], description=f"{trial.problem.name}: {phase}")
        if self._total == 1 and self.live.disable:
            self.say(f"{trial.problem.name}: {phase}")

    def finished(self, trial: Trial, run: TrialResult) -> None:
        if id(trial) in self._tasks:
            self.live.remove_task(self._tasks.pop(id(trial)))
        if self._total == 1 and run.valid:
            self.say(trial.transcript.read_text("utf-8", "replace").rstrip())
        place = plain(f"[{next(self._finished)}/{self._total}] ", "dim")
        ruling = f": {run.ruling}" if run.ruling else ""
        err.print(place + result_of(run) + plain(f" {run.problem} ({run.agent}; {run.kind.noun}){ruling}"))


def watch_trials(
    problems: Sequence[BenchProblem],
    variants: Sequence[Variant],
    seeds: list[int],
    provider: str | None,
    profile: str | None,
    conditions: BenchConditions,
    jobs: int = 1,
    resume: bool = False,
    output: Path | None = None,
) -> Results:
    """Runs each problem with each seed, and shows the progress. With no `profile`, a running lab keeps its own."""
    trials = [
        Trial(problem, variant, seed) for seed in dict.fromkeys(seeds) for problem in problems for variant in variants
    ]
    display = BenchProgress(len(trials))
    if not variants[0].diagnosis_only:
        display.say(f"Each run is {variants[0].kind.noun}: {variants[0].kind.meaning}")
    lab = open_lab(provider, profile, display)
    conditions = conditions.model_copy(update={"profile": lab.profile})
    with display.live:
        return run_all(lab, trials, conditions, display, jobs, resume, output)
