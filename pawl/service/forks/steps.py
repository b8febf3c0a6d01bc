"""Lists an incident's run step by step, and finds where two runs first differ."""

from dataclasses import dataclass
from itertools import zip_longest

from pawl.domain.forks import Steering
from pawl.domain.redaction import redact_text
from pawl.domain.reports import TransactionResult
from pawl.ledger.ledger import Ledger
from pawl.orchestrator.forks import FORK, Checkpoint, checkpoints_of
from pawl.orchestrator.state import Investigation
from pawl.service.queries import incident_of
from pawl.service.views import VERDICTS

PLANNED = ("plan", "extend")
TITLES = {
    FORK: "Fork",
    "detect": "Look for symptoms",
    "review": "Model: review",
    "diagnose": "Find the cause",
    "consult": "Model: diagnose",
    "mitigate": "Choose a repair",
    "propose": "Dry-run, propose",
    "approve": "Get approval",
    "gates": "Pre-flight checks",
    "execute": "Apply the change",
    "verify": "Measure effect",
    "reconsider": "Seek a 2nd fault",
    "commit": "Keep the change",
    "undo": "Undo the change",
    "reflect": "Retry or stop",
    "open_pull_request": "Open pull request",
    "await_merge": "Wait for a merge",
    "close": "Close",
    "escalate": "Leave to a person",
}
"""The title that users see for each node of the graph. Each is short enough for a box in the drawing."""
EDGE_WORDS = {
    "stale": "its findings may be out of date, so it looks again",
    "none": "no repair to try",
    "ask": "asks the model",
    "again": "goes on",
    "stop": "cannot go on by itself",
    "covered": "the symptoms belong to another incident",
    "proposed": "the dry run passed, and the change was proposed",
    "overtaken": "the cluster has changed, so it looks again",
    "declined": "not approved",
    "passed": "all passed",
    "applied": "applied the change",
    "failed": "could not apply the change",
    "gain": "the change helped",
    "unchanged": "the change did not help",
    "no": "found none",
    "undo": "cannot go on, so the change so far is undone",
    "committed": "kept the change",
    "overruled": "slower metrics did not confirm that it helped",
    "lost": "Pawl was interrupted before it could finish",
    "in git": "the repair goes into Git",
    "repaired": "the cluster already holds the repair",
    "waiting": "the repair waits for a merge",
}


@dataclass(frozen=True)
class RunStep:
    """One node's execution: the checkpoint that it wrote, and the one that it started from."""

    incident: str
    checkpoint: Checkpoint
    before: Checkpoint | None
    attempt: TransactionResult | None
    """How the step's transaction stands now. The checkpoint does not say."""

    @property
    def gist(self) -> str:
        """What the node concluded, without the ids, times and measurements that differ between any two runs."""
        return redact_text(_gist(self.checkpoint.after, self.checkpoint.state, self.attempt))


def title_of(node: str) -> str:
    return TITLES.get(node, node)


def own_steps(ledger: Ledger, incident: str) -> list[RunStep]:
    """The steps of an incident's own runs, oldest first, without a branch's copy of its fork point."""
    path, branch = [], ledger.branches.get(incident)
    results = {record.id: record.result for record in ledger.transactions.of(incident)}
    for run in ledger.incidents.runs_of(incident):
        checkpoints = checkpoints_of(ledger.database, run.id)
        for before, this in zip([None, *checkpoints], checkpoints, strict=False):
            if not (branch and this.id == branch.checkpoint):
                latest = next(reversed(this.stored.get("transactions", [])), "")
                path.append(RunStep(incident, this, before, results.get(latest)))
    return path


def all_steps(ledger: Ledger, incident: str) -> list[RunStep]:
    """An incident's steps, preceded for a branch by its parent's up to the fork point."""
    if (branch := ledger.branches.get(incident)) is None:
        return own_steps(ledger, incident)
    inherited = all_steps(ledger, branch.parent)
    fork_point = next((n for n, each in enumerate(inherited) if each.checkpoint.id == branch.checkpoint), -1)
    return [*inherited[: fork_point + 1], *own_steps(ledger, incident)]


@dataclass(frozen=True)
class RunComparison:
    """The steps of two incidents, side by side."""

    left: str
    right: str
    rows: list[tuple[RunStep | None, RunStep | None]]
    edits: dict[str, Steering | None]
    """By id. None for an incident that is no branch."""

    @property
    def first_difference(self) -> int | None:
        """The index of the first row whose two steps differ."""
        return next((n for n, (left, right) in enumerate(self.rows) if _signature(left) != _signature(right)), None)


def compare(ledger: Ledger, left: str, right: str) -> RunComparison:
    ids = [incident_of(ledger, subject).id for subject in (left, right)]
    paths = [_conclusions(all_steps(ledger, incident)) for incident in ids]
    edits = {each: branch.edit if (branch := ledger.branches.get(each)) else None for each in ids}
    return RunComparison(ids[0], ids[1], list(zip_longest(paths[0], paths[1])), edits)


def _conclusions(path: list[RunStep]) -> list[RunStep]:
    """The steps worth comparing. Forks, and nodes that only sent the run back to read the cluster, are left out."""
    nodes = [w for w in path if w.checkpoint.after not in (None, FORK) and w.checkpoint.state.edge != "stale"]
    names = [each.checkpoint.after for each in nodes]
    return [each for n, each in enumerate(nodes) if names[n : n + 2] != ["detect", "detect"]]


def _signature(step: RunStep | None) -> object:
    if step is None:
        return None
    state = step.checkpoint.state
    plan = state.plan.digest if state.plan and state.edge in PLANNED else None
    return step.checkpoint.after, state.edge, plan or step.gist


def _gist(node: str | None, state: Investigation, attempt: TransactionResult | None) -> str:
    causes = state.advice.causes if node == "consult" else state.causes
    if node == FORK:
        return f"edited: {', '.join(state.steering.classes) or 'nothing'}"
    if node == "detect":
        symptoms = ", ".join(sorted(symptom.key for symptom in state.detection.symptoms))
        return ": ".join(filter(None, [state.detection.outcome, symptoms]))
    if node in ("diagnose", "consult") and state.edge == "done":
        suspects = ", ".join(dict.fromkeys(str(cause.ref) for cause in causes[:3]))
        return f"suspects {suspects}" if suspects else "found no cause"
    if state.plan and state.edge in PLANNED:
        return state.plan.summary
    if state.edge == "abort":
        return VERDICTS[attempt.verdict] if attempt and attempt.verdict else "stopped before its effect was measured"
    if node == "undo":
        return attempt.state.meaning if attempt else "there was nothing to undo"
    if node == "reflect" and state.edge == "again":
        return "looks again, for another repair"
    return state.outcome.replace("_", " ") if state.edge == "done" else EDGE_WORDS.get(state.edge, state.edge)
