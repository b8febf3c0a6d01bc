"""Steering by a command, which connects as the incident's own run did and advances the run itself."""

from collections.abc import Callable

from pawl.domain.errors import UsageError
from pawl.domain.reports import Report
from pawl.ledger.incidents import Run
from pawl.ledger.ledger import open_ledger
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import Approver, Session
from pawl.service.lookup import incident_of
from pawl.service.options import Options
from pawl.service.settling import settle_namespace
from pawl.service.sites import claim, site_of
from pawl.service.steering.driving import prepare_step, start, unpause
from pawl.service.steering.workbench import ForkContext, LookupFactory, latest_run


def run_branch_here(
    options: Options,
    subject: str,
    check_for: LookupFactory,
    actor: str,
    approver: Approver | None,
    namespace: str | None,
) -> Report:
    def ready(context: ForkContext) -> Run:
        if namespace not in (None, actual := incident_of(context.ledger, subject).namespace):
            raise UsageError(f"that branch is in the namespace {actual}")
        run = start(context, subject, actor, unattended=False)
        context.ledger.pauses.end(run.id, actor)
        return run

    return _advance_here(options, subject, check_for, ready, approver)


def step_here(
    options: Options, subject: str, check_for: LookupFactory, actor: str, approver: Approver | None
) -> Report:
    def ready(context: ForkContext) -> Run:
        return prepare_step(context, subject, actor, unattended=False)

    return _advance_here(options, subject, check_for, ready, approver, steps=1)


def continue_here(
    options: Options, subject: str, check_for: LookupFactory, actor: str, approver: Approver | None
) -> Report:
    def ready(context: ForkContext) -> Run:
        return unpause(context.ledger, subject, actor)

    return _advance_here(options, subject, check_for, ready, approver)


def _advance_here(
    options: Options,
    subject: str,
    check_for: LookupFactory,
    ready: Callable[[ForkContext], Run],
    approver: Approver | None,
    steps: int = 0,
) -> Report:
    """Advances a run in this process, connected as the incident's latest run was.

    The namespace is claimed before `ready` is called, or a service would take the run as soon as it could go on.
    """
    with open_ledger() as ledger:
        earlier = latest_run(ledger, subject)
        site = site_of(options, ledger, earlier)
        with claim(site, earlier.namespace) as held:
            settle_namespace(site, earlier.namespace)
            run = ready(ForkContext(ledger, site.config, site, check_for(ledger, site.config)))
            return advance(Session(site, run, held, approver, steps=steps))
