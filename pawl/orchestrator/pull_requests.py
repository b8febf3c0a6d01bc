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
from pawl.domain.diff import read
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
from pawl.domain.objects import dig
from pawl.domain.plans import DryRun, RefusedPlanError, digest
from pawl.domain.redaction import redact_text
from pawl.domain.reports import Detection, Report, TransactionResult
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
from pawl.transaction.context import ClusterContext
from pawl.transaction.pause import lifted_pauses, pauses_of, resume
from pawl.transaction.recovery import become_writer
from pawl.transaction.sampler import Sampler
from pawl.transaction.verifier import Verifier, take_baseline

POLLS_TO_BE_SURE = 4
"""A forge may report a conflict while it checks again, and a symptom may pause. Either has to last this long."""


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
    return Progress(baseline=baseline, fingerprint=_fingerprint(ctx, change), symptoms=symptoms)


def outcome_of(status: PullRequestStatus) -> Outcome:
    """What a pull request means for an incident that has no other repair."""
    if status.stage is Stage.HELPED:
        return Outcome.RESOLVED if status.verdict is Verdict.RECOVERED else Outcome.IMPROVED
    return Outcome.AWAITING_MERGE if status.stage.waits else Outcome.ESCALATED


def with_what_remains(
    result: TransactionResult, baseline: Baseline, found: Detection, scope: IncidentScope
) -> TransactionResult:
    """A verdict covers only the symptoms that the change could cure, and the incident may have others."""
    judged = {symptom.reading.key for symptom in baseline.symptoms} | baseline.unrelated_alerts
    left = [symptom for symptom in found.symptoms if symptom.key not in judged]
    if found.passing or scope.is_clear_of(left):
        return result
    reason = f"{result.reason}, but others remain: {', '.join(symptom.key for symptom in left)}"
    return result.model_copy(update={"verdict": Verdict.IMPROVED, "reason": reason})


def after_a_live_repair(live: TransactionResult, synced: TransactionResult, was_ailing: bool) -> TransactionResult:
    """The sync of a repair that is live already has to change nothing, unless the symptoms had come back before it."""
    if synced.verdict is not Verdict.UNCHANGED or (was_ailing and live.verdict is Verdict.RECOVERED):
        return synced
    reason = f"{live.reason}, and nothing got worse after the sync"
    return live.model_copy(update={"reason": reason, "severity_after": synced.severity_after})


def why_not_to_revert(live: TransactionResult | None, synced: TransactionResult) -> str:
    """A revert would bring the outage back, so a lack of data does not outweigh a live repair's gain."""
    is_unmeasured = live is not None and synced.verdict is Verdict.INCONCLUSIVE
    return "Pawl offers no revert, since the same change helped before the merge" if is_unmeasured else ""


def _fingerprint(ctx: ClusterContext, change: DryRun) -> str:
    """It covers pod templates, since a ConfigMap that Kustomize generates is replaced and never changed."""
    objects = [(ctx.kube.get(write.target), write.changes) for write in change.writes]
    fields = [live and [read(live, each.path) for each in changes] for live, changes in objects]
    return digest([fields, [dig(ctx.kube.get(r), "spec", "template") for step in change.steps for r in step.rollouts]])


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
            self._reach(Stage.NOT_SYNCED if stage is Stage.MERGED else Stage.STALE, f"it waited for over {limit:g} s")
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
        ctx, progress, repair = self.ctx, self.record.progress, self._repair
        if why := self._why_withdrawn():
            self._reach(Stage.STALE, why)
            return
        if not self._is_fetched():
            return
        if repair and (self._status.paused or not progress.baseline):
            if self._is_syncing():
                return
            self._check_not_halted()
            baseline = take_baseline(ctx, self._evidence, self.proposal.preview)
            self._remember(baseline=baseline, last_sync=self._last_sync())
            self._store()
            self._resume(repair)
            self._reach(Stage.MERGED, "the pause has ended")
        elif repair and progress.baseline:
            if self._last_sync() not in ("", progress.last_sync):
                ailing = not {*progress.baseline.proposed_for}.isdisjoint(self.proposal.preview.symptoms)
                self._judged(after_a_live_repair(repair.result, self._verify(progress.baseline), ailing))
        elif progress.baseline and _fingerprint(ctx, self.proposal.preview) != progress.fingerprint:
            self._judged(self._verify(progress.baseline))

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
        ctx, change = self.ctx, self.proposal.preview
        sampler = Sampler(ctx.collector, self.record.namespace, baseline, {})
        verifier = Verifier(ctx, sampler, change, time.monotonic() + ctx.config.timing.deadline)
        before = baseline.severity(baseline.readings, ctx.config.weights)
        result = verifier.run(TransactionResult(state=State.OPEN, severity_before=before))
        if not (result.helped or self._repair) and any(write.refresh for write in change.writes):
            note = f"{result.reason}. Pods that the merge has not restarted may still have the old configuration"
            return result.model_copy(update={"reason": note})
        result = verifier.catch_up(result) if result.helped else result
        if result.verdict is not Verdict.RECOVERED:
            return result
        evidence = ctx.gather(self.record.namespace)
        found = pipeline.detect(evidence, ctx.config.weights, {symptom.reading.key for symptom in baseline.symptoms})
        return with_what_remains(result, baseline, found, self._scope(evidence))

    def _scope(self, evidence: Evidence) -> IncidentScope:
        incident = self.ctx.ledger.incidents.get(self.record.incident)
        own, drill = (incident.key, incident.drill) if incident else (None, None)
        live = self.ctx.ledger.incidents.live_roots(self.ctx.cluster, self.record.namespace, drill)
        return IncidentScope(evidence, own, [other.key for other in live if other.key != own])

    def _has_lasted(self, since: float) -> bool:
        return bool(since) and time.time() - since >= POLLS_TO_BE_SURE * self.ctx.config.timing.forge_poll

    def _judged(self, result: TransactionResult) -> None:
        stage = Stage.HELPED if result.helped else Stage.NO_GAIN
        no_revert = why_not_to_revert(self._repair.result if self._repair else None, result)
        self._reach(stage, descriptions.result_in_words(result), verdict=result.verdict, no_revert=no_revert)

    def _revert(self) -> None:
        text = descriptions.revert_description_of(self._status)
        try:
            inverse = inverse_of(self._config, self.commit)
        except NoCommitError as error:
            self._store(no_revert=redact_text(f"Pawl cannot revert it: {error}"))
        else:
            self._store(
                revert_url=self._forge.open(inverse, f"{self._branch}-revert", f"Revert: {self._title}", text).url
            )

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

    def _reach(self, stage: Stage, reason: str = "", **more: Any) -> None:
        self._remember(since=time.time(), **({} if stage.waits else {"baseline": None}))
        self._store(stage=stage, reason=redact_text(reason), problem="", **more)

    def _remember(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update={"progress": self.record.progress.model_copy(update=changes)})

    def _set(self, **changes: Any) -> None:
        self.record = self.record.model_copy(update={"status": self._status.model_copy(update=changes)})

    def _store(self, call: bool = False, **changes: Any) -> None:
        self._set(**changes)
        status, wait = self._status, self.ctx.config.timing.forge_poll
        call = call or status.stage is Stage.NO_GAIN or bool(status.paused and not status.stage.waits)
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
