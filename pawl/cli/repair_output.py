"""Prints a report, and the timeline of `pawl changes`, as text. It uses the same views as `--json`, so they agree."""

import json
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NoReturn

import typer
from rich.text import Text

from pawl.cli.terminal import out, plain, print_json, state
from pawl.domain.cases import PastCases, RunKind
from pawl.domain.plans import Cause
from pawl.domain.reports import Report
from pawl.domain.risk import RiskClass
from pawl.evidence.changes import done_by
from pawl.service.diffs import heading_of, job_containers, lines_of_field
from pawl.service.summaries import grounds_of, is_a_guess, rating_of, reach_of, severities_of
from pawl.service.timeline import ObjectChangeView, TimelineView
from pawl.service.views import AnswerView, AttemptView, ChangeView, FieldChangeView, ReportView, WriteView

MAX_CAUSES = 5
MAX_SYMPTOMS = 8
COLOURS = {"-": "red", "+": "green"}
RISK_COLOURS = {RiskClass.ROUTINE: "dim", RiskClass.GUARDED: "bold yellow", RiskClass.FORBIDDEN: "bold red"}


def finish(report: Report, as_json: bool) -> NoReturn:
    """Prints the report, and exits with its outcome's status."""
    (print_json if as_json else print_report)(ReportView.of(report))
    raise typer.Exit(report.outcome.exit_code)


def print_report(report: ReportView) -> None:
    for line in _report_lines(report):
        out.print(line)


def print_answer(found: AnswerView) -> None:
    if found.answer:
        out.print(plain(found.answer, "bold") + plain(" (the model's opinion)"))
    for line in (*(f"  - {citation}" for citation in found.citations), *found.notes):
        out.print(plain(line))


def cause_lines(cause: Cause, prefix: str = "") -> Iterator[Text]:
    summary = plain(prefix + cause.summary, "" if is_a_guess(cause) else "bold")
    yield summary + plain(f" ({rating_of(cause)}: {grounds_of(cause)})")
    yield from (plain(f"  - {item}") for item in cause.evidence)
    if cause.next_step:
        yield plain(f"  next: {cause.next_step}")


def past_case_lines(past: PastCases) -> Iterator[Text]:
    if past.occurrences:
        times = "once" if past.occurrences == 1 else f"{past.occurrences} times"
        yield plain(f"seen {times} before" + (f", {past.drills} in drills" if past.drills else ""))
    yield from map(plain, past.lessons)


def change_lines(change: ChangeView) -> Iterator[Text]:
    yield from _diff_lines(change.diff)
    if change.diff:
        yield plain(". ".join(reach_of(change.blast_radius)), "dim")
    if risk := change.risk:
        yield from (plain(f"risk: {risk.level}: {why}", RISK_COLOURS[risk.level]) for why in risk.reasons)
    yield from (plain(f"warning: {warning}", "yellow") for warning in change.warnings)


def attempt_lines(attempt: AttemptView) -> Iterator[Text]:
    yield plain(f"{attempt.transaction}: {attempt.summary}", "bold")
    yield from _indented(_diff_lines(attempt.diff))
    if measured := severities_of(attempt):
        yield plain(f"  {measured}")
    if attempt.reason:
        yield plain("  " + ": ".join(filter(None, [attempt.verdict_in_words, attempt.reason])))
    yield plain("  ") + state(attempt.state) + plain(f": {attempt.meaning}")


def _report_lines(report: ReportView) -> Iterator[Text]:
    causes = [
        cause_lines(cause, "" if report.namespace else f"{cause.namespace}: ") for cause in report.causes[:MAX_CAUSES]
    ]
    change = report.change
    sections = {
        "Symptoms": [plain(symptom.summary) for symptom in report.symptoms[:MAX_SYMPTOMS]],
        "Causes": [line for lines in causes for line in lines],
        "Past cases": list(past_case_lines(report.past_cases)),
        "Attempts": [line for attempt in report.attempts for line in attempt_lines(attempt)],
        "Pull requests": [plain(each.text) for each in report.pull_requests],
        "Change, not made": [plain(change.summary, "bold"), *change_lines(change), *map(plain, change.kubectl)]
        if change
        else [],
        "Notes": list(map(plain, report.notes)),
    }
    more = {"Symptoms": len(report.symptoms) - MAX_SYMPTOMS, "Causes": len(report.causes) - MAX_CAUSES}
    for title, lines in sections.items():
        if lines:
            yield plain(f"\n{title}", "underline")
            yield from _indented(iter(lines))
        if more.get(title, 0) > 0:
            yield plain(f"  and {more[title]} more: --json has all")
    if report.coverage.summary:
        yield plain(f"\n{report.coverage.summary}", "dim")
    where = ", ".join(filter(None, [report.namespace, report.incident]))
    details = (f" ({where})" if where else "") + (f": {report.reason}" if report.reason else "")
    yield plain("\n") + state(report.outcome) + plain(details)
    if (kind := report.kind) is not RunKind.REAL:
        yield plain(f"This run is {kind.noun}: {kind.meaning}.", "bold magenta")
    if report.blocked_by:
        yield plain(f"Nothing can be approved or written now: {report.blocked_by}.", "bold red")
    elif proposal := report.proposal:
        yield plain(f"Run `pawl approve {proposal}` or `pawl reject {proposal}`.")


def _diff_lines(writes: list[WriteView]) -> Iterator[Text]:
    for write in writes:
        yield plain(heading_of(write))
        for change in write.changes:
            yield from field_lines(change)
        if write.object:
            yield plain(f"+ {_value(write.object)}", "green")
        for step, container in job_containers(write):
            yield plain(f"  {step}, in {container.get('image')}: {_value(container['command'])}")
        if write.no_inverse:
            yield plain(f"cannot be undone, so outside Pawl's guarantee: {write.no_inverse}", "bold yellow")


def field_lines(change: FieldChangeView) -> Iterator[Text]:
    for index, (sign, text) in enumerate(lines_of_field(change)):
        yield plain(f"{sign} {text}", COLOURS.get(sign, "dim" if index else ""))


def _value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _indented(lines: Iterator[Text]) -> Iterator[Text]:
    return (Text("  ") + line for line in lines)


def print_timeline(timeline: TimelineView) -> None:
    for line in _lines(timeline):
        out.print(line)


def _lines(timeline: TimelineView) -> Iterator[Text]:
    onset = timeline.symptoms_since
    entries = [
        (_time(edit.between[-1] if edit.between else edit.at), list(_edit_lines(edit))) for edit in timeline.changes
    ]
    if onset:
        entries.append((_time(onset), [plain("the symptoms began", "bold red")]))
    for at, (first, *rest) in sorted(entries, key=lambda entry: entry[0]):
        yield plain(f"{at:<21}", "dim") + first
        yield from (plain(" " * 23) + line for line in rest)
    if not timeline.changes:
        yield plain(f"No change in {timeline.namespace} is on record for this time.")
    if timeline.older:
        yield plain(f"{timeline.older} older changes are left out: widen --minutes to see them.", "dim")
    yield from (plain(f"note: {note}", "dim") for note in timeline.notes)


def _time(at: datetime | None) -> str:
    return f"{at:%Y-%m-%dT%H:%M:%SZ}" if at else "unknown time"


def _edit_lines(edit: ObjectChangeView) -> Iterator[Text]:
    what = done_by(edit.what, edit.author)
    if edit.between:
        what += f", at some time since {_time(edit.between[0])}"
    headline = plain(edit, "bold") + plain(f" {what}")
    yield headline + plain(f" ({edit.source})" if edit.fields else "", "dim")
    for field in edit.fields:
        yield from field_lines(field)
