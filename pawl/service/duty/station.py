"""One service's place of duty: its cluster, its ledger and its settings."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pawl.config import Config
from pawl.config.service import Service
from pawl.domain.progress import Event
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.sensing.senses import Senses
from pawl.sensing.view import cluster_identity
from pawl.service.options import Options
from pawl.service.sites import clients_for
from pawl.tools.kube import KubeReader
from pawl.transaction.site import Site
from pawl.transaction.writer import Writer

SPARE_CONNECTIONS = 6

log = logging.getLogger("pawl")


@dataclass(frozen=True)
class Station:
    """What all loops and requests of one `pawl serve` share: its configuration, clients and ledger."""

    options: Options
    config: Config
    cluster: str
    kube: KubeReader
    writer: Writer
    ledger: Ledger
    front: Ledger
    """The same ledger over other connections, so that no flood of requests can starve a journal or a lease."""
    stopping: threading.Event = field(default_factory=threading.Event)
    leaving: threading.Event = field(default_factory=threading.Event)
    """Set after `stopping`, once the workers have ended. Notifiers run until then, to report what is being undone."""

    @property
    def settings(self) -> Service:
        return self.config.service

    def site(self, namespace: str | None = None) -> Site:
        """A new `ClusterContext`. Each piece of work needs its own, since the collector caches Prometheus's rules."""

        def tell(event: Event) -> None:
            level = logging.DEBUG if event.routine else logging.INFO
            log.log(level, event.text, extra={"stage": event.stage, "namespace": namespace})

        model = self.options.model_in(self.config)
        return Site(self.config, Senses(self.kube, self.config), self.writer, self.ledger, tell, model, self.stopping)


@contextmanager
def open_station(options: Options, config: Config) -> Iterator[Station]:
    kube, writer = clients_for(options.context)
    options.model_in(config)  # A missing key is reported now, not at the first incident.
    cluster = config.cluster_id or cluster_identity(kube)
    config = config.model_copy(update={"cluster_id": cluster})
    with open_ledger(config.service.workers + SPARE_CONNECTIONS) as ledger, open_ledger(SPARE_CONNECTIONS) as front:
        yield Station(options, config, cluster, kube, writer, ledger, front)
