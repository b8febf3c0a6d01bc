"""The benchmark's progress: a line for each finished run, and below them what is running now."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path

from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from pawl.cli.scoreboard import result_of
from pawl.cli.terminal import err, plain
from pawl.drills.bench.harness import open_lab, run_all
from pawl.drills.bench.problem import Problem
from pawl.drills.bench.results import Conditions, Results, Run
from pawl.drills.bench.trial import Trial
from pawl.drills.bench.variants import Variant


class Display:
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

    def finished(self, trial: Trial, run: Run) -> None:
        if id(trial) in self._tasks:
            self.live.remove_task(self._tasks.pop(id(trial)))
        if self._total == 1 and run.valid:
            self.say(trial.transcript.read_text("utf-8", "replace").rstrip())
        place = plain(f"[{next(self._finished)}/{self._total}] ", "dim")
        ruling = f": {run.ruling}" if run.ruling else ""
        err.print(place + result_of(run) + plain(f" {run.problem} ({run.agent}; {run.kind.noun}){ruling}"))


def watch_trials(
    problems: Sequence[Problem],
    variant: Variant,
    seeds: list[int],
    provider: str | None,
    profile: str | None,
    conditions: Conditions,
    jobs: int = 1,
    resume: bool = False,
    output: Path | None = None,
) -> Results:
    """Runs each problem with each seed, and shows the progress. With no `profile`, a running lab keeps its own."""
    trials = [Trial(problem, variant, seed) for seed in dict.fromkeys(seeds) for problem in problems]
    display = Display(len(trials))
    display.say(f"Each run is {variant.kind.noun}: {variant.kind.meaning}")
    lab = open_lab(provider, profile, display)
    conditions = conditions.model_copy(update={"profile": lab.profile})
    with display.live:
        return run_all(lab, trials, conditions, display, jobs, resume, output)
