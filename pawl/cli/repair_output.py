"""Prints a report, and the timeline of `pawl changes`, as text. It uses the same views as `--json`, so they agree."""

import json
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NoReturn

import typer
from rich.text import Text

from pawl.cli.invocation import invocation
from pawl.cli.terminal import out, plain, print_json, state
from pawl.domain.cases import PastCases, RunKind
from pawl.domain.plans import Cause
from pawl.domain.reports import Report, a_few_of
from pawl.domain.risk import RiskClass
from pawl.evidence.changes import done_by
from pawl.service.diffs import heading_of, job_containers, lines_of_field
from pawl.service.summaries import grounds_of, is_a_guess, rating_of, reach_of, severities_of
from pawl.service.timeline import ObjectChangeView, TimelineView
from pawl.service.views import AnswerView, AttemptView, ChangeView, FieldChangeView, ReportView, WriteView

MAX_CAUSES = 5
MAX_SYMPTOMS = 8
SHORTEST_REPEAT = 40
COMPARED = 200
"""How much of a statement is compared with earlier ones. Long messages are cut at different lengths."""
COLOURS = {"-": "red", "+": "green"}
RISK_COLOURS = {RiskClass.ROUTINE: "dim", RiskClass.GUARDED: "bold yellow", RiskClass.FORBIDDEN: "bold red"}


def finish(report: Report, as_json: bool, advice: str = "") -> NoReturn:
    """Prints the report, and exits with its outcome's status."""
    if as_json:
        print_json(ReportView.of(report))
    else:
        print_report(ReportView.of(report), [plain(advice)] if advice else [])
    raise typer.Exit(report.outcome.exit_code)


def print_report(report: ReportView, next_steps: Sequence[Text] = (), impact: str = "") -> None:
    """Prints the outcome, then the impact, the cause and the next step, and only then the details."""
    for line in _report_lines(report, next_steps, impact):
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


def _without_repeats(cause: Cause, said: list[str]) -> Cause:
    """The cause without the statements that `said` holds. Adds the others to `said`."""
    evidence, summary = [], f"{cause.ref} itself, as above" if cause.summary in said else cause.summary
    for item in cause.evidence:
        parts = [] if item in said else item.split("; ")
        new = [part for part in parts if len(part) < SHORTEST_REPEAT or not any(part[:COMPARED] in s for s in said)]
        evidence += ["; ".join(new)] if new else []
        said.append(item)
    return cause.model_copy(update={"summary": summary, "evidence": evidence})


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


def _report_lines(report: ReportView, next_steps: Sequence[Text], impact: str) -> Iterator[Text]:
    yield _headline(report)
    if (kind := report.kind) is not RunKind.REAL:
        yield plain(f"This run is {kind.noun}: {kind.meaning}.", "bold magenta")
    symptoms = [each.summary for each in report.symptoms if each.summary not in impact]
    said = [impact, *symptoms[:MAX_SYMPTOMS]]
    # The first cause's next step has a section of its own.
    shown = [*(c.model_copy(update={"next_step": ""}) for c in report.causes[:1]), *report.causes[1:MAX_CAUSES]]
    causes = [
        list(cause_lines(_without_repeats(c, said), "" if report.namespace else f"{c.namespace}: ")) for c in shown
    ]
    change = report.change
    sections = {
        "Impact": [*map(plain, filter(None, [impact, *symptoms[:MAX_SYMPTOMS]])), *_more(len(symptoms) - MAX_SYMPTOMS)],
        "Cause": causes[0] if causes else [],
        "Next step": list(_next_steps(report, next_steps)),
        "Change, not made": [
            plain(change.summary, "bold"),
            *change_lines(change),
            *(plain(invocation.aimed(each)) for each in change.kubectl),
        ]
        if change
        else [],
        "Attempts": [line for attempt in report.attempts for line in attempt_lines(attempt)],
        "Pull requests": [plain(each.text) for each in report.pull_requests],
        "Other causes": [*(line for lines in causes[1:] for line in lines), *_more(len(report.causes) - MAX_CAUSES)],
        "Past cases": list(past_case_lines(report.past_cases)),
        "Notes": [plain(note) for note in dict.fromkeys(report.notes) if note not in report.reason],
    }
    for title, lines in sections.items():
        if lines:
            yield plain(f"\n{title}", "underline")
            yield from _indented(iter(lines))
    if report.coverage.summary:
        yield plain(f"\n{report.coverage.summary}", "dim")


def _headline(report: ReportView) -> Text:
    """The outcome, and just what it is the outcome of."""
    selected = a_few_of(list(dict.fromkeys(map(str, report.coverage.selected))))
    about = [
        selected and f"only {selected}",
        report.namespace and f"namespace {report.namespace}",
        report.context and f"context {report.context}",
        report.incident,
    ]
    where = ", ".join(filter(None, about))
    next_steps = [f"{report.proposal} waits for approval", *(cause.next_step for cause in report.causes[:1])]
    reason = f": {report.reason}" if report.reason and report.reason not in next_steps else ""
    return state(report.outcome) + plain((f" ({where})" if where else "") + reason)


def _next_steps(report: ReportView, given: Sequence[Text]) -> Iterator[Text]:
    if report.blocked_by:
        yield plain(f"Nothing can be approved or written now: {report.blocked_by}.", "bold red")
    elif proposal := report.proposal:
        approve = invocation.command("approve", proposal, flags=("--kubeconfig",))
        yield plain(f"Run `{approve}` or `pawl reject {proposal}`.")
    yield from (plain(cause.next_step) for cause in report.causes[:1] if cause.next_step)
    yield from given
    if others := report.coverage.other_symptoms:
        yield plain(f"There are symptoms outside your selection, in {a_few_of(others)}: diagnose those too.", "yellow")


def _more(count: int) -> list[Text]:
    return [plain(f"and {count} more: -o yaml has all")] if count > 0 else []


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


def print_timelines(timelines: list[TimelineView], several: bool, as_json: bool) -> None:
    """Prints one namespace's timeline, or with `several` each one that has a change or symptoms, under its name."""
    if as_json:
        print_json({"items": [each.model_dump(mode="json") for each in timelines]} if several else timelines[0])
        return
    quiet = [each.namespace for each in timelines if several and not (each.changes or each.symptoms_since)]
    for timeline in (each for each in timelines if each.namespace not in quiet):
        for line in [*([plain(f"\n{timeline.namespace}", "underline")] if several else []), *_lines(timeline)]:
            out.print(line)
    if quiet:
        out.print(plain(f"\nNo change in {a_few_of(quiet)} is on record for this time."))
    for note in dict.fromkeys(note for each in timelines for note in each.notes):
        where = [each.namespace for each in timelines if note in each.notes]
        out.print(plain(f"note: {a_few_of(where)}: {note}" if several else f"note: {note}", "dim"))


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
        yield plain(f"{timeline.older} older changes are left out: widen --since to see them.", "dim")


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
