"""The texts of a pull request.

Whatever comes from the cluster or a model is in a code block, where it can mention nobody and link to nothing.
"""

import re
from collections.abc import Iterable

from pawl.domain.cases import Rationale
from pawl.domain.git import Commit, PullRequestStatus
from pawl.domain.plans import Plan
from pawl.domain.redaction import printable, redact_text
from pawl.domain.reports import TransactionResult

MAX_LINES, MAX_LINE = 20, 500


def title_of(plan: Plan, namespace: str) -> str:
    """It is the commit's message too, which a forge searches for commands, so it holds only names."""
    return re.sub(r"[^\w ,./-]", "-", f"Repair {', '.join(dict.fromkeys(plan.targets))} in {namespace}")


def description_of(
    plan: Plan, commit: Commit, grounds: Rationale, origin: str, measured: TransactionResult | None
) -> str:
    """`origin` says who approved what. `measured` is the result of the same repair, made live."""
    sections = {
        "Change": [plan.summary, origin, *commit.places, *commit.caveats],
        "Symptoms": grounds.symptoms,
        "Cause and evidence": [line for cause in grounds.causes[:1] for line in (cause.summary, *cause.evidence)],
        "Measured result": [result_in_words(measured)] if measured else [],
    }
    sequel = (
        "Pawl has made this repair live and paused the sync, which it resumes once the merge has been fetched."
        if measured
        else "This change has not been tried. Pawl measures it after the sync, and comments here with the verdict."
    )
    blocks = [f"### {title}\n\n{_quoted(lines)}" for title, lines in sections.items() if lines]
    return "\n\n".join([f"{sequel} Pawl never merges.", *blocks])


def comment_on(status: PullRequestStatus) -> str:
    """The comment with which Pawl stops following a pull request."""
    lines = [*filter(None, [status.reason, status.no_revert]), *(f"still paused: {each}" for each in status.paused)]
    revert = [f"{status.revert_url} reverts it."] if status.revert_url else []
    return "\n\n".join([f"This pull request {status.stage.meaning}.", *([_quoted(lines)] if lines else []), *revert])


def revert_description_of(status: PullRequestStatus) -> str:
    return f"This reverts {status.url}, which {status.stage.meaning}.\n\n{_quoted([status.reason])}"


def result_in_words(result: TransactionResult) -> str:
    after = "unknown" if result.severity_after is None else result.severity_after
    return f"{result.verdict}: {result.reason} (symptom score {result.severity_before} before, {after} after)"


def _quoted(lines: Iterable[str]) -> str:
    shown = [printable(" ".join(redact_text(line).split()))[:MAX_LINE] for line in lines]
    if len(shown) > MAX_LINES:
        shown[MAX_LINES:] = [f"and {len(shown) - MAX_LINES} more"]
    # Only a line that begins with a fence could end the block.
    return "\n".join(["```text", *(f"- {line}" for line in shown), "```"])
