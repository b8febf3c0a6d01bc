"""The whole loop, or one action that a person chose."""

from contextlib import suppress

from pawl.agents import detection, diagnosis, memory, mitigation
from pawl.agents.case import Case
from pawl.agents.model import choice
from pawl.config import locate
from pawl.domain.advice import Advice
from pawl.domain.cases import RunKind
from pawl.domain.plans import Plan, RefusedPlanError
from pawl.domain.progress import Event
from pawl.domain.reports import Report, merged
from pawl.domain.states import ProposalState
from pawl.ledger.database import new_id
from pawl.ledger.incidents import Run
from pawl.ledger.ledger import open_ledger
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import Approver, Session
from pawl.service import answering
from pawl.service.advising import advice_on
from pawl.service.following import follow
from pawl.service.lookup import waiting_proposal
from pawl.service.options import Options
from pawl.service.settling import settle_namespace
from pawl.service.sites import claim, open_site, site_of
from pawl.transaction.baseline import with_caveats
from pawl.transaction.preview import preview
from pawl.transaction.recovery import unsettled
from pawl.transaction.site import Site


def run(options: Options, namespace: str, approver: Approver | None) -> Report:
    """Continues the namespace's unfinished run if it has one."""
    with open_site(options, namespace) as site, claim(site, namespace) as held:
        settle_namespace(site, namespace)
        for earlier in (r for r in site.ledger.incidents.unfinished(site.cluster, namespace) if not r.by_hand):
            lapsed = _has_lapsed(site, earlier)
            # A branch is somebody's own experiment, and is approved only by name.
            unasked = lapsed or site.ledger.branches.get(earlier.incident or "")
            report = advance(Session(site, earlier, held, None if unasked else approver))
            # The service's run has seen only to its own incident.
            if not lapsed and (report.outcome.exit_code or not (earlier.unattended and report.symptoms)):
                return report
        return advance(Session(site, start_run(site, options, namespace), held, approver))


def act(options: Options, namespace: str, plan: Plan, approver: Approver | None) -> Report:
    with open_site(options, namespace) as site, claim(site, namespace) as held:
        settle_namespace(site, namespace)
        # A slip of the keyboard is a usage error, not an incident. A refusal is an incident, and is met again there.
        with suppress(RefusedPlanError):
            preview(site, site.gather(namespace), plan, by_person=True)
        return advance(Session(site, start_run(site, options, namespace, by_hand=True), held, approver), plan)


def dry_run(options: Options, namespace: str, request: Plan | None = None) -> Report:
    """What would be proposed now. Nothing is changed or stored."""
    with open_site(options, namespace) as site:
        evidence = site.gather(namespace)
        found = detection.detect(evidence, site.config.weights)
        causes = diagnosis.diagnose(evidence, found.symptoms) if found.symptoms and not request else []
        drill = site.ledger.drills.open_in(site.cluster, namespace)
        real = [each for each in site.ledger.cases.precedents(site.cluster, namespace) if each.kind is RunKind.REAL]
        causes = [] if request else memory.in_light_of(memory.alike(real, found.symptoms), causes, evidence.view)
        advice = (
            Advice() if request else advice_on(site.model, site.senses, Case(evidence, found.symptoms), causes, True)
        )
        busy = [f"{r.id} is open, so this may not last" for r in unsettled(site) if r.namespace == namespace]
        report = Report(
            namespace=namespace,
            outcome=found.outcome,
            reason="dry run: there is no change to propose",
            severity=found.severity,
            symptoms=found.symptoms,
            causes=merged([*causes, *advice.causes]),
            notes=[*found.notes, *busy, *advice.notes],
            usage=advice.usage,
            kind=site.ledger.drills.kind_of(drill),
        )
        plan = request or choice.chosen(mitigation.next_plan(causes, (), ()), advice.causes, ())
        if plan is None:
            return report
        try:
            change = with_caveats(site, evidence, preview(site, evidence, plan, bool(request)), bool(request))
        except RefusedPlanError as error:
            return report.model_copy(update={"preview": error.preview, "reason": f"dry run: refused: {error}"})
        return report.model_copy(update={"preview": change, "reason": "dry run: nothing was changed"})


def approve(options: Options, subject: str, actor: str) -> Report:
    """`subject` is a proposal, or the incident that waits for one."""
    with open_ledger() as ledger:
        proposal = waiting_proposal(ledger, subject)
        earlier = ledger.incidents.run(proposal.run)
        if earlier.unattended and ledger.jobs.is_served(earlier.cluster):
            answering.approve(ledger, proposal.id, actor)
            options.listener(Event("approve", f"approved by {actor}. The service sees it through, even after Ctrl-C"))
            return follow(ledger, earlier, options.listener)
        site = site_of(options, ledger, earlier)
        with claim(site, earlier.namespace) as held:
            ledger.proposals.decide(proposal.id, ProposalState.APPROVED, actor)
            return advance(Session(site, earlier, held))


def reject(subject: str, actor: str, reason: str) -> Report:
    """Needs no cluster, so that a no always gets through."""
    with open_ledger() as ledger:
        return answering.reject(ledger, subject, actor, reason, overrule=True)


def start_run(
    site: Site,
    options: Options,
    namespace: str,
    by_hand: bool = False,
    unattended: bool = False,
    drill: str | None = None,
) -> Run:
    path = locate(options.config_path)
    started = Run(
        id=new_id("run"),
        cluster=site.cluster,
        namespace=namespace,
        by_hand=by_hand,
        unattended=unattended,
        drill=drill,
        config_path=str(path) if path else None,
        context=None if site.kube.context == "in-cluster" else site.kube.context,
    )
    site.ledger.incidents.start(started)
    return started


def _has_lapsed(site: Site, earlier: Run) -> bool:
    proposals = [p for p in site.ledger.proposals.of(earlier.incident or "") if p.run == earlier.id]
    return bool(proposals) and proposals[-1].state in (ProposalState.EXPIRED, ProposalState.REJECTED)
