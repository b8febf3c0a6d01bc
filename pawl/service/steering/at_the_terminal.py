"""Steering by a command, which connects as the incident's own run did and advances the run itself."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from pawl.config import Config
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.progress import Event
from pawl.domain.reports import Report
from pawl.ledger.incidents import Run
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.orchestrator.runner import advance
from pawl.orchestrator.session import Approver, Session
from pawl.service.lookup import incident_of
from pawl.service.options import Options
from pawl.service.settling import settle_namespace
from pawl.service.sites import claim, config_of, site_of
from pawl.service.steering import driving
from pawl.service.steering.workbench import Inquiry, Workbench

Inquirer = Callable[[Ledger, Config], Inquiry]


@contextmanager
def open_workbench(options: Options, subject: str, inquirer: Inquirer) -> Iterator[Workbench]:
    with open_ledger() as ledger:
        run = _latest_run(ledger, subject)
        config = config_of(options, run)
        bench = Workbench(ledger, config, None, inquirer(ledger, config))
        try:
            bench = replace(bench, site=site_of(options, ledger, run))
        except (ClusterError, UsageError) as error:
            options.listener(Event("cluster", f"going on without the cluster: {error}"))
        yield bench


def run_branch(
    options: Options, subject: str, inquirer: Inquirer, actor: str, approver: Approver | None, namespace: str | None
) -> Report:
    def ready(bench: Workbench) -> Run:
        if namespace not in (None, actual := incident_of(bench.ledger, subject).namespace):
            raise UsageError(f"that branch is in the namespace {actual}")
        run = driving.start(bench, subject, actor, unattended=False)
        bench.ledger.pauses.end(run.id, actor)
        return run

    return _advance(options, subject, inquirer, ready, approver)


def step(options: Options, subject: str, inquirer: Inquirer, actor: str, approver: Approver | None) -> Report:
    def ready(bench: Workbench) -> Run:
        return driving.ready_a_step(bench, subject, actor, unattended=False)

    return _advance(options, subject, inquirer, ready, approver, steps=1)


def carry_on(options: Options, subject: str, inquirer: Inquirer, actor: str, approver: Approver | None) -> Report:
    def ready(bench: Workbench) -> Run:
        return driving.release(bench.ledger, subject, actor)

    return _advance(options, subject, inquirer, ready, approver)


def _advance(
    options: Options,
    subject: str,
    inquirer: Inquirer,
    ready: Callable[[Workbench], Run],
    approver: Approver | None,
    steps: int = 0,
) -> Report:
    """The claim comes first, or a service would take the run over as soon as it is ready."""
    with open_ledger() as ledger:
        earlier = _latest_run(ledger, subject)
        site = site_of(options, ledger, earlier)
        with claim(site, earlier.namespace) as held:
            settle_namespace(site, earlier.namespace)
            run = ready(Workbench(ledger, site.config, site, inquirer(ledger, site.config)))
            return advance(Session(site, run, held, approver, steps=steps))


def _latest_run(ledger: Ledger, subject: str) -> Run:
    return ledger.incidents.runs_of(incident_of(ledger, subject).id)[-1]
