"""The ledger, cluster and Slack connections that forks and receipts use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from pawl.config import Config
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.reports import ProgressEvent
from pawl.ledger.forks import SentMessage
from pawl.ledger.incidents import Incident, Run
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.service.connections import cluster_context_of, config_of
from pawl.service.options import Options
from pawl.service.queries import incident_of
from pawl.transaction.context import ClusterContext

DeliveryCheck = Callable[[SentMessage], bool | None]
"""Asks a destination whether it holds a message. None if it gives no evidence."""
DeliveryCheckFactory = Callable[[Ledger, Config], DeliveryCheck]


@dataclass(frozen=True)
class ForkContext:
    """The connections that forks use. Only the ledger is required: without the others, effects stay pending."""

    ledger: Ledger
    config: Config
    ctx: ClusterContext | None
    ask_slack: DeliveryCheck = lambda _: None

    def cluster_context_for(self, incident: Incident) -> ClusterContext | None:
        """The connection to the incident's cluster, or None if this process has none."""
        return self.ctx if self.ctx and self.ctx.cluster == incident.cluster else None


@contextmanager
def open_fork_context(options: Options, subject: str, check_for: DeliveryCheckFactory) -> Iterator[ForkContext]:
    """Connects as the incident's latest run did, and goes on without the cluster if that fails."""
    with open_ledger() as ledger:
        run = latest_run(ledger, subject)
        config = config_of(options, run)
        context = ForkContext(ledger, config, None, check_for(ledger, config))
        try:
            context = replace(context, ctx=cluster_context_of(options, ledger, run))
        except (ClusterError, UsageError) as error:
            options.listener(ProgressEvent("cluster", f"going on without the cluster: {error}"))
        yield context


def latest_run(ledger: Ledger, subject: str) -> Run:
    return ledger.incidents.runs_of(incident_of(ledger, subject).id)[-1]
