"""`Evidence`: everything that is collected about a namespace before any agent reasons about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pawl.config import RunbookConfig
from pawl.domain.credentials.names import CredentialVariables, credential_variables
from pawl.domain.objects import Ref
from pawl.domain.signals import Reading, SignalKind, is_fading
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.dependencies import Dependencies, TracedCall
from pawl.evidence.error_rates import ErrorRate
from pawl.evidence.history import History, OwnWork
from pawl.evidence.logs import Logs
from pawl.evidence.metrics import Metrics


@dataclass(frozen=True)
class Evidence:
    view: ClusterState
    metrics: Metrics = field(default_factory=Metrics)
    past: list[Metrics] = field(default_factory=list)
    """A few earlier readings of the metrics, oldest first."""
    onset: float | None = None
    """When the metrics turned bad, where that is known."""
    logs: Logs = field(default_factory=Logs)
    history: History = field(default_factory=History)
    notes: list[str] = field(default_factory=list)
    """What could not be read, for the report."""
    traffic_growth: float | None = None
    """The request rate now, divided by the rate just before the symptoms."""
    secret_times: dict[str, float] | None = None
    """When each Secret was last written. None if that was not read."""
    own_work: OwnWork = field(default_factory=OwnWork)
    runbooks: Sequence[RunbookConfig] = ()
    error_rates: Sequence[ErrorRate] = ()
    """One for each pod that counts its requests."""
    calls: Sequence[TracedCall] = ()
    answering: frozenset[Ref] = frozenset()
    """The Services that answer at a target port which their pods do not declare."""
    neighbours: dict[str, "Evidence"] = field(default_factory=dict)
    """The other namespaces on a failing path, however many hops away. Their own `neighbours` are empty."""

    @cached_property
    def dependencies(self) -> Dependencies:
        return Dependencies(self.view, self.logs, self.calls)

    @cached_property
    def credential_variables(self) -> CredentialVariables:
        return credential_variables([*self.view.objects.values(), *self.history.objects])

    @property
    def metric_symptoms(self) -> list[Reading]:
        return [reading for reading in self.metrics.readings.values() if reading.violated]

    @property
    def slos_are_met(self) -> bool:
        slos = [reading for reading in self.metrics.readings.values() if reading.kind is SignalKind.SLO]
        return bool(slos) and not self.metric_symptoms and all(reading.value is not None for reading in slos)

    def is_fading(self, reading: Reading) -> bool:
        return is_fading(reading, self.past_of(reading.key), self.metrics.trends.get(reading.key))

    def past_of(self, key: str) -> list[Reading]:
        return [metrics.readings[key] for metrics in self.past if key in metrics.readings]
