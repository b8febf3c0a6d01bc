"""The signal that logs give: calls that keep failing, in a workload that no SLO or check covers."""

from dataclasses import replace

from pawl.domain.objects import Ref
from pawl.domain.redaction import redact_text
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.evidence import Evidence
from pawl.evidence.logs import Logs, read_logs
from pawl.evidence.logs.calls import TOLERATED, FailingCalls
from pawl.evidence.logs.sources import MOST_LOGS
from pawl.evidence.metrics import Metrics
from pawl.evidence.pods import is_leaving, is_serving
from pawl.evidence.reference_fields import subject_for
from pawl.evidence.references import pod_subjects
from pawl.tools.kube.client import KubeReader

QUOTED = 200


def with_logs(kube: KubeReader, evidence: Evidence) -> Evidence:
    """Adds a namespace's logs, and a violated reading for each uncovered pod owner whose calls keep failing."""
    view, sought = evidence.view, [runbook.symptom.log for runbook in evidence.runbooks if runbook.symptom.log]
    near = _near_trouble(evidence) if len(view.all("Pod")) > MOST_LOGS / 4 else []
    logs = read_logs(kube, view, evidence.onset, sought, near)
    uncovered = set(uncovered_owners(evidence)) if logs.failing or logs.in_doubt else set()
    failing = {owner: found for owner, found in logs.failing.items() if owner in uncovered}
    readings = [_reading(logs, owner, found) for owner, found in failing.items()]
    doubts = [
        f"{owner} logs a failed call now and then, and no successes: an SLO or a check would tell whether that matters"
        for owner in logs.in_doubt
        if owner in uncovered
    ]
    return replace(
        evidence,
        logs=logs,
        metrics=evidence.metrics.including(Metrics({reading.key: reading for reading in readings})),
        onset=evidence.onset or (logs.onset if failing else None),
        notes=[*evidence.notes, *logs.gaps, *doubts],
    )


def needs_logs(evidence: Evidence) -> bool:
    """Whether some pod's calls could fail with nothing but its log to show it."""
    return bool(uncovered_owners(evidence))


def uncovered_owners(evidence: Evidence) -> list[Ref]:
    """The owners of running pods that no SLO or declared check measures, directly or through what calls them.

    One that names no object is taken to cover its whole namespace. One without data covers nothing.
    """
    readings = evidence.metrics.readings.values()
    measured = [r for r in readings if r.kind in (SignalKind.SLO, SignalKind.CHECK) and not r.inferred]
    subjects = [reading.subject for reading in measured if reading.value is not None]
    if None in subjects:
        return []
    named, view = [ref for ref in subjects if ref], evidence.view
    covered = evidence.dependencies.needed_by(named) if named else set()
    running = [owner for owner in pod_subjects(view) if not all(map(is_leaving, view.pods_of(owner)))]
    return [ref for ref in map(Ref.of, running) if ref not in covered]


def calls_may_pass(evidence: Evidence, reading: Reading) -> bool:
    """Whether the reading is of failing calls that have only just begun, as they do for a moment in a rollout."""
    found = evidence.logs.failing.get(reading.subject) if reading.subject else None
    return reading.kind is SignalKind.CALLS and found is not None and found.is_young


def calls_reading(owner: Ref, share: float | None, summary: str) -> Reading:
    return Reading(
        key=f"calls of {owner}",
        kind=SignalKind.CALLS,
        summary=summary,
        subject=owner,
        value=share,
        instant=share,
        limit=TOLERATED,
        counts_requests=True,
    )


def _reading(logs: Logs, owner: Ref, found: FailingCalls) -> Reading:
    totals = found.totals
    failures = [each for each in logs.log_patterns if each.workload == owner and each.is_failing_call]
    telling = logs.own_words(owner)
    said = telling if telling and telling.is_failing_call and telling.count > 1 else next(iter(failures), None)
    successes = f"{totals.total - totals.failed:.0f}" if totals.total > totals.failed else "no"
    summary = f"{owner} keeps logging failed calls (lately {totals.failed:.0f}, and {successes} successes)"
    quote = f": {redact_text(said.text)[:QUOTED]}" if said else ""
    return calls_reading(owner, round(totals.share, 4), summary + quote)


def _near_trouble(evidence: Evidence) -> list[Ref]:
    """The objects that fail, then what they depend on, and then what depends on them."""
    view, graph = evidence.view, evidence.dependencies
    down = [pod for pod in view.all("Pod") if not (is_leaving(pod) or is_serving(pod, view.taken_at))]
    failing = {Ref.of(subject_for(view, pod)) for pod in down}
    failing |= {reading.subject for reading in evidence.metric_symptoms if reading.subject}
    groups = (failing, graph.needed_by(failing), graph.affected_by(failing)) if failing else ()
    return list(dict.fromkeys(ref for group in groups for ref in sorted(group, key=str)))
