"""Judges a change that has reached the cluster through Git.

A commit reruns no Job and restarts no pod, so a right change may show nothing at first. That is not a lack of gain.
"""

import time

from pawl.actions.k8s.jobs import JobRerun
from pawl.agents.incident_scope import IncidentScope
from pawl.domain.diff import read
from pawl.domain.git import Stage
from pawl.domain.objects import Ref, dig
from pawl.domain.plans import DryRun, digest
from pawl.domain.reports import Detection, TransactionResult
from pawl.domain.states import State, Verdict
from pawl.evidence.baseline import Baseline
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import authors_of
from pawl.evidence.pods import created_at, is_ready
from pawl.evidence.runs import RUN_KINDS, has_a_result_since
from pawl.evidence.workloads import live_pods_of
from pawl.transaction.context import ClusterContext
from pawl.transaction.sampler import Sampler
from pawl.transaction.verifier import Verifier


def fingerprint_of(ctx: ClusterContext, change: DryRun) -> str:
    """It covers pod templates, since a ConfigMap that Kustomize generates is replaced and never changed."""
    objects = [(ctx.kube.get(write.target), write.changes) for write in change.writes]
    fields = [live and [read(live, each.path) for each in changes] for live, changes in objects]
    reruns = [step.call.target for step in change.steps if step.call.action == JobRerun.action]
    users = [ctx.kube.get(ref) for ref in (*reruns, *(ref for step in change.steps for ref in step.rollouts))]
    return digest([fields, [dig(obj, "spec", name) for obj in users for name in ("template", "jobTemplate")]])


def time_of_sync(view: ClusterState, change: DryRun, before: Baseline) -> float:
    """When the change's targets were last edited, in whole seconds. It is not before the baseline."""
    targets = filter(None, (view.objects.get(step.call.target) for step in change.steps))
    return max([int(before.taken_at), *(author.at for obj in targets for author in authors_of(obj))])


def yet_to_use(view: ClusterState, change: DryRun, baseline: Baseline, synced_at: float) -> list[Ref]:
    """The Jobs and CronJobs that have to run, and the workloads that have to restart, before a gain can show."""

    def needs_new_pods(ref: Ref) -> bool:
        pods = live_pods_of(view, view.objects[ref])
        new = [pod for pod in pods if created_at(pod) >= synced_at]
        return len(new) < len(pods) and all(map(is_ready, new))

    subjects = dict.fromkeys(symptom.reading.subject for symptom in baseline.symptoms)
    runs = [ref for ref in subjects if ref and ref.group_kind in RUN_KINDS]
    # A program may read a mounted file only once, whether or not the plan has a restart.
    is_read_at_start = any(write.refresh or write.target.group_kind == "ConfigMap" for write in change.writes)
    readers = [ref for ref in map(Ref.of, view.workloads) if is_read_at_start and ref in baseline.reach.changed]
    waiting = [ref for ref in runs if not has_a_result_since(view, ref, synced_at)]
    return [*waiting, *filter(needs_new_pods, readers)] if subjects else []


def in_words(awaited: list[Ref]) -> str:
    return " and ".join(f"{'a new run' if ref.group_kind in RUN_KINDS else 'a restart'} of {ref}" for ref in awaited)


def verify(ctx: ClusterContext, namespace: str, change: DryRun, baseline: Baseline) -> TransactionResult:
    merged = change.model_copy(update={"steps": [s for s in change.steps if s.call.action != JobRerun.action]})
    sampler = Sampler(ctx.collector, namespace, baseline, {})
    verifier = Verifier(ctx, sampler, merged, time.monotonic() + ctx.config.timing.deadline)
    before = baseline.severity(baseline.readings, ctx.config.weights)
    result = verifier.run(TransactionResult(state=State.OPEN, severity_before=before))
    return verifier.catch_up(result) if result.helped else result


def unless_untested(result: TransactionResult, baseline: Baseline, awaited: list[Ref]) -> TransactionResult:
    """`unchanged` counts against a change only if that could have shown a gain."""
    if result.verdict is not Verdict.UNCHANGED or (baseline.symptoms and not awaited):
        return result
    reason = f"{result.reason}, but that may take {in_words(awaited)}" if awaited else result.reason
    return result.model_copy(update={"verdict": Verdict.INCONCLUSIVE, "reason": reason})


def with_what_remains(
    result: TransactionResult, baseline: Baseline, found: Detection, scope: IncidentScope
) -> TransactionResult:
    """A verdict covers only the symptoms that the change could cure, and the incident may have others."""
    judged = {symptom.reading.key for symptom in baseline.symptoms} | baseline.unrelated_alerts
    left = [symptom for symptom in found.symptoms if symptom.key not in judged]
    doubt = found.coverage.why_unresolved
    if not (found.passing or scope.is_clear_of(left)):
        doubt = f"others remain: {', '.join(symptom.key for symptom in left)}"
    improved = {"verdict": Verdict.IMPROVED, "reason": f"{result.reason}, but {doubt}"}
    return result.model_copy(update=improved) if doubt else result


def after_a_live_repair(live: TransactionResult, synced: TransactionResult, was_ailing: bool) -> TransactionResult:
    """The sync of a repair that is live already has to change nothing, unless the symptoms had come back before it."""
    if synced.verdict is not Verdict.UNCHANGED or (was_ailing and live.verdict is Verdict.RECOVERED):
        return synced
    reason = f"{live.reason}, and nothing got worse after the sync"
    return live.model_copy(update={"reason": reason, "severity_after": synced.severity_after})


def stage_after(result: TransactionResult) -> Stage:
    """Only what was measured against a change is a reason to revert it."""
    if result.verdict in (Verdict.REGRESSED, Verdict.UNCHANGED):
        return Stage.NO_GAIN
    return Stage.HELPED if result.helped else Stage.NOT_MEASURED
