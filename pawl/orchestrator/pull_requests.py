"""Follows an approved pull request: opens it, waits for its merge and the sync, and judges the result.

That can take a day, so it outlives its run. The ledger says where each one is, and every step may be repeated.
"""

import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pawl.agents import pipeline
from pawl.agents.incident_scope import IncidentScope, reach_of
from pawl.config.settings import GitConfig
from pawl.domain.errors import (
    ClusterError,
    GitError,
    InstallError,
    NoCommitError,
    RefusedError,
    TelemetryError,
    UsageError,
)
from pawl.domain.git import Commit, PullRequest, PullRequestState, PullRequestStatus, Stage
from pawl.domain.plans import DryRun, RefusedPlanError
from pawl.domain.redaction import redact_text
from pawl.domain.reports import Report, TransactionResult
from pawl.domain.signals import SignalKind
from pawl.domain.states import Outcome, State, Verdict
from pawl.evidence.baseline import Baseline
from pawl.evidence.evidence import Evidence
from pawl.evidence.reconcilers import commits_fetched_by, last_sync_of
from pawl.gitops import descriptions
from pawl.gitops.commits import contains, inverse_of
from pawl.gitops.forges import Forge
from pawl.governance.gates import StaleProposalError, check_precondition
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.locks import Lock, namespace_scope
from pawl.ledger.proposals import Proposal
from pawl.ledger.pull_requests import Progress, PullRequestRecord
from pawl.orchestrator import merged_changes as merged
from pawl.transaction.context import ClusterContext
from pawl.transaction.pause import lifted_pauses, pauses_of, resume
from pawl.transaction.recovery import become_writer
from pawl.transaction.verifier import take_baseline

POLLS_TO_BE_SURE = 4
"""A forge may report a conflict while it checks again, and a symptom may pause. Either has to last this long."""
WHEN_OVERDUE = {Stage.MERGED: Stage.NOT_SYNCED, Stage.SYNCED: Stage.NOT_MEASURED}


def follow_pull_requests(ctx: ClusterContext, claim: Lock, records: list[PullRequestRecord]) -> list[PullRequestRecord]:
    """Takes each as far as it can go now, and returns them. `claim` is the lock of their namespace."""
    followers = [
        _Follower(ctx, claim, record, proposal, proposal.preview.commit)
        for record in records
        if (proposal := ctx.ledger.proposals.get(record.proposal)) and proposal.preview.commit
    ]
    return [follower.look() for follower in followers]


def check_other_pull_requests(ctx: ClusterContext, namespace: str, change: DryRun) -> list[str]:
    """Refuses a target that waits for a merge, and warns of a pause, which would hide that Git lacks this change."""
    warnings = []
    for other in ctx.ledger.pull_requests.followed(ctx.cluster, namespace):
        proposal = ctx.ledger.proposals.get(other.proposal)
        if other.status.paused and not change.commit:
            warnings.append(f"{other.status}. Once that sync resumes, it reverts whatever Git does not have")
        elif other.status.stage.waits and proposal and {*proposal.targets} & {*change.plan.targets}:
            raise RefusedPlanError(f"another change to that object is under way: {other.status}", change)
    return warnings


def before_the_merge(ctx: ClusterContext, change: DryRun, baseline: Baseline) -> Progress:
    symptoms = {reading.key: reading.magnitude for reading in baseline.readings if reading.violated}
    return Progress(baseline=baseline, fingerprint=merged.fingerprint_of(ctx, change), symptoms=symptoms)


def outcome_of(status: PullRequestStatus) -> Outcome:
    """What a pull request means for an incident that has no other repair."""
    if status.stage is Stage.HELPED:
        return Outcome.RESOLVED if status.verdict is Verdict.RECOVERED else Outcome.IMPROVED
    return Outcome.AWAITING_MERGE if status.stage.waits else Outcome.ESCALATED


@dataclass
class _Follower:
    ctx: ClusterContext
    claim: Lock
    record: PullRequestRecord
    proposal: Proposal
    commit: Commit

    def look(self) -> PullRequestRecord:
        timing, problem, is_lasting = self.ctx.config.timing, "", False
        if self._status.stage.waits and not self.record.transaction:
            self.ctx.ledger.incidents.keep_alive(self.record.incident)
        try:
            self._advance()
        except (ClusterError, GitError, InstallError, RefusedError, TelemetryError, UsageError) as error:
            problem, is_lasting = redact_text(str(error)), isinstance(error, GitError) and not error.is_transient
        stage = self._status.stage
        limit = timing.sync if stage is Stage.MERGED else timing.pull_request_expiry
        is_overdue = time.time() > self.record.progress.since + limit
        if is_overdue and stage.waits:
            what = self._status.waits_for and f" for {self._status.waits_for}"
            self._reach(WHEN_OVERDUE.get(stage, Stage.STALE), f"it waited for over {limit:g} s{what}")
        elif not (stage.waits or self._status.paused) and (is_overdue or not problem):
            self.record = self.record.model_copy(update={"is_followed": False})
        self._store(call=is_lasting, problem=problem)
        self.ctx.say("git", str(self._status))
        return self.record

    def _advance(self) -> None:
        if self._repair and (lifted := lifted_pauses(self.ctx, self._repair.id)):
            self._resume(self._repair, only=[entry.id for entry in lifted])
        if self._status.stage.waits and not self._repair and (self._status.url or self._status.problem):
            self._call_if_worse()
        if self._status.stage is Stage.NOT_SYNCED and self._status.paused and self._is_fetched():
            self._reach(Stage.MERGED)
        if self._status.stage is Stage.OPENING:
            self._open()
        elif self._status.stage is Stage.OPEN:
            self._await_merge()
        if self._status.stage is Stage.MERGED:
            self._await_sync()
        elif self._status.stage is Stage.SYNCED:
            self._judge_or_wait()
        if self._status.stage is Stage.NO_GAIN and not (self._status.revert_url or self._status.no_revert):
            self._revert()
        if not self._status.stage.waits and (number := self.record.progress.number):
            self._forge.comment(number, self._status.stage, descriptions.comment_on(self._status))

    def _call_if_worse(self) -> None:
        """Pawl plans nothing more for an incident that waits for a pull request, so a further fault needs a person."""
        progress, evidence = self.record.progress, self._evidence
        found, scope = pipeline.detect(evidence, self.ctx.config.weights), self._scope(evidence)
        reach = reach_of(evidence, [scope.own or ""])
        worse = [
            each
            for each in ([] if found.passing else found.symptoms)
            if (each.subject is None or str(each.subject) in reach) and not scope.is_clear_of([each])
            if each.key not in progress.symptoms
            or (each.kind is SignalKind.CAPACITY and each.magnitude > progress.symptoms[each.key])
        ]
        self._remember(worse_since=(progress.worse_since or time.time()) if worse else 0)
        if worse and self._has_lasted(progress.worse_since):
            self._remember(worse_since=0, symptoms=progress.symptoms | {each.key: each.magnitude for each in worse})
            self._store(call=True, reason=redact_text(f"meanwhile it has got worse: {worse[0].summary}"))

    def _open(self) -> None:
        proposal, plan = self.proposal, self.proposal.preview.plan
        if why := self._why_withdrawn():
            self._note_opened(self._forge.find(self._branch, self.commit.branch))
            self._reach(Stage.STALE, why)
            return
        self._check_not_halted()
        origin = f"{proposal.id} of {proposal.incident}, approved by {proposal.decided_by}"
        measured = self._repair.result if self._repair else None
        text = descriptions.description_of(plan, self.commit, proposal.grounds, origin, measured)
        self._note_opened(self._forge.open(self.commit, self._branch, self._title, text))
        self._reach(Stage.OPEN)

    def _await_merge(self) -> None:
        """The cluster is read before the forge, so that what is taken for the state before the merge is that."""
        before, doubt = self._measure_before()
        found, progress = self._forge.get(self.record.progress.number), self.record.progress
        if found.state is PullRequestState.MERGED:
            self._remember(merge_commit=found.merge_commit)
            self._reach(Stage.MERGED)
        elif found.state is PullRequestState.CLOSED:
            self._reach(Stage.CLOSED)
        elif why := self._why_withdrawn():
            self._reach(Stage.STALE, why)
        elif not doubt and found.state is PullRequestState.OPEN:
            self._remember(doubted_since=0, baseline=before.baseline, fingerprint=before.fingerprint)
        elif not progress.doubted_since:
            self._remember(doubted_since=time.time())
        elif self._has_lasted(progress.doubted_since):
            self._reach(Stage.STALE if doubt else Stage.CONFLICTING, doubt)

    def _measure_before(self) -> tuple[Progress, str]:
        """A fresh baseline, or else why the change is no longer called for. One that was made live needs neither."""
        ctx, change = self.ctx, self.proposal.preview
        if self._repair:
            return self.record.progress, ""
        by_hand = ctx.ledger.incidents.run(self.proposal.run).by_hand
        try:
            baseline = check_precondition(ctx, change, self._evidence, by_hand)
        except StaleProposalError as error:
            return self.record.progress, str(error)
        return before_the_merge(ctx, change, baseline), ""

    def _await_sync(self) -> None:
        if why := self._why_withdrawn():
            self._reach(Stage.STALE, why)
        elif not self._is_fetched():
            return
        elif repair := self._repair:
            self._end_pause_and_judge(repair)
        elif merged.fingerprint_of(self.ctx, self.proposal.preview) != self.record.progress.fingerprint:
            self._judge_or_wait()

    def _end_pause_and_judge(self, repair: TransactionRecord) -> None:
        change, progress = self.proposal.preview, self.record.progress
        if self._status.paused or not progress.baseline:
            if self._is_syncing():
                return
            self._check_not_halted()
            self._remember(baseline=take_baseline(self.ctx, self._evidence, change), last_sync=self._last_sync())
            self._store()
            self._resume(repair)
            self._reach(Stage.MERGED, "the pause has ended")
        elif self._last_sync() not in ("", progress.last_sync):
            ailing = not {*progress.baseline.proposed_for}.isdisjoint(change.symptoms)
            self._judged(merged.after_a_live_repair(repair.result, self._verify(progress.baseline), ailing))

    def _judge_or_wait(self) -> None:
        """It measures right after the sync, for harm or a quick gain, and again once the change is in use."""
        change, progress, has_waited = self.proposal.preview, self.record.progress, self._status.stage is Stage.SYNCED
        if (baseline := progress.baseline) is None:
            return
        evidence = self.ctx.gather(self.record.namespace)
        synced_at = progress.synced_at or merged.time_of_sync(evidence.view, change, baseline)
        awaited = merged.yet_to_use(evidence.view, change, baseline, synced_at)
        only_a_person_can = any(ref.group_kind != "CronJob" for ref in awaited)
        self._remember(waits_for_a_schedule=bool(awaited) and not only_a_person_can)
        if awaited and has_waited:
            fresh = take_baseline(self.ctx, evidence, change)
            remain = [key in fresh.proposed_for for key in baseline.proposed_for]
            if any(remain):
                # The wait may take hours, and what else happens in them is not this change's doing.
                self._remember(baseline=fresh if all(remain) else baseline)
                self._set(waits_for=merged.in_words(awaited))
                return
        result = merged.unless_untested(self._verify(baseline), baseline, awaited)
        if awaited and not has_waited and result.verdict is Verdict.INCONCLUSIVE:
            self._remember(synced_at=synced_at)
            self._reach(Stage.SYNCED, waits_for=merged.in_words(awaited), call=only_a_person_can)
        else:
            self._judged(result)

    def _is_fetched(self) -> bool:
        fetched = commits_fetched_by(self.ctx.kube, self.commit.fetched_by) if self.commit.fetched_by else []
        return contains(self._config, self.commit, fetched, self.record.progress.merge_commit)

    def _is_syncing(self) -> bool:
        """Whether what has fetched the merge may not have applied it yet. A paused Application applies nothing."""
        fetcher, paused = self.commit.fetched_by, [write.target for write in self.proposal.preview.pauses]
        return fetcher is not None and fetcher not in paused and not last_sync_of(self.ctx.kube, fetcher)

    def _last_sync(self) -> str:
        return last_sync_of(self.ctx.kube, self.commit.synced_by) if self.commit.synced_by else ""

    def _verify(self, baseline: Baseline) -> TransactionResult:
        ctx, namespace = self.ctx, self.record.namespace
        result = merged.verify(ctx, namespace, self.proposal.preview, baseline)
        if result.verdict is not Verdict.RECOVERED:
            return result
        evidence = ctx.gather(namespace)
        found = pipeline.detect(evidence, ctx.config.weights, {symptom.reading.key for symptom in baseline.symptoms})
        return merged.with_what_remains(result, baseline, found, self._scope(evidence))

    def _scope(self, evidence: Evidence) -> IncidentScope:
        incident = self.ctx.ledger.incidents.get(self.record.incident)
        own, drill = (incident.key, incident.drill) if incident else (None, None)
        live = self.ctx.ledger.incidents.live_roots(self.ctx.cluster, self.record.namespace, drill)
        return IncidentScope(evidence, own, [other.key for other in live if other.key != own])

    def _has_lasted(self, since: float) -> bool:
        return bool(since) and time.time() - since >= POLLS_TO_BE_SURE * self.ctx.config.timing.forge_poll

    def _judged(self, result: TransactionResult) -> None:
        self._reach(merged.stage_after(result), descriptions.result_in_words(result), verdict=result.verdict)

    def _revert(self) -> None:
        try:
            inverse = inverse_of(self._config, self.commit)
        except NoCommitError as error:
            self._store(no_revert=redact_text(f"Pawl cannot revert it: {error}"))
            return
        title, text = f"Revert: {self._title}", descriptions.revert_description_of(self._status)
        self._store(revert_url=self._forge.open(inverse, f"{self._branch}-revert", title, text).url)

    def _resume(self, repair: TransactionRecord, only: list[str] | None = None) -> None:
        with become_writer(self.ctx, repair.scope) as lock:
            resume(self.ctx, lock, repair, [e for e in pauses_of(self.ctx, repair.id) if only is None or e.id in only])
        self._set(paused=[str(entry.write.target) for entry in pauses_of(self.ctx, repair.id)])

    def _why_withdrawn(self) -> str:
        repair = self._repair
        is_gone = repair and repair.result.state is not State.COMMITTED
        return f"the live repair {repair.id} is {repair.result.state}" if repair and is_gone else ""

    def _check_not_halted(self) -> None:
        if halt := self.ctx.ledger.halts.over(self.ctx.cluster, namespace_scope(self.record.namespace)):
            raise RefusedError(str(halt))

    def _note_opened(self, found: PullRequest | None) -> None:
        if found:
            self._remember(number=found.number)
            self._set(url=found.url)

    def _reach(self, stage: Stage, reason: str = "", waits_for: str = "", **more: Any) -> None:
        self._remember(since=time.time(), **({} if stage.waits else {"baseline": None}))
        self._store(stage=stage, reason=redact_text(reason), waits_for=waits_for, problem="", **more)

    def _remember(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update={"progress": self.record.progress.model_copy(update=changes)})

    def _set(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update={"status": self._status.model_copy(update=changes)})

    def _store(self, call: bool = False, **changes: Any) -> None:
        self._set(**changes)
        status, wait = self._status, self.ctx.config.timing.forge_poll
        call = call or status.stage.needs_a_person or bool(status.paused and not status.stage.waits)
        self.ctx.ledger.pull_requests.update(self.claim, self.record, wait, self._report(), call)

    def _report(self) -> Report | None:
        """The incident's, if it rests on this pull request."""
        incident, outcome = self.ctx.ledger.incidents.get(self.record.incident), outcome_of(self._status)
        if self.record.transaction or not incident or incident.episode != self.proposal.episode:
            return None
        report = incident.overtaken(outcome, str(self._status))
        if outcome is Outcome.RESOLVED:
            return report.model_copy(update={"severity": 0, "symptoms": []})
        return None if incident.is_over else report

    @cached_property
    def _evidence(self) -> Evidence:
        return self.ctx.gather(self.record.namespace)

    @property
    def _status(self) -> PullRequestStatus:
        return self.record.status

    @property
    def _repair(self) -> TransactionRecord | None:
        return self.ctx.ledger.transactions.get(self.record.transaction) if self.record.transaction else None

    @property
    def _config(self) -> GitConfig:
        if self.ctx.config.git is None:
            raise UsageError("the configuration has no `git:` section")
        return self.ctx.config.git

    @property
    def _forge(self) -> Forge:
        return Forge(self._config, self.commit.project)

    @property
    def _branch(self) -> str:
        return f"pawl/{self.proposal.id}"

    @property
    def _title(self) -> str:
        return descriptions.title_of(self.proposal.preview.plan, self.record.namespace)
