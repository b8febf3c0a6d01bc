"""What `pawl fit` does and prints."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from pawl.cli.terminal import print_table
from pawl.domain.errors import UsageError
from pawl.drills.bench.summary import calibration_error
from pawl.drills.gitops.gitea import gitea
from pawl.drills.mutants.fitting import Example, write_weights
from pawl.drills.mutants.recording import Recording, recordings_in
from pawl.drills.mutants.replay import Replay, replay
from pawl.drills.mutants.through_git import Result, repairs_through_git

COUNTED: dict[str, Callable[[Replay], bool]] = {
    "Shows a symptom": lambda each: each.is_detected,
    "Right object first": lambda each: each.names_the_fault,
    "First plan takes a slip back": lambda each: bool(each.right_attempts) and not each.wrong_attempts,
    "Every slip is taken back": lambda each: each.is_taken_back,
    "Loses an innocent edit": lambda each: each.loses_an_edit,
    "Makes an unneeded change": lambda each: each.changes_too_much,
    "Tries only wrong plans": lambda each: bool(each.wrong_attempts) and not each.right_attempts,
}


def recordings_named(directory: Path, only: str | None) -> list[Recording]:
    recordings = [each for each in recordings_in(directory) if only in (None, each.directory.name)]
    if not recordings:
        raise UsageError(f"{directory} holds no such recording: `pawl bench --suite mutants --evidence DIR` makes them")
    return recordings


def refit(recordings: Sequence[Recording], output: Path) -> None:
    examples = [Example.of(each.truth, each.evidence(warm)) for each in recordings for warm in (True, False)]
    print(write_weights(output, (each.truth for each in recordings), examples), end="")


def score(recordings: Sequence[Recording], in_full: bool) -> None:
    warm, cold = ([replay(each.truth, each.evidence(w), w) for each in recordings] for w in (True, False))
    for each in (*warm, *cold):
        if in_full or not each.is_flawless:
            print(*_account_of(each, in_full), "", sep="\n")
    rows = [(name, figure, _figures(cold)[name]) for name, figure in _figures(warm).items()]
    print_table(f"{len(recordings)} mutants", [("", "Warm", "Cold"), *rows])


def count_pull_requests(recordings: Sequence[Recording], output: Path | None) -> None:
    repairs = []
    with TemporaryDirectory(prefix="pawl-fit-") as directory, gitea(Path(directory)) as forge:
        for each in repairs_through_git(forge, recordings):
            print(f"{each.mutant} ({each.tool}): {each.result}. {each.detail}", flush=True)
            repairs.append(each)
    counts = {str(result): sum(each.result is result for each in repairs) for result in Result}
    title = f"{len(repairs)} of {len(recordings)} mutants have a plan that takes every slip back"
    print_table(title, [(name, str(count)) for name, count in counts.items()])
    if output:
        figures = {"recorded": len(recordings), "counts": counts, "mutants": [each.model_dump() for each in repairs]}
        output.write_text(json.dumps(figures, indent=1) + "\n", "utf-8")


def _figures(replays: Sequence[Replay]) -> dict[str, str]:
    wrong = [each.wrong_attempts for each in replays if each.right_attempts]
    stated = [(each.causes[0].confidence, each.names_the_fault) for each in replays if each.causes]
    return {
        **{name: str(sum(map(holds, replays))) for name, holds in COUNTED.items()},
        "Wrong plans before the right one, mean": f"{fmean(wrong):.2f}" if wrong else "-",
        "Calibration error of the first cause": f"{calibration_error(stated):.2f}" if stated else "-",
    }


def _account_of(replayed: Replay, in_full: bool) -> Iterator[str]:
    truth = replayed.truth
    yield f"{truth.name} {'warm' if replayed.warm else 'cold'}: {'; '.join(map(str, truth.mutant.slips))}"
    if not replayed.is_detected:
        yield "  no symptom"
    for cause in replayed.causes[: None if in_full else 3]:
        mark = "right" if cause.ref in truth.at_fault else "wrong"
        yield f"  {mark} cause {cause.confidence:.2f} {cause.ref}: {cause.summary[: None if in_full else 160]}"
        yield from (f"      {line}" for line in cause.evidence if in_full)
    for attempt in replayed.attempts[: None if in_full else 4]:
        mark = "refused" if attempt.refusal else "right" if attempt.takes_back else "wrong"
        yield f"  {mark} plan: {attempt.plan.summary}" + (f" ({attempt.refusal})" if attempt.refusal else "")
        if attempt in replayed.right_attempts:
            yield from (f"      loses the innocent {field}" for field in attempt.lost_edits)
            yield from (f"      also changes {field}" for field in attempt.unneeded_changes)
