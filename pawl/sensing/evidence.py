"""`Evidence`: everything that is collected about a namespace before any agent reasons about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pawl.config import Runbook
from pawl.domain.credentials.variables import Variables, credential_variables
from pawl.domain.objects import Ref
from pawl.domain.signals import Kind, Reading, is_fading
from pawl.sensing.dependencies import Dependencies
from pawl.sensing.error_rates import ErrorRate
from pawl.sensing.history import Snapshot
from pawl.sensing.logs import Logs
from pawl.sensing.own_work import OwnWork
from pawl.sensing.telemetry import Metrics
from pawl.sensing.traces import TracedCall
from pawl.sensing.view import View


@dataclass(frozen=True)
class Evidence:
    view: View
    metrics: Metrics = field(default_factory=Metrics)
    past: list[Metrics] = field(default_factory=list)
    """A few earlier readings of the metrics, oldest first."""
    onset: float | None = None
    """When the metrics turned bad, where that is known."""
    logs: Logs = field(default_factory=Logs)
    snapshot: Snapshot | None = None
    notes: list[str] = field(default_factory=list)
    """What could not be read, for the report."""
    traffic_growth: float | None = None
    """The request rate now, divided by the rate just before the symptoms."""
    secret_times: dict[str, float] | None = None
    """When each Secret was last written. None if that was not read."""
    own_work: OwnWork = field(default_factory=OwnWork)
    runbooks: Sequence[Runbook] = ()
    error_rates: Sequence[ErrorRate] = ()
    """One for each pod that counts its requests."""
    calls: Sequence[TracedCall] = ()
    answering: frozenset[Ref] = frozenset()
    """The Services that answer at a target port which their pods do not declare."""

    @cached_property
    def dependencies(self) -> Dependencies:
        return Dependencies(self.view, self.logs, self.calls)

    @cached_property
    def credential_variables(self) -> Variables:
        return credential_variables([*self.view.objects.values(), *(self.snapshot.objects if self.snapshot else [])])

    @property
    def metric_symptoms(self) -> list[Reading]:
        return [reading for reading in self.metrics.readings.values() if reading.violated]

    @property
    def slos_are_met(self) -> bool:
        slos = [reading for reading in self.metrics.readings.values() if reading.kind is Kind.SLO]
        return bool(slos) and not self.metric_symptoms and all(reading.value is not None for reading in slos)

    def is_fading(self, reading: Reading) -> bool:
        return is_fading(reading, self.past_of(reading.key), self.metrics.trends.get(reading.key))

    def past_of(self, key: str) -> list[Reading]:
        return [metrics.readings[key] for metrics in self.past if key in metrics.readings]
