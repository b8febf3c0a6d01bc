"""The inputs of a conversation with a model, and the scope that limits which objects its plan may change."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from pawl.agents.context import DiagnosisContext
from pawl.agents.llm.redactor import Redactor
from pawl.domain.conversation import ModelExchange
from pawl.domain.errors import ModelError
from pawl.domain.forks import Steering
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig
from pawl.domain.plans import Cause, Plan
from pawl.evidence.collector import Collector
from pawl.evidence.dependencies import Dependencies
from pawl.tools.llm import ChatModel

_GENERATED = r"-(?:\d+|[bcdfghjklmnpqrstvwxz24-9]{5,10})"


def mentions_name(text: str, name: str) -> bool:
    """Whether the text mentions the name. A pod's name begins with its workload's, and counts as mentioning that."""
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}({_GENERATED}){{0,2}}(?![\w-])", text))


class ChangeScope:
    """The objects that a model or an external agent may change, and the hosts that it may name."""

    def __init__(self, context: DiagnosisContext, findings: list[Cause]) -> None:
        self._case, self._view, self._findings = context, context.view, findings

    @cached_property
    def members(self) -> set[Ref]:
        """The objects that show trouble, and all connected with them, as through a shared database."""
        context, evidence = self._case, self._case.evidence
        troubled = {
            *(symptom.subject for symptom in context.symptoms if symptom.subject),
            *(ref for cause in self._findings for ref in (cause.ref, *cause.explains)),
            *(log_pattern.workload for log_pattern in evidence.logs.log_patterns),
            *(rate.workload for rate in evidence.error_rates if rate.has_risen),
            *evidence.metrics.meters,
        }
        return _connected(evidence.dependencies, troubled or map(Ref.of, self._view.workloads))

    @cached_property
    def workloads(self) -> list[Json]:
        return [workload for workload in self._view.workloads if Ref.of(workload) in self.members]

    def objection_to(self, ref: Ref, obj: Json | None) -> str | None:
        """Why this object may not be changed, or None if it may."""
        workload = self._view.workload_of(obj) if obj else None
        readers = self._case.evidence.dependencies.consumers_of(ref.name) if ref.kind == "ConfigMap" else []
        affected = [workload] if workload else [self._view.objects[reader.workload] for reader in readers]
        if affected and all(map(self._case.only_measures, affected)):
            return f"{ref} only makes the requests that are measured, so to change it would hide the symptom"
        belongs = (Ref.of(workload) if workload else ref) in self.members or self._is_used(ref, obj)
        return None if belongs else f"{ref} is not connected with anything that shows trouble"

    def knows_host(self, host: str) -> bool:
        """Whether the host is a Service here or is in a spec, past or present. One from a log may be an attacker's."""
        service = host.partition(".svc")[0].removesuffix(f".{self._view.namespace}").rpartition(".")[2]
        is_local = host.endswith((".svc", ".cluster.local", f".{self._view.namespace}")) or "." not in host
        here = is_local and (self._view.find("Service", service) or host == "localhost")
        return bool(here) or host in ("127.0.0.1", "0.0.0.0") or mentions_name(self._specs, host)

    def _is_used(self, ref: Ref, obj: Json | None) -> bool:
        """Whether the workloads in scope use a node, a volume or a missing object. The dependency graph has none."""
        pods = [pod for workload in self.workloads for pod in self._view.pods_of(workload)]
        if ref.kind == "Node":
            return any(pod["spec"].get("nodeName") in (None, ref.name) for pod in pods)
        if ref.kind == "PersistentVolume":
            return bool(dig(obj, "spec", "claimRef", "namespace") == self._view.namespace)
        said = [log_pattern.text for log_pattern in self._case.evidence.logs.log_patterns]
        return (
            obj is None and ref.kind not in WORKLOAD_KINDS and mentions_name(" ".join([self._specs, *said]), ref.name)
        )

    @cached_property
    def _specs(self) -> str:
        view, history = self._view, self._case.evidence.history
        objects = view.all(*WORKLOAD_KINDS, "ReplicaSet", "ControllerRevision", "ConfigMap", "Service")
        # In JSON, a line's end is an escape whose letter would join the next word.
        return json.dumps([objects, history.good_objects]).replace("\\n", " ")


def _connected(dependencies: Dependencies, start: Iterable[Ref]) -> set[Ref]:
    members, grown = set[Ref](), set(start)
    while grown != members:
        members = grown
        grown = dependencies.affected_by(members | {ref for member in members for ref in dependencies.direct(member)})
    return members


@dataclass(frozen=True)
class ModelSession:
    """All that the model's loop, its tools and the validation of its answers work from. It is not checkpointed."""

    endpoint: ChatModel | None
    """None for an external agent, which uses the tools and the validation, and is asked nothing."""
    collector: Collector
    context: DiagnosisContext
    findings: list[Cause] = field(default_factory=list)
    """The analysers' causes."""
    spent: Sequence[tuple[Plan, str]] = ()
    """The plans that may not be proposed again, each with what came of it."""
    steering: Steering = field(default_factory=Steering)
    exchanges: list[ModelExchange] = field(default_factory=list)
    """The requests and replies so far, to which the loop appends."""

    @property
    def model(self) -> ChatModel:
        if self.endpoint is None:
            raise ModelError("there is no model to ask")
        return self.endpoint

    @cached_property
    def redactor(self) -> Redactor:
        return Redactor(self.context.evidence)

    @cached_property
    def scope(self) -> ChangeScope:
        return ChangeScope(self.context, self.findings)
