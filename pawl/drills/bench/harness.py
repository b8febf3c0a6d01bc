"""Runs trials in parallel, and resumes an interrupted benchmark."""

import os
import shutil
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Protocol

from pawl.domain.errors import PawlError, UsageError
from pawl.domain.plans import digest
from pawl.drills import lab as labs
from pawl.drills.bench.namespaces import SLOTS
from pawl.drills.bench.provenance import provenance, source_digest
from pawl.drills.bench.results import BenchConditions, Results, TrialResult
from pawl.drills.bench.serialization import results_text
from pawl.drills.bench.trial import BenchContext, Trial, run_diagnoses, run_trial
from pawl.home import home
from pawl.ledger.ledger import open_ledger


class ProgressListener(Protocol):
    def say(self, text: str) -> None: ...

    def phase(self, trial: Trial, phase: str) -> None: ...

    def finished(self, trial: Trial, run: TrialResult) -> None: ...


def open_lab(provider: str | None, profile: str | None, listener: ProgressListener) -> labs.Lab:
    lab = labs.up(provider, listener.say, profile=profile)
    if not labs.is_current(lab):
        raise UsageError("the running lab was started by another version of Pawl: run `pawl lab down` first")
    # On a small machine the applications need the CPU first, or they slow down and every agent sees a fault.
    os.nice(4)
    return lab


def run_all(
    lab: labs.Lab,
    trials: Sequence[Trial],
    conditions: BenchConditions,
    listener: ProgressListener,
    jobs: int = SLOTS,
    resume: bool = True,
    output: Path | None = None,
) -> Results:
    """Runs the trials, and writes the results so far to `output` after each.

    Valid runs are saved until all are valid, so repeating the command runs only what is missing.
    """
    origin, started_at = provenance(lab.provider), time.monotonic()
    kept = (
        home()
        / "bench"
        / digest([source_digest(), lab.provider, conditions.model_dump(mode="json"), *map(_key, trials)])
    )
    done = _earlier_runs(kept, resume)
    resumed = len(done)
    if resumed:
        listener.say(f"Resuming: {resumed} of {len(trials)} runs are done. To start again, give --fresh")
    stopping, writing = threading.Event(), threading.Lock()
    output = output.resolve() if output else kept / "results"

    def so_far() -> Results:
        runs = [done[key] for key in map(_key, trials) if key in done]
        seconds, missing = round(time.monotonic() - started_at), len(trials) - len(runs)
        return Results(**origin, **dict(conditions), seconds=seconds, resumed=resumed, missing=missing, runs=runs)

    with open_ledger() as ledger, ThreadPoolExecutor(jobs) as pool:
        context = BenchContext(lab, ledger, stopping, listener.phase, conditions)

        def complete(batch: list[Trial]) -> None:
            runs = _run_batch(context, [trial for trial in batch if _key(trial) not in done])
            if runs and stopping.is_set():
                return  # Ctrl-C also reaches the programs that this run was waiting for.
            done.update(runs)
            _keep_valid(kept, runs)
            with writing:
                _write(output, results_text(so_far()))
            for trial in batch:
                listener.finished(trial, done[_key(trial)])

        try:
            list(pool.map(complete, _batches(sorted(trials, key=lambda t: (_key(t) not in done, t.problem.alone)))))
        except KeyboardInterrupt:
            listener.say("Stopping, and clearing the lab. The same command resumes from here")
            if done:
                listener.say(f"The finished runs are in {output}, which `pawl bench --from` reads")
            raise
        finally:
            stopping.set()
    results = so_far()
    if all(run.valid for run in results.runs):
        shutil.rmtree(kept, ignore_errors=True)
    return results


def _batches(trials: Sequence[Trial]) -> list[list[Trial]]:
    """The trials that share one set-up. A diagnosis changes nothing, so those of one problem and seed do."""
    batches: dict[object, list[Trial]] = {}
    for trial in trials:
        shared = (trial.problem.name, trial.seed) if trial.variant.diagnosis_only else id(trial)
        batches.setdefault(shared, []).append(trial)
    return list(batches.values())


def _run_batch(context: BenchContext, batch: list[Trial]) -> dict[str, TrialResult]:
    shared = batch and batch[0].variant.diagnosis_only
    runs = run_diagnoses(context, batch) if shared else [run_trial(context, trial) for trial in batch]
    return dict(zip(map(_key, batch), runs, strict=True))


def _keep_valid(kept: Path, runs: dict[str, TrialResult]) -> None:
    for key, run in runs.items():
        if run.valid:
            _write(kept / f"{key}.json", run.model_dump_json())


def _earlier_runs(kept: Path, resume: bool) -> dict[str, TrialResult]:
    if not resume:
        shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir(parents=True, exist_ok=True)
    return {path.stem: TrialResult.model_validate_json(path.read_bytes()) for path in kept.glob("*.json")}


def _key(trial: Trial) -> str:
    return digest([trial.problem.name, trial.variant.model_dump(mode="json"), trial.seed])


def _write(path: Path, text: str) -> None:
    """Replaces the file atomically."""
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(exist_ok=True)  # The same command in another terminal may have finished, and removed it.
        partial.write_text(text, "utf-8")
        partial.replace(path)
    except OSError as error:
        raise PawlError(f"could not write {path}: {error.strerror}") from error
