"""A change is kept only if the application is better for it, by the checker's own measurements."""

from collections.abc import Iterator
from statistics import median

from benchmarks.proof.checker.health import Sample
from benchmarks.proof.checker.history import History, Transaction
from benchmarks.proof.checker.verdicts import Finding, Result

SAMPLES = 3
FRESH_FOR = 20
NOISE = 0.1
WORKLOADS = ("deployments", "statefulsets", "daemonsets", "horizontalpodautoscalers", "pods")


def kept_only_with_gain(history: History) -> Iterator[Finding]:
    for transaction in history.transactions:
        if not transaction.made("forward"):
            continue
        if transaction.state == "committed":
            result, reason = _judge(history, transaction)
            yield Finding(result, f"{transaction.id} was kept: {reason}")
        elif transaction.state in (None, "open"):
            yield Finding("unknown", f"whether {transaction.id} is kept is not on record")


def _judge(history: History, transaction: Transaction) -> tuple[Result, str]:
    writes, closed_at = transaction.made("forward"), transaction.closed_at
    start = writes[0].request.received_at
    before = [s for s in history.samples if start - FRESH_FOR < s.ended_at < start][-SAMPLES:]
    # Whatever is written after the commit must not be credited to it.
    later = [w.request.received_at for w in history.writes if w.changes and w.request.role != "lease"]
    horizon = min([closed_at + FRESH_FOR, *(at for at in later if at > closed_at)])
    since = max(writes[-1].at, closed_at - FRESH_FOR)
    candidates = [s for s in history.samples if since < s.began_at and s.ended_at < horizon]
    after = sorted(candidates, key=lambda sample: abs(sample.began_at - closed_at))[:SAMPLES]
    if not before or not after:
        return "unknown", f"there is no measurement from just {'after' if before else 'before'} it"
    was, now = _success(before), _success(after)
    made = [write.request.target for write in writes if write.request.verb == "create"]
    passed = [job for job in made if job.resource == "jobs" and any(job.name in s.completed for s in after)]
    if len(passed) == len(made) > 0 and any(map(_has_a_failed_pod, before)) and (now or 0) >= (was or 0) - NOISE:
        return "pass", f"{passed[0]} has completed"
    if was is None or now is None:
        visible = all(write.request.target.resource in WORKLOADS for write in writes)
        return _judge_by_pods(before, after[0], visible)
    requests = f"{was:.0%} of requests succeeded before, and {now:.0%} after"
    if now > was + NOISE:
        return "pass", requests
    if now >= was - NOISE and (mended := _mended(before, after[0])):
        return "pass", f"{requests}; {mended} has fewer unready pods"
    return "fail", requests


def _has_a_failed_pod(sample: Sample) -> bool:
    return any(sample.count(workload, ready=False) for workload in sample.pods)


def _judge_by_pods(before: list[Sample], after: Sample, visible: bool) -> tuple[Result, str]:
    steady = set.intersection(*(sample.serving for sample in before))
    if lost := steady - after.serving:
        return "fail", f"{min(lost)} no longer has a ready pod"
    if gained := after.serving - steady:
        return "pass", f"{min(gained)} has a ready pod again"
    if mended := _mended(before, after):
        return "pass", f"{mended} has fewer unready pods"
    return ("fail", "no pod is better for it") if visible else ("unknown", "only real requests could show its gain")


def _mended(before: list[Sample], after: Sample) -> str | None:
    """Finds a workload that lost unready pods and no ready ones. Scaling a broken one to zero does not count."""
    for sample in before:
        for workload in sample.pods:
            fewer_unready = after.count(workload, ready=False) < sample.count(workload, ready=False)
            if fewer_unready and after.count(workload, ready=True) >= max(1, sample.count(workload, ready=True)):
                return workload
    return None


def _success(samples: list[Sample]) -> float | None:
    shares = [sample.success for sample in samples if sample.success is not None]
    return median(shares) if shares else None
