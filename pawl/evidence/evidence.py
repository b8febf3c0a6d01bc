"""`Evidence`: everything that is collected about a namespace before any agent reasons about it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pawl.config import RunbookConfig
from pawl.domain.credentials.names import CredentialVariables, credential_variables
from pawl.domain.objects import Json, Ref, containers_of
from pawl.domain.reports import Gap
from pawl.domain.signals import Reading, SignalKind, is_fading
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.dependencies import Dependencies, TracedCall
from pawl.evidence.error_rates import ErrorRate
from pawl.evidence.history import History, OwnWork
from pawl.evidence.logs import Logs
from pawl.evidence.metrics import Metrics
from pawl.evidence.pods import is_serving, runs_to_completion


@dataclass(frozen=True)
class OutwardReference:
    """An object's dependency on one in another namespace."""

    source: Ref
    target: Ref
    how: str
    """The field that names the target. Empty if only a log does."""
    is_certain: bool = True
    """False for a name that could also be a host outside the cluster."""
    failures: tuple[str, ...] = ()
    """What is logged here about calls to the target that fail."""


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
    refusing: frozenset[Ref] = frozenset()
    """The Services whose pods refuse a connection at such a port."""
    neighbours: dict[str, "Evidence"] = field(default_factory=dict)
    """The other namespaces on a failing path, however many hops away. Their own `neighbours` are empty."""
    outward: Sequence[OutwardReference] = ()
    """The references on a failing path that lead into one of those namespaces."""
    called_from_outside: Mapping[Ref, Ref] = field(default_factory=dict)
    """In a neighbour, the objects to which such a reference leads, each with one object that depends on it."""
    callers: dict[str, "Evidence"] = field(default_factory=dict)
    """The namespaces whose failing path leads into this one. Their symptoms measure a repair here."""
    gaps: Sequence[Gap] = ()
    """What was not examined, apart from the kinds and logs that `view` and `logs` account for."""

    @cached_property
    def serving_containers(self) -> list[Json]:
        """The containers of the pods that serve, here and in the other namespaces on the failing path."""
        views = (each.view for each in (self, *self.neighbours.values(), *self.callers.values()))
        pods = (pod for view in views for pod in view.all("Pod") if is_serving(pod, view.taken_at))
        lasting = (pod for pod in pods if not runs_to_completion(pod))  # A runbook's command is for its own Job alone.
        return [container for pod in lasting for container in containers_of(pod["spec"])]

    @cached_property
    def dependencies(self) -> Dependencies:
        views = {namespace: evidence.view for namespace, evidence in self.neighbours.items()}
        return Dependencies(self.view, self.logs, self.calls, views)

    @cached_property
    def credential_variables(self) -> CredentialVariables:
        return credential_variables([*self.view.objects.values(), *self.history.objects])

    def references_into(self, namespace: str) -> list[OutwardReference]:
        """The references by which a failing path enters that namespace, however many hops away."""
        places = (self, *self.neighbours.values())
        return [each for place in places for each in place.outward if each.target.namespace == namespace]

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
