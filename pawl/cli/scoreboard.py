"""The benchmark's problems and results, as a person reads them."""

import os
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from pawl.cli.tables import print_table
from pawl.cli.terminal import err, plain, print_json
from pawl.domain.errors import PawlError, UsageError
from pawl.domain.objects import Json
from pawl.drills.bench.documents import results_text
from pawl.drills.bench.results import Results, Run
from pawl.drills.bench.summary import comparison, headline, scoreboard, summarise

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
    if as_json:
        print(results_text(sources[0]), end="")
    else:
        _print_runs(headline(sources))
        missing = f"; {sources[0].missing} runs had not finished" if sources[0].missing else ""
        _print_scores(f"Scores ({sources[0].conditions}{missing})", headline(sources))
        _print_scores("On the problems that every agent met at one commit", comparison(sources))
    if html:
        from pawl.drills.bench.report.page import render

        try:
            html.write_text(render(sources), "utf-8")
        except OSError as error:
            raise PawlError(f"could not write {html}: {error.strerror}") from error
        err.print(plain(f"The report is in {html}"))


def require_valid(results: Results) -> None:
    if invalid := [run.problem for run in results.runs if not run.valid]:
        raise PawlError(f"invalid, and left out of every score: {', '.join(invalid)}. The same command retries them")


def result_of(run: Run) -> Text:
    return plain(run.result, STYLES[run.result])


def _print_runs(runs: list[Run]) -> None:
    def row(run: Run) -> list[str | Text]:
        cause = "-" if run.cause is None else "right" if run.top1 else "wrong"
        took = "-" if run.seconds.report is None else f"{run.seconds.report:.0f} s"
        counts = [str(run.steps), f"{run.undone}/{run.attempts}"]
        return [run.problem, result_of(run), cause, took, *counts, "; ".join(run.remarks)[:100]]

    heading = [plain(word, "bold") for word in ("problem", "result", "cause", "took", "steps", "undone", "remarks")]
    print_table("Runs", [heading, *map(row, runs)])


def _print_scores(title: str, runs: list[Run]) -> None:
    boards = {summary.agent: scoreboard(summary) for summary in summarise(runs)}
    rows = [[label, *(board[label] for board in boards.values())] for label in next(iter(boards.values()), {})]
    print_table(title, [[plain(agent, "bold") for agent in ("", *boards)], *rows] if rows else [])
