"""One cluster, with all that a transaction needs in order to work on it."""

from dataclasses import dataclass
from functools import cached_property

from pawl.config import Config
from pawl.domain.errors import ClusterError
from pawl.domain.objects import Ref, dig
from pawl.domain.progress import Event, Listener
from pawl.ledger.ledger import Ledger
from pawl.sensing.evidence import Evidence
from pawl.sensing.senses import Senses
from pawl.sensing.view import namespace_uid
from pawl.tools.kube import KubeReader
from pawl.transaction.writer import Writer


@dataclass(frozen=True)
class Site:
    config: Config
    senses: Senses
    writer: Writer
    ledger: Ledger
    listener: Listener

    @property
    def kube(self) -> KubeReader:
        return self.senses.kube

    @cached_property
    def cluster(self) -> str:
        """The same for every context and address that leads to this cluster, where Pawl may read that much."""
        if self.config.cluster_id:
            return self.config.cluster_id
        try:
            system = self.kube.get(Ref(kind="Namespace", name="kube-system"))
        except ClusterError as error:
            if error.status != 403:
                raise
            system = None
        return str(dig(system, "metadata", "uid", default=self.kube.server))

    def gather(self, namespace: str) -> Evidence:
        snapshot = self.ledger.snapshots.latest(self.cluster, namespace, namespace_uid(self.kube, namespace))
        return self.senses.gather(namespace, snapshot, self.ledger.transactions.last_change(self.cluster, namespace))

    def say(self, stage: str, text: str, routine: bool = False) -> None:
        self.listener(Event(stage, text, routine=routine))
