"""Measures an applied change until the rules give a verdict, or something cuts the wait short."""

from functools import partial

from pawl.domain.effects import Clock, looks_cured
from pawl.domain.errors import ClusterError
from pawl.domain.fields import apply
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import Preview
from pawl.domain.reports import Result
from pawl.domain.signals import severity
from pawl.domain.states import EntryState, Verdict
from pawl.domain.verdict import Judgement, judge, symptoms_gone, unreadable
from pawl.sensing.watch import Watch
from pawl.transaction.jobs import JobFailedError, has_running_jobs
from pawl.transaction.landing import Landing
from pawl.transaction.scribe import Scribe
from pawl.transaction.standing import describe, standing_of


class Verification:
    """Samples an applied change and passes the samples to `domain.verdict.judge`, until there is a verdict."""

    def __init__(self, scribe: Scribe, watch: Watch, preview: Preview, deadline: float) -> None:
        self._scribe, self._watch, self._preview, self._deadline = scribe, watch, preview, deadline
        self._landing = Landing(watch, preview.steps, partial(symptoms_gone, watch.baselines))
        self.ahead_of: tuple[str, ...] = ()
        """The signals that had yet to see the change at its verdict."""

    def run(self, result: Result) -> Result:
        """Returns `result` with a verdict, or with only a reason if the wait was cut short."""
        scribe, site, watch = self._scribe, self._scribe.site, self._watch
        working = any(write.jobs for write in self._preview.writes)
        while True:
            result, judgement = self._measure(result, held=working, trust_checks=True)
            at = self._landing.samples[-1].at
            if stop := self._stopped_by():
                return result.model_copy(update={"verdict": None, "reason": stop})
            try:
                if interference := _interference(scribe):
                    return result.model_copy(update={"verdict": None, "reason": interference})
                working = working and has_running_jobs(site, scribe.entries)
            except JobFailedError as error:
                return result.model_copy(update={"verdict": None, "reason": str(error)})
            except ClusterError as error:
                watch.gap = str(error)
                judgement = _held_back(judgement, "the change could not be read back", at >= self._deadline)
            if at < self._landing.started_at + self._preview.watch_for:
                judgement = _held_back(judgement, "the watch for a revert is not over", at >= self._deadline)
            if judgement.verdict:
                self.ahead_of = judgement.ahead_of
                return self._judged(result, judgement)
            self._report(result, judgement)

    def catch_up(self, result: Result) -> Result:
        """After a commit on a check's evidence, measures until the slower signals confirm or overrule it."""
        while self.ahead_of and not self._stopped_by():
            later, judgement = self._measure(result, held=False, trust_checks=False)
            if judgement.verdict:
                is_news = judgement.verdict not in (Verdict.INCONCLUSIVE, result.verdict)
                return self._judged(later, judgement) if is_news else later
            self._report(later, judgement)
        return result

    def _measure(self, result: Result, held: bool, trust_checks: bool) -> tuple[Result, Judgement]:
        site, landing, baselines = self._scribe.site, self._landing, self._watch.baselines
        sample = landing.sample(held)
        # A window may remember the fault for minutes after the scrapes have turned clean.
        now = severity((r for r in sample.readings.values() if not looks_cured(r)), site.config.weights)
        after, peak = None if unreadable(baselines, sample) else now, max(now, result.severity_peak or 0)
        site.ledger.pictures.sample_during(self._scribe.transaction, after)
        clock = Clock(landing.started_at, landing.landed_at, site.config.timing.hold, self._deadline)
        measured = result.model_copy(update={"severity_after": after, "severity_peak": peak})
        return measured, judge(baselines, landing.samples, clock, trust_checks)

    def _stopped_by(self) -> str | None:
        scribe, site = self._scribe, self._scribe.site
        scribe.lock.check()
        if halt := site.ledger.halts.over(site.cluster, scribe.lock.scope):
            return f"{halt.actor} stopped all writes"
        if snooze := site.ledger.snoozes.on_transaction(scribe.transaction):
            return str(snooze)
        site.pause(0)
        return None

    def _judged(self, result: Result, judgement: Judgement) -> Result:
        verdict, reason, watch = judgement.verdict, judgement.reason, self._watch
        if verdict is Verdict.INCONCLUSIVE and watch.gap:
            reason += f" ({watch.gap})"
        if verdict is Verdict.REGRESSED and watch.changed_by_others:
            others = ", ".join(sorted(map(str, watch.changed_by_others)))
            verdict, reason = Verdict.INCONCLUSIVE, f"{reason}, while someone else changed {others}"
        return result.model_copy(update={"verdict": verdict, "reason": reason})

    def _report(self, result: Result, judgement: Judgement) -> None:
        phase = (
            "waiting for the change to land" if self._landing.landed_at is None else f"measuring: {judgement.reason}"
        )
        now = "unknown" if result.severity_after is None else result.severity_after
        text = f"{self._watch.gap or phase}: severity {now}, was {result.severity_before}"
        self._scribe.site.say("verify", text, routine=True)


def _held_back(judgement: Judgement, doubt: str, overdue: bool) -> Judgement:
    """Holds back a verdict that would keep the change, and makes it inconclusive at the deadline. Others pass."""
    if not (judgement.verdict and judgement.verdict.keeps):
        return judgement
    return Judgement(Verdict.INCONCLUSIVE, f"at the deadline, {doubt}") if overdue else Judgement(None, doubt)


def _interference(scribe: Scribe) -> str | None:
    """Who has changed or reverted one of the transaction's writes, or None."""
    objects: dict[Ref, Json | None] = {}
    for entry in reversed(scribe.entries):
        target = entry.write.target
        if entry.state is not EntryState.APPLIED or not (entry.inverse or entry.write.verb == "create"):
            continue
        live = objects[target] if target in objects else scribe.site.kube.get(target)
        standing = standing_of(entry, live)
        if standing.interference:
            return describe(entry, standing.interference, standing.note)
        try:
            # An earlier write is compared with the object as it was before the later ones.
            objects[target] = apply(live or {}, entry.inverse)
        except LookupError as error:
            return f"someone else changed {target}: {error}"
    return None
