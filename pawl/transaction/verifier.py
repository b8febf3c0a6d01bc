"""The verifier: measures an applied change until it has a verdict, or something cuts the wait short.

Before the first write, it takes the baseline and says whether a gain could be shown at all. The rules that turn
samples into a verdict are in `pawl.domain.verdict`.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from pawl.config import Timing
from pawl.domain.diff import apply
from pawl.domain.errors import ClusterError
from pawl.domain.objects import Json, Ref, pod_spec_of
from pawl.domain.plans import DryRun, RefusedPlanError
from pawl.domain.reports import TransactionResult
from pawl.domain.signals import SignalKind
from pawl.domain.states import EntryState, Verdict
from pawl.domain.verdict import (
    Judgement,
    SignalBaselines,
    VerificationClock,
    is_readable,
    judge,
    looks_cured,
    symptoms_gone,
    unreadable_signals,
)
from pawl.evidence.affected_signals import Reach, probe_doubts
from pawl.evidence.baseline import Baseline, baseline_for, doubtful_ports
from pawl.evidence.call_baseline import read_call_baseline
from pawl.evidence.checks import FOR_A_BASELINE, key_of_check
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.evidence import Evidence
from pawl.evidence.metrics import Metrics
from pawl.transaction.context import ClusterContext
from pawl.transaction.drift import describe_interference, write_status_of
from pawl.transaction.executor import Executor
from pawl.transaction.runbook_jobs import JobFailedError, has_running_jobs
from pawl.transaction.sampler import LandingTracker, Sampler

HOW_TO_MEASURE = (
    "make the change yourself, or give Pawl what it lacks: a check or SLO that fails with the fault, or time"
)


def take_baseline(ctx: ClusterContext, evidence: Evidence, preview: DryRun) -> Baseline:
    """Reads the metrics and logs, and runs the checks, that a change will be compared with."""
    collector, timing, view, reach = ctx.collector, ctx.config.timing, evidence.view, Reach.of(evidence, preview)
    metrics, services = Metrics(), [ref for ref in reach.changed if ref.kind == "Service"]
    doubtful = doubtful_ports(view, reach, preview)
    with ThreadPoolExecutor(2) as pool:
        checking = pool.submit(collector.check, view, FOR_A_BASELINE, services, doubtful, preview.plan.checks)
        following = pool.submit(read_call_baseline, collector.kube, evidence, preview, time.time(), timing.deadline / 2)
        if telemetry := collector.telemetry:
            metrics = telemetry.read(view, every_slo=reach.everywhere)
            metrics = telemetry.with_trends(view, metrics, evidence.own_work, timing.hold, of_all=True)
    calls = following.result()
    metrics = metrics.including(checking.result()).including(calls.metrics)
    baseline = baseline_for(evidence, metrics, preview, timing).with_callers(calls)
    for namespace, caller in evidence.callers.items():
        baseline = baseline.with_elsewhere(namespace, take_baseline(ctx, caller, preview))
    return baseline


def with_caveats(ctx: ClusterContext, evidence: Evidence, preview: DryRun, by_person: bool) -> DryRun:
    """Adds what a person should know about the measurement. An agent's plan that could show no gain is refused."""
    baseline, timing = take_baseline(ctx, evidence, preview), ctx.config.timing
    caveats = list(_caveats(baseline, evidence.view, timing))
    for ref, doubt in probe_doubts(evidence, preview).items():
        caveats.append(f"it is no gain if the pods of {ref} turn ready, since {doubt}")
    if _needs_no_gain(preview, baseline.baselines):
        caveats.append(
            f"no gain is expected: it is kept if no harm shows in {timing.hold:g} s. "
            "Harm that takes longer would be missed, and `pawl undo` then takes it back"
        )
    elif futile := why_futile(baseline, timing):
        if not by_person:
            raise RefusedPlanError("; ".join([futile, *caveats, HOW_TO_MEASURE]), preview)
        ending = "it will be undone" if preview.is_reversible else "it will not count as a repair"
        caveats.append(f"{futile}, so {ending}")
    return preview.model_copy(update={"warnings": [*preview.warnings, *caveats], "symptoms": baseline.proposed_for})


def _needs_no_gain(preview: DryRun, baselines: SignalBaselines) -> bool:
    """Whether it puts an edit back after the recovery. While a symptom lasts, that could hide the edit's harm."""
    return preview.puts_back and not any(
        base.reading.violated and not base.reading.inferred for base in baselines.values()
    )


def why_futile(baseline: Baseline, timing: Timing) -> str | None:
    """Why no measurement could show a gain in time, so that the change would surely be undone. Otherwise None."""
    if not baseline.symptoms:
        return "no symptom can be measured that this change could cure"
    # Traffic may well rise once the fault is gone.
    if not any(symptom.trend.could_show_a_cure(2 * timing.deadline) for symptom in baseline.symptoms):
        thin = baseline.symptoms[0]
        return (
            f"{thin.reading.key} has too few requests to tell a cure from chance by the deadline "
            f"({thin.trend.requests})"
        )
    if baseline.least_time >= timing.deadline:
        return (
            f"the fault comes and goes, or its pods are backing off: a cure would take {baseline.least_time:.0f} s to "
            f"show, and timing.deadline is {timing.deadline:g} s"
        )
    return None


def _caveats(baseline: Baseline, view: ClusterState, timing: Timing) -> Iterator[str]:
    yield from baseline.caveats
    for check in baseline.model_checks:
        now = baseline.baselines[key_of_check(check.name)].reading.summary
        yield f"the model chose the request that measures this change, which has to get {check.expected}. Now, {now}"
    for key, base in baseline.baselines.items():
        if base.slow:
            yield f"{key} looks back too far to show an improvement in time, and is watched only for harm"
        elif not is_readable(base.reading) and base.reading.kind is not SignalKind.CAPACITY:
            yield f"{key} has no data now: unless it gets some, the change will be undone"
    if (hold := max((symptom.hold for symptom in baseline.symptoms), default=0)) > timing.hold:
        is_steady = all(s.reading.kind is SignalKind.CALLS and not s.trend.gaps for s in baseline.symptoms)
        why = "calls can pause by chance" if is_steady else "the fault comes and goes"
        yield f"{why}, so the symptoms have to stay gone for {hold:.0f} s"
    for workload in (w for w in view.workloads if Ref.of(w) in baseline.reach.changed):
        grace = pod_spec_of(workload).get("terminationGracePeriodSeconds", 0)
        if baseline.least_time < timing.deadline <= baseline.least_time + grace:
            yield (
                f"the old pods of {Ref.of(workload)} may take {grace} s to go, and the hold starts only then: "
                f"if they do, timing.deadline ({timing.deadline:g} s) passes and the change is undone"
            )


class Verifier:
    """Samples an applied change and passes the samples to `domain.verdict.judge`, until there is a verdict.

    A change that came through Git has no executor. Pawl cannot take it back, so nothing cuts the wait for it short.
    """

    def __init__(
        self, ctx: ClusterContext, sampler: Sampler, preview: DryRun, deadline: float, executor: Executor | None = None
    ) -> None:
        self._ctx = ctx
        self._executor, self._sampler, self._preview, self._deadline = executor, sampler, preview, deadline
        self._landing = LandingTracker(sampler, preview.steps, partial(symptoms_gone, sampler.baselines))
        self.ahead_of: tuple[str, ...] = ()
        """The signals that had yet to see the change at its verdict."""

    def run(self, result: TransactionResult) -> TransactionResult:
        """Returns `result` with a verdict, or with only a reason if the wait was cut short."""
        executor, ctx, sampler = self._executor, self._ctx, self._sampler
        working = any(write.jobs for write in self._preview.writes)
        while True:
            result, judgement = self._measure(result, held=working, trust_checks=True)
            at = self._landing.samples[-1].at
            if stop := self._stopped_by():
                return result.model_copy(update={"verdict": None, "reason": stop})
            try:
                if executor and (interference := _interference(executor)):
                    return result.model_copy(update={"verdict": None, "reason": interference})
                working = working and executor is not None and has_running_jobs(ctx, executor.entries)
            except JobFailedError as error:
                return result.model_copy(update={"verdict": None, "reason": str(error)})
            except ClusterError as error:
                sampler.gap = str(error)
                judgement = _held_back(judgement, "the change could not be read back", at >= self._deadline)
            if at < self._landing.started_at + self._preview.watch_for:
                judgement = _held_back(judgement, "the watch for a revert is not over", at >= self._deadline)
            if judgement.verdict:
                self.ahead_of = judgement.ahead_of
                return self._judged(result, judgement)
            self._report(result, judgement)

    def catch_up(self, result: TransactionResult) -> TransactionResult:
        """After a commit on a check's evidence, measures until the slower signals confirm or overrule it."""
        while self.ahead_of and not self._stopped_by():
            later, judgement = self._measure(result, held=False, trust_checks=False)
            if judgement.verdict:
                is_news = judgement.verdict not in (Verdict.INCONCLUSIVE, result.verdict)
                return self._judged(later, judgement) if is_news else later
            self._report(later, judgement)
        return result

    def _measure(
        self, result: TransactionResult, held: bool, trust_checks: bool
    ) -> tuple[TransactionResult, Judgement]:
        ctx, landing, baselines = self._ctx, self._landing, self._sampler.baselines
        sample = landing.sample(held)
        # A window may remember the fault for minutes after the scrapes have turned clean.
        uncured = (reading for reading in sample.readings.values() if not looks_cured(reading))
        now = self._sampler.baseline.severity(uncured, ctx.config.weights)
        after, peak = None if unreadable_signals(baselines, sample) else now, max(now, result.severity_peak or 0)
        if self._executor:
            ctx.ledger.charts.sample_during(self._executor.transaction, after)
        clock = VerificationClock(landing.started_at, landing.landed_at, ctx.config.timing.hold, self._deadline)
        measured = result.model_copy(update={"severity_after": after, "severity_peak": peak})
        judgement = judge(baselines, landing.samples, clock, trust_checks)
        if judgement.verdict is Verdict.UNCHANGED and _needs_no_gain(self._preview, baselines):
            judgement = Judgement(Verdict.HARMLESS, f"nothing got worse in {clock.hold:g} s")
        return measured, judgement

    def _stopped_by(self) -> str | None:
        executor, ctx = self._executor, self._ctx
        if executor:
            executor.lock.check()
            if halt := ctx.ledger.halts.over(ctx.cluster, executor.lock.scope):
                return f"{halt.actor} stopped all writes"
            if snooze := ctx.ledger.snoozes.on_transaction(executor.transaction):
                return str(snooze)
        ctx.pause(0)
        return None

    def _judged(self, result: TransactionResult, judgement: Judgement) -> TransactionResult:
        verdict, reason, sampler = judgement.verdict, judgement.reason, self._sampler
        if verdict is Verdict.INCONCLUSIVE and sampler.gap:
            reason += f" ({sampler.gap})"
        if verdict is Verdict.REGRESSED and sampler.changed_by_others:
            others = ", ".join(sorted(map(str, sampler.changed_by_others)))
            verdict, reason = Verdict.INCONCLUSIVE, f"{reason}, while someone else changed {others}"
        return result.model_copy(update={"verdict": verdict, "reason": reason})

    def _report(self, result: TransactionResult, judgement: Judgement) -> None:
        phase = (
            "waiting for the change to land" if self._landing.landed_at is None else f"measuring: {judgement.reason}"
        )
        now = "unknown" if result.severity_after is None else result.severity_after
        text = f"{self._sampler.gap or phase}: symptom score {now}, was {result.severity_before}"
        self._ctx.say("verify", text, routine=True)


def _held_back(judgement: Judgement, doubt: str, overdue: bool) -> Judgement:
    """Holds back a verdict that would keep the change, and makes it inconclusive at the deadline. Others pass."""
    if not (judgement.verdict and judgement.verdict.keeps):
        return judgement
    return Judgement(Verdict.INCONCLUSIVE, f"at the deadline, {doubt}") if overdue else Judgement(None, doubt)


def _interference(executor: Executor) -> str | None:
    """Who has changed or reverted one of the transaction's writes, or None."""
    objects: dict[Ref, Json | None] = {}
    for entry in reversed(executor.entries):
        target = entry.write.target
        if entry.state is not EntryState.APPLIED or not (entry.inverse or entry.write.verb == "create"):
            continue
        live = objects[target] if target in objects else executor.ctx.kube.get(target)
        status = write_status_of(entry, live)
        if status.interference:
            return describe_interference(entry, status.interference, status.note)
        try:
            # An earlier write is compared with the object as it was before the later ones.
            objects[target] = apply(live or {}, entry.inverse)
        except LookupError as error:
            return f"someone else changed {target}: {error}"
    return None
