"""Repairs from the command line: `pawl run`, `pawl act`, their dry runs, `pawl approve` and `pawl reject`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pawl.agents import pipeline
from pawl.agents.complaints import checked_ask
from pawl.agents.incident_scope import incident_key
from pawl.config import locate
from pawl.domain.conversation import Advice
from pawl.domain.git import Stage
from pawl.domain.objects import Ref
from pawl.domain.plans import DryRun, Plan, RefusedPlanError
from pawl.domain.reports import ProgressEvent, Report, rank_causes
from pawl.domain.states import Outcome, ProposalState
from pawl.evidence.evidence import Evidence
from pawl.ledger.database import new_id
from pawl.ledger.incidents import Run
from pawl.ledger.ledger import open_ledger
from pawl.ledger.locks import Lock
from pawl.orchestrator.case_memory import priors_in
from pawl.orchestrator.history import tried_plans
from pawl.orchestrator.nodes.investigate import next_plan, standing_advice
from pawl.orchestrator.nodes.propose import dry_run_for_model, unless_refused
from pawl.orchestrator.pull_requests import follow_pull_requests
from pawl.orchestrator.runner import advance, selection_of
from pawl.orchestrator.session import Approver, RunReader, RunSession
from pawl.orchestrator.state import Investigation
from pawl.service import oncall
from pawl.service.connections import cluster_context_of, lock_namespace, open_cluster_context
from pawl.service.options import Options, trusted_files
from pawl.service.queries import follow, story_of
from pawl.service.recovery import recover_namespace
from pawl.transaction.context import ClusterContext
from pawl.transaction.dry_run import dry_run_plan
from pawl.transaction.recovery import unsettled

NOTHING_CHANGED = "nothing was changed"
"""The reason of a dry run that found a change which Pawl may make."""


def run(
    options: Options, namespace: str, approver: Approver | None, ask: str | None = None, selected: Sequence[Ref] = ()
) -> Report:
    """Investigates and repairs a namespace, or the `selected` objects. It continues an unfinished run of the same."""
    words = checked_ask(ask)
    with open_cluster_context(options, namespace) as ctx, lock_namespace(ctx, namespace) as held:
        recover_namespace(ctx, namespace)
        ended = None if selected else _after_pull_requests(ctx, held, namespace)
        if ended and ended.outcome.exit_code:
            return ended
        for earlier in (r for r in ctx.ledger.incidents.unfinished(ctx.cluster, namespace) if not r.by_hand):
            covers = selection_of(RunSession(ctx, earlier, held))
            if selected and set(covers) != set(selected):
                continue  # Its proposal may be about anything.
            lapsed = _has_lapsed(ctx, earlier)
            # A branch is somebody's own experiment, and is approved only by name.
            unasked = lapsed or ctx.ledger.branches.get(earlier.incident or "")
            report = advance(RunSession(ctx, earlier, held, None if unasked else approver))
            # A run of the service's, or a narrower one, covers only a part, so remaining symptoms need a new run.
            is_partial = (earlier.unattended and report.symptoms) or (report.coverage.other_symptoms and not selected)
            if not lapsed and (report.outcome.exit_code or not is_partial):
                unused = ["--ask was not used, because an unfinished run was continued"] if words else []
                return report.model_copy(update={"notes": [*unused, *report.notes]})
        session = RunSession(ctx, start_run(ctx, options, namespace), held, approver)
        report = advance(session, ask=words, selected=selected)
        if selected:
            _take_over_from_earlier_runs(ctx, session.run, report.incident)
        return ended if ended and report.outcome is Outcome.HEALTHY else report


def _take_over_from_earlier_runs(ctx: ClusterContext, latest: Run, incident: str | None) -> None:
    """Ends the runs that wait in the incident which a narrowed run has joined, so that it has one proposal at most."""
    for proposal in ctx.ledger.proposals.of(incident or ""):
        if proposal.run != latest.id and proposal.state in (ProposalState.PENDING, ProposalState.APPROVED):
            ctx.ledger.proposals.withdraw(proposal.id, "a later run took over its incident")
            ctx.ledger.incidents.end(proposal.run)


def _after_pull_requests(ctx: ClusterContext, held: Lock, namespace: str) -> Report | None:
    """Follows the namespace's pull requests, and returns the report of an incident whose outcome that has decided."""
    followed = ctx.ledger.pull_requests.followed(ctx.cluster, namespace)
    reports = [
        story_of(ctx.ledger, after.incident).report
        for before, after in zip(followed, follow_pull_requests(ctx, held, followed), strict=True)
        if before.status.stage.waits and not after.status.stage.waits and after.status.stage is not Stage.STALE
    ]
    return max(reports, key=lambda report: report.outcome.exit_code, default=None)


def act(options: Options, namespace: str, plan: Plan, approver: Approver | None) -> Report:
    """Runs one plan that a person chose, with the usual approval, verification and undo."""
    with open_cluster_context(options, namespace) as ctx, lock_namespace(ctx, namespace) as held:
        recover_namespace(ctx, namespace)
        _check_usage(ctx, ctx.gather(namespace), plan)
        return advance(RunSession(ctx, start_run(ctx, options, namespace, by_hand=True), held, approver), plan)


def dry_run(
    options: Options,
    namespace: str,
    request: Plan | None = None,
    ask: str | None = None,
    selected: Sequence[Ref] = (),
    beside: Sequence[str] = (),
) -> Report:
    """Reports what `run` would propose now, or what `request` would change. Nothing is changed or stored.

    `beside` holds the other namespaces of the command, whose incidents a real run would have found in the ledger.
    """
    words = checked_ask(ask)
    with open_cluster_context(options, namespace) as ctx:
        drill = ctx.ledger.drills.open_in(ctx.cluster, namespace)
        unstored = Run(id=new_id("run"), cluster=ctx.cluster, namespace=namespace, drill=drill)
        reader = RunReader(ctx, unstored, last_evidence=ctx.gather(namespace, beside))
        priors = replace(priors_in(ctx, namespace, ctx.ledger.drills.get(drill)), selected=selected)
        if request:
            state = Investigation(request=request, detection=pipeline.detect(reader.evidence, ctx.config.weights))
            _check_usage(ctx, reader.evidence, request)
        else:
            state = _diagnosed(reader, priors, words)
        found, advice = state.detection, state.advice
        busy = [f"{r.id} is open, so this may not last" for r in unsettled(ctx) if r.namespace == namespace]
        change, reason = _first_change(reader, state)
        return Report(
            context=ctx.kube.context,
            namespace=namespace,
            outcome=found.outcome,
            reason=f"dry run: {reason if request or found.symptoms else found.coverage.why_unknown or reason}",
            severity=found.severity,
            symptoms=found.symptoms,
            causes=rank_causes([*state.causes, *advice.causes]),
            preview=change,
            notes=[*found.notes, *busy, *advice.notes],
            usage=advice.usage,
            kind=priors.kind,
            coverage=found.coverage,
        )


def _diagnosed(reader: RunReader, priors: pipeline.Priors, ask: str) -> Investigation:
    """The state in which a run would choose its first plan, with what is known from the incident that it would join."""
    ctx, evidence = reader.ctx, reader.evidence
    analysis = pipeline.assess(evidence, ctx.config.weights, priors)
    causes, symptoms = analysis.causes, analysis.detection.symptoms
    key = incident_key(evidence, causes, symptoms) if symptoms else ""
    incident = ctx.ledger.incidents.continued_by(reader.run, key)
    state = Investigation(incident=incident, causes=causes, selected=list(priors.selected))
    trying = partial(dry_run_for_model, ctx, evidence, analysis.detection)
    earlier, tried = standing_advice(reader, incident, Advice()), tried_plans(reader, state)
    found, advice = pipeline.advise(ctx.model, ctx.collector, analysis, ask, trying, earlier, tried)
    return state.then("", detection=found, advice=advice)


def _first_change(reader: RunReader, state: Investigation) -> tuple[DryRun | None, str]:
    """The first plan that is not refused, or else the first refusal, as in a run. Also returns the report's reason."""
    plan = state.request or next_plan(reader, state)
    while plan:
        if isinstance(change := unless_refused(reader, state, plan, approver=None), DryRun):
            return change, NOTHING_CHANGED
        state = state.then("", refusals=[*state.refusals, change])
        plan = next_plan(reader, state)
    if state.refusals:
        return state.refusals[0].preview, f"refused: {state.refusals[0].reason}"
    return state.advice.handed_over, state.advice.why_no_repair or "there is no change to propose"


def _check_usage(ctx: ClusterContext, evidence: Evidence, plan: Plan) -> None:
    """A mistyped plan is a usage error, and opens no incident. A refusal recurs in the run, which opens one."""
    with suppress(RefusedPlanError):
        dry_run_plan(ctx, evidence, plan, by_person=True)


def approve(options: Options, subject: str, actor: str) -> Report:
    """Approves a proposal and sees its run through. `subject` is the proposal, or the incident that waits for it."""
    with open_ledger() as ledger:
        proposal = oncall.approvable(ledger, subject)
        earlier = ledger.incidents.run(proposal.run)
        if earlier.unattended and ledger.jobs.is_served(earlier.cluster):
            where = f"context {earlier.context}" if earlier.context else f"cluster {earlier.cluster}"
            options.listener(ProgressEvent("cluster", f"namespace {earlier.namespace} in the service's {where}"))
            oncall.approve(ledger, proposal.id, actor)
            options.listener(
                ProgressEvent("approve", f"approved by {actor}. The service sees it through, even after Ctrl-C")
            )
            return follow(ledger, earlier, options.listener)
        ctx = cluster_context_of(options, ledger, earlier)
        with lock_namespace(ctx, earlier.namespace) as held:
            ledger.proposals.decide(proposal.id, ProposalState.APPROVED, actor)
            return advance(RunSession(ctx, earlier, held))


def reject(subject: str, actor: str, reason: str) -> Report:
    """Rejects a proposal. It needs no cluster, so that a rejection always gets through."""
    with open_ledger() as ledger:
        return oncall.reject(ledger, subject, actor, reason, overrule=True)


def start_run(
    ctx: ClusterContext,
    options: Options,
    namespace: str,
    by_hand: bool = False,
    unattended: bool = False,
    drill: str | None = None,
) -> Run:
    if named := locate(options.config_path):
        trusted_files().renew(named, ctx.config)  # To name a file is to trust it, and `pawl approve` reads it unasked.
    path = options.config_file
    started = Run(
        id=new_id("run"),
        cluster=ctx.cluster,
        namespace=namespace,
        by_hand=by_hand,
        unattended=unattended,
        drill=drill,
        config_path=str(path) if path else None,
        context=None if ctx.kube.context == "in-cluster" else ctx.kube.context,
    )
    ctx.ledger.incidents.start(started)
    return started


def _has_lapsed(ctx: ClusterContext, earlier: Run) -> bool:
    proposals = [p for p in ctx.ledger.proposals.of(earlier.incident or "") if p.run == earlier.id]
    return bool(proposals) and proposals[-1].state in (ProposalState.EXPIRED, ProposalState.REJECTED)
