"""Writes an incident as Markdown, to start a post-mortem from. It is a view of the record, with text escaped."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pawl.agents.ranking import WORTH_TRYING
from pawl.domain.cases import RunKind
from pawl.domain.impact import span_in_words
from pawl.domain.redaction import printable
from pawl.domain.reports import SeveritySample
from pawl.ledger.ledger import Ledger
from pawl.service import queries
from pawl.service.diffs import heading_of, lines_of, lines_of_field
from pawl.service.summaries import (
    attempt_at,
    decision_on,
    edit_in_words,
    gates_of,
    grounds_of,
    in_utc,
    in_words,
    other_findings,
    rating_of,
    severities_of,
)
from pawl.service.views import CauseView, DryRunView, EditView, EpisodeView, ProposalView, StoryView

_MARKUP = re.compile(r"[\\`*\[\]<>|#&~$@]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= )|:(?=//)")
_CODE_SPAN = re.compile(r"((?<!`)`[^`]+`(?!`))")


def postmortem(ledger: Ledger, subject: str) -> str:
    return markdown_of(ledger, StoryView.of(queries.story_of(ledger, subject)))


def markdown_of(ledger: Ledger, story: StoryView) -> str:
    started = [branch.id for branch in ledger.branches.of(story.id) if branch.started_at]
    branches = [StoryView.of(queries.story_of(ledger, branch)) for branch in started]
    blocks = list(_summary(story, ledger.charts.severities(story.id)))
    for episode in story.episodes:
        prefix = f"Episode {episode.number}: " if story.episodes[1:] else ""
        blocks += _sections(_account_of(episode, story, branches), prefix)
    alerts = [(in_utc(each.starts_at), each.name, each.workload or "") for each in story.alerts]
    events = [(in_utc(e.at), in_words(e.event), e.subject, e.actor, e.detail) for e in story.audit]
    blocks += _sections(
        {
            "Pull requests": [_bullets(each.text for each in story.pull_requests)],
            "Alerts": [_table(["Began", "Alert", "Workload"], alerts)],
            "Notes": [_bullets(story.notes)],
            "Timeline": [_table(["Time", "Event", "About", "By", "Detail"], events)],
        }
    )
    return printable("\n\n".join(filter(None, blocks))) + "\n"


def _sections(sections: dict[str, list[str]], prefix: str = "") -> list[str]:
    return [block for title, blocks in sections.items() if any(blocks) for block in (f"## {prefix}{title}", *blocks)]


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
            f"Peak symptom score (0 is healthy): {'not recorded' if worst is None else format(worst, 'g')}",
            *([f"Episodes: {story.episode}, since the symptoms returned"] if story.episode > 1 else []),
        ]
    )


def _account_of(episode: EpisodeView, story: StoryView, branches: list[StoryView]) -> dict[str, list[str]]:
    """The sections about one episode, by title."""
    proposals = [(each, p) for each in (story, *branches) for p in each.proposals if p.episode == episode.number]
    proposals.sort(key=lambda pair: pair[1].created_at)
    fruitless = [each for each in branches if each.episode == episode.number and not each.proposals]
    not_made = story.change if episode.number == story.episode and not story.proposal else None
    others = [f"{in_utc(at) if at else 'Later'}: {cause.summary}" for at, cause in other_findings(episode)]
    causes = [*episode.causes[:1], *(cause for cause in episode.causes[1:] if cause.confidence >= WORTH_TRYING)]
    return {
        "Impact": [_bullets(_impact(episode))],
        "First symptoms": [_bullets(episode.symptoms)],
        "The cause, as it was found": [block for cause in causes for block in _cause(cause)],
        "Other diagnoses": [_bullets(others)],
        "Who changed what": [block for edit in episode.edits for block in _edit(edit)],
        "What was tried": [
            *(block for owner, proposal in proposals for block in _proposal(owner, proposal)),
            *([f"### Not made: {_text(not_made.summary)}", *_change(not_made)] if not_made else []),
            _bullets(f"The branch {each.id} proposed nothing: {each.reason or each.outcome}" for each in fruitless),
        ],
        "What ended it": [_text(_ending(episode, story))],
    }


def _impact(episode: EpisodeView) -> Iterator[str]:
    impact, ended_at = episode.impact, episode.ending and episode.ending.at
    yield f"At its worst: {impact.worst.summary if impact else 'not recorded'}"
    if began := impact.since if impact else episode.opened_at:
        yield f"Began: {in_utc(began)}"
        if ended_at:
            yield from (f"Ended: {in_utc(ended_at)}", f"Duration: {span_in_words(ended_at - began)}")
    if impact and not ended_at:
        yield f"Now: {impact.text}"


def _ending(episode: EpisodeView, story: StoryView) -> str:
    if not (ending := episode.ending):
        return f"It has not ended: {story.responder}." if story.responder else "No ending is on record."
    began = (episode.opened_at or story.opened_at).replace(microsecond=0)
    edits = [edit_in_words(edit) for edit in episode.edits if edit.made_at and edit.made_at > began]
    meanwhile = f" While it lasted, {'; '.join(edits)}." if edits else ""
    return f"{in_words(ending.outcome)}: {ending.reason or 'no reason is on record'}.{meanwhile}"


def _edit(edit: EditView) -> list[str]:
    lines = [f"{sign} {text}" for field in edit.fields for sign, text in lines_of_field(field)]
    return [_text(edit_in_words(edit)), _fenced("diff", lines)]


def _cause(cause: CauseView) -> Iterator[str]:
    yield f"### {_text(cause.summary)}"
    yield f"{rating_of(cause).capitalize()}: {grounds_of(cause)}."
    yield _bullets(cause.evidence)
    if cause.next_step:
        yield f"Next step: {_text(cause.next_step)}"


def _proposal(story: StoryView, proposal: ProposalView) -> Iterator[str]:
    yield f"### {_text(proposal.change.summary)}"
    yield from _change(proposal.change)
    facts = [f"In the branch {story.id}" if story.parent else "", f"{proposal.id}: {decision_on(proposal)}"]
    if gates := gates_of(story, proposal.id):
        said = (str(gate) + (f" ({gate.detail})" if gate.detail else "") for gate in gates)
        facts.append(f"Pre-flight checks: {'; '.join(said)}")
    facts += [f"Cannot be undone: {write.no_inverse}" for write in proposal.change.diff if write.no_inverse]
    if attempt := attempt_at(story, proposal):
        measured, verdict = severities_of(attempt), f"Verdict: {attempt.verdict_in_words}" if attempt.verdict else ""
        facts += [measured, ". ".join(filter(None, [verdict, attempt.reason]))]
        facts.append(f"{in_words(attempt.state)} ({attempt.transaction}): {attempt.meaning}")
    yield _bullets(filter(None, facts))


def _change(change: DryRunView) -> list[str]:
    lines = [
        line
        for write in change.diff
        for line in (f"# {heading_of(write)}", *(f"{sign} {text}" for sign, text in lines_of(write)))
    ]
    return [_fenced("diff", lines), _fenced("sh", change.kubectl)]


def _fenced(language: str, lines: list[str]) -> str:
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return "\n".join([f"{fence}{language}", *lines, fence]) if lines else ""


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {_text(item)}" for item in items)


def _table(heading: list[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [heading, ["---"] * len(heading), *([_cell(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if rows else ""


def _cell(text: str) -> str:
    """A bar ends a table's cell even within a code span, so a cell that has one is escaped whole."""
    return _escaped(" ".join(text.split())) if "|" in text else _text(text)


def _text(text: str) -> str:
    """Escapes all but code spans. Markdown shows those as they are, so a command in one can be copied."""
    parts = _CODE_SPAN.split(" ".join(text.split()))
    return "".join(part if index % 2 else _escaped(part) for index, part in enumerate(parts))


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
