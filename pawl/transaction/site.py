"""One cluster, with all that a transaction needs in order to work on it."""

import threading
from dataclasses import dataclass, field
from functools import cached_property

from pawl.config import Config
from pawl.domain.errors import StoppingError
from pawl.domain.progress import Event, Listener
from pawl.ledger.ledger import Ledger
from pawl.sensing.evidence import Evidence
from pawl.sensing.senses import Senses
from pawl.sensing.view import cluster_identity, namespace_uid
from pawl.tools.kube import KubeReader
from pawl.tools.model import Model
from pawl.transaction.writer import Writer


@dataclass(frozen=True)
class Site:
    """One cluster, with the configuration, clients and ledger that are needed to work on it."""

    config: Config
    senses: Senses
    writer: Writer
    ledger: Ledger
    listener: Listener
    model: Model | None = None
    stopping: threading.Event = field(default_factory=threading.Event)

    @property
    def kube(self) -> KubeReader:
        return self.senses.kube

    @cached_property
    def cluster(self) -> str:
        return self.config.cluster_id or cluster_identity(self.kube)

    def gather(self, namespace: str) -> Evidence:
        """Collects a namespace's evidence, with its snapshot and Pawl's recent writes from the ledger."""
        snapshot = self.ledger.snapshots.latest(self.cluster, namespace, namespace_uid(self.kube, namespace))
        transactions = self.ledger.transactions
        last_change = transactions.last_change(self.cluster, namespace)
        return self.senses.gather(namespace, snapshot, last_change, transactions.recent_work(self.cluster, namespace))

    def pause(self, seconds: float) -> None:
        """Sleeps, and raises StoppingError on shutdown, as Ctrl-C does in the main thread. An undo never calls it."""
        if self.stopping.wait(seconds):
            raise StoppingError("the service is stopping")

    def say(self, stage: str, text: str, routine: bool = False) -> None:
        """Reports progress to the listener."""
        self.listener(Event(stage, text, routine=routine))
