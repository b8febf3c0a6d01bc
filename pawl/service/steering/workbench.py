"""What steering works with. The ledger is enough to fork, and what cannot be asked stays in doubt."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pawl.config import Config
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.progress import Event
from pawl.ledger.families import Sent
from pawl.ledger.incidents import Incident, Run
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.service.lookup import incident_of
from pawl.service.options import Options
from pawl.service.sites import config_of, site_of
from pawl.transaction.site import Site

Inquiry = Callable[[Sent], bool | None]
"""Asks a destination whether it holds a message. None if it gives no evidence."""
LookupFactory = Callable[[Ledger, Config], Inquiry]


@dataclass(frozen=True)
class ForkContext:
    """The connections that forks use. Only the ledger is required: without the others, effects stay pending."""

    ledger: Ledger
    config: Config
    site: Site | None
    ask_slack: Inquiry = lambda _: None

    def site_for(self, incident: Incident) -> Site | None:
        """The connection to the incident's cluster, or None if this process has none."""
        return self.site if self.site and self.site.cluster == incident.cluster else None


@contextmanager
def open_fork_context(options: Options, subject: str, check_for: LookupFactory) -> Iterator[ForkContext]:
    """Connects as the incident's latest run did, and goes on without the cluster if that fails."""
    with open_ledger() as ledger:
        run = latest_run(ledger, subject)
        config = config_of(options, run)
        context = ForkContext(ledger, config, None, check_for(ledger, config))
        try:
            context = replace(context, site=site_of(options, ledger, run))
        except (ClusterError, UsageError) as error:
            options.listener(Event("cluster", f"going on without the cluster: {error}"))
        yield context


def latest_run(ledger: Ledger, subject: str) -> Run:
    return ledger.incidents.runs_of(incident_of(ledger, subject).id)[-1]
