"""Writes an incident as Markdown, to start a post-mortem from. Text from the cluster is escaped."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pawl.domain.cases import RunKind
from pawl.domain.redaction import printable
from pawl.domain.reports import SeveritySample
from pawl.ledger.ledger import Ledger
from pawl.service import queries
from pawl.service.diffs import heading_of, lines_of
from pawl.service.summaries import (
    attempt_at,
    causes_of,
    decision_on,
    gates_of,
    in_utc,
    in_words,
    severities_of,
    symptoms_of,
)
from pawl.service.views import CauseView, DryRunView, ProposalView, StoryView, WriteView

_MARKUP = re.compile(r"[\\`*\[\]<>|#&~$@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )|:(?=//)")


def postmortem(ledger: Ledger, subject: str) -> str:
    return markdown_of(ledger, StoryView.of(queries.story_of(ledger, subject)))


def markdown_of(ledger: Ledger, story: StoryView) -> str:
    sections = {
        "Symptoms": [_bullets(symptoms_of(story))],
        "Alerts": [
            _table(
                ["Began", "Alert", "Workload"],
                [(in_utc(each.starts_at), each.name, each.workload or "") for each in story.alerts],
            )
        ],
        "Causes": [block for cause in causes_of(story) for block in _cause(cause)],
        "Changes": [
            *(block for proposal in story.proposals for block in _proposal(story, proposal)),
            *(_unproposed(story.change) if story.change and not story.proposal else []),
        ],
        "Notes": [_bullets(story.notes)],
        "Timeline": [
            _table(
                ["Time", "Event", "Of", "By", "Detail"],
                [(in_utc(e.at), e.event, e.subject, e.actor, e.detail) for e in story.audit],
            )
        ],
    }
    blocks = list(_summary(story, ledger.charts.severities(story.id)))
    for title, content in sections.items():
        blocks += [f"## {title}", *content] if any(content) else []
    return printable("\n\n".join(filter(None, blocks))) + "\n"


def _summary(story: StoryView, samples: list[SeveritySample]) -> Iterator[str]:
    yield f"# {story.id}: {_text(story.key)} in {_text(story.namespace)}"
    if (kind := story.kind) is not RunKind.REAL:
        yield f"**This was {kind.noun}:** {kind.meaning}."
    if story.parent:
        yield f"**This is a branch** of {story.parent}."
    worst = max((sample.severity for sample in samples if sample.severity is not None), default=None)
    yield _bullets(
        [
            f"Outcome: {in_words(story.outcome).lower()}" + (f" ({story.reason})" if story.reason else ""),
            f"Opened: {in_utc(story.opened_at)}",
            f"Last event: {in_utc(story.audit[-1].at if story.audit else story.updated_at)}",
            f"Peak severity: {'not recorded' if worst is None else format(worst, 'g')}",
            *([f"Episodes: {story.episode}, since the symptoms returned"] if story.episode > 1 else []),
        ]
    )


def _cause(cause: CauseView) -> Iterator[str]:
    yield f"### {_text(cause.summary)}"
    basis = f" ({cause.basis_in_words})" if cause.basis and not cause.by_model else ""
    yield f"{'A model' if cause.by_model else 'Pawl'} named it, with confidence {cause.confidence:.2f}{basis}."
    yield _bullets(cause.evidence)
    if cause.next_step:
        yield f"Next step: {_text(cause.next_step)}"


def _proposal(story: StoryView, proposal: ProposalView) -> Iterator[str]:
    yield f"### {_text(proposal.change.summary)}"
    yield _diff(proposal.change.diff)
    facts = [f"{proposal.id}: {decision_on(proposal)}"]
    if gates := gates_of(story, proposal.id):
        said = (f"{gate.name} {gate.state}" + (f" ({gate.detail})" if gate.detail else "") for gate in gates)
        facts.append(f"Gates: {', '.join(said)}")
    facts += [f"No inverse: {write.no_inverse}" for write in proposal.change.diff if write.no_inverse]
    if attempt := attempt_at(story, proposal):
        measured, verdict = severities_of(attempt), f"Verdict: {attempt.verdict}" if attempt.verdict else ""
        facts += [f"Severity: {measured}" if measured else "", ". ".join(filter(None, [verdict, attempt.reason]))]
        facts.append(f"{attempt.transaction} is {attempt.state}: {attempt.meaning}")
    yield _bullets(filter(None, facts))


def _unproposed(change: DryRunView) -> list[str]:
    return [f"### Not made: {_text(change.summary)}", _diff(change.diff)]


def _diff(writes: list[WriteView]) -> str:
    lines = [
        line
        for write in writes
        for line in (f"# {heading_of(write)}", *(f"{sign} {text}" for sign, text in lines_of(write)))
    ]
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return "\n".join([f"{fence}diff", *lines, fence])


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)


def _table(heading: list[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *([_text(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
