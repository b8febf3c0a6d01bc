"""The configuration, clients and ledger that all parts of one `pawl serve` share."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from pawl.config import Config
from pawl.config.settings import Service
from pawl.domain.reports import ProgressEvent
from pawl.evidence.cluster_state import cluster_identity
from pawl.evidence.collector import Collector
from pawl.ledger.ledger import Ledger, open_ledger
from pawl.service.connections import clients_for
from pawl.service.oncall import known_cluster
from pawl.service.options import Options
from pawl.tools.kube.client import KubeReader
from pawl.transaction.context import ClusterContext
from pawl.transaction.writer import Writer

SPARE_CONNECTIONS = 6

log = logging.getLogger("pawl")


@dataclass(frozen=True)
class ControllerContext:
    """What all loops and requests of one `pawl serve` share: its configuration, clients and ledger."""

    options: Options
    config: Config
    cluster: str
    kube: KubeReader
    writer: Writer
    ledger: Ledger
    request_ledger: Ledger
    """The same ledger, with its own connections for incoming requests, so that a flood of those starves no repair."""
    stopping: threading.Event = field(default_factory=threading.Event)
    notifiers_stopping: threading.Event = field(default_factory=threading.Event)
    """Set after `stopping`, once the workers have ended. Notifiers run until then, to report what is being undone."""

    @property
    def settings(self) -> Service:
        return self.config.service

    def cluster_meant(self, named: str | None) -> str:
        """The cluster that a request names, or else this service's. A service answers for all in its database."""
        return known_cluster(self.request_ledger, named) if named else self.cluster

    def ctx(self, namespace: str | None = None) -> ClusterContext:
        """A new `ClusterContext`. Each piece of work needs its own, since the collector caches Prometheus's rules."""

        def tell(event: ProgressEvent) -> None:
            level = logging.DEBUG if event.routine else logging.INFO
            log.log(level, event.text, extra={"stage": event.stage, "namespace": namespace})

        model = self.options.model_in(self.config)
        return ClusterContext(
            self.config, Collector(self.kube, self.config), self.writer, self.ledger, tell, model, self.stopping
        )

    def ctx_for_a_request(self) -> ClusterContext:
        return replace(self.ctx(), ledger=self.request_ledger)


@contextmanager
def open_controller(options: Options, config: Config) -> Iterator[ControllerContext]:
    kube, writer = clients_for(options.context)
    options.model_in(config)  # A missing key is reported now, not at the first incident.
    cluster = cluster_identity(kube, config.cluster_id)
    config = config.model_copy(update={"cluster_id": cluster})
    connections = config.service.workers + SPARE_CONNECTIONS
    with open_ledger(connections) as ledger, open_ledger(SPARE_CONNECTIONS) as request_ledger:
        yield ControllerContext(options, config, cluster, kube, writer, ledger, request_ledger)
