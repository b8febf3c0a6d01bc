"""Which objects are connected with the trouble, and so may be changed by a model or an external agent."""

import re
from collections.abc import Iterable
from functools import cached_property

from pawl.agents.llm.session import ModelSession
from pawl.agents.ranking import WELL_FOUNDED
from pawl.domain.objects import Json, Ref, dig
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.dependencies import Dependencies
from pawl.evidence.logs import Logs
from pawl.evidence.reference_fields import subject_for
from pawl.evidence.references import pod_spec_in, pod_subjects

_GENERATED = r"-(?:\d+|[bcdfghjklmnpqrstvwxz24-9]{5,10})"
BINDS_EVERY_POD = ("LimitRange", "Namespace", "ResourceQuota")


def mentions_name(text: str, name: str) -> bool:
    """Whether the text mentions the name. A pod's name begins with its workload's, and counts as mentioning that."""
    return bool(re.search(rf"(?<![\w.-]){re.escape(name)}({_GENERATED}){{0,2}}(?![\w-])", text))


def named_in(text: str, view: ClusterState) -> list[Ref]:
    """The objects that a person's words name. A pod, ReplicaSet or run counts as its owner."""
    words = set(re.findall(r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?", text.lower()))
    named = (obj for ref, obj in view.objects.items() if ref.name in words and ref.kind != "Event")
    return list(dict.fromkeys(Ref.of(subject_for(view, obj)) for obj in named))


class ChangeScope:
    """The objects that show trouble, and all that are connected with them, as through a shared database.

    Anyone who can reach a program may have written its log. Without `trusting_logs`, a line connects nothing.
    """

    def __init__(self, session: ModelSession, trusting_logs: bool = True) -> None:
        self._session, self._view, self._trusting_logs = session, session.context.view, trusting_logs

    @cached_property
    def members(self) -> set[Ref]:
        return self._connected(self._graph, self._troubled)

    def includes(self, ref: Ref, after: ClusterState) -> bool:
        """Whether a plan that leaves the namespace as `after` may change this object."""
        obj = self._view.objects.get(ref)
        if ref.kind in BINDS_EVERY_POD or (Ref.of(subject_for(self._view, obj)) if obj else ref) in self.members:
            return True
        if not ref.namespace and self._may_be_needed(ref, after.objects[ref]):
            return True
        # A plan cannot draw in another application by making it refer to this one.
        if pod_spec_in(after.objects[ref])[1]:
            return obj is None and self._is_named(ref)
        if self._users_of(ref):
            return bool(self._users_of(ref) & self.members)
        return ref in self._connected(self._graph_of(after), self.members) or (obj is None and self._is_named(ref))

    def only_measures(self, ref: Ref) -> bool:
        """Whether the object is, or only configures, the client that makes the requests behind an SLO."""
        obj = self._view.objects.get(ref)
        workload = self._view.workload_of(obj) if obj else None
        readers = self._graph.consumers_of(ref.name) if ref.kind == "ConfigMap" else []
        affected = [workload] if workload else [self._view.objects[reader.workload] for reader in readers]
        return bool(affected) and all(map(self._session.context.only_measures, affected))

    @cached_property
    def _troubled(self) -> set[Ref]:
        session, evidence = self._session, self._session.context.evidence
        findings = [
            cause for cause in session.findings if self._trusting_logs or cause.explanation_confidence >= WELL_FOUNDED
        ]
        complaining = {log_pattern.workload for log_pattern in evidence.logs.log_patterns}
        troubled = {
            *(symptom.subject for symptom in session.context.symptoms if symptom.subject),
            *(ref for cause in findings for ref in (cause.ref, *cause.explains)),
            *(complaining if self._trusting_logs else ()),
            *(rate.workload for rate in evidence.error_rates if rate.has_risen),
            *evidence.metrics.meters,
        }
        # A symptom that names no object could come from any.
        return {*named_in(session.ask, self._view), *(troubled or complaining or self._pod_owners)}

    @cached_property
    def _pod_owners(self) -> set[Ref]:
        return set(map(Ref.of, [*pod_subjects(self._view), *self._view.pod_owners]))

    @cached_property
    def _graph(self) -> Dependencies:
        return self._graph_of(self._view)

    def _graph_of(self, view: ClusterState) -> Dependencies:
        evidence = self._session.context.evidence
        return Dependencies(view, evidence.logs if self._trusting_logs else Logs(), evidence.calls)

    @staticmethod
    def _connected(graph: Dependencies, start: Iterable[Ref]) -> set[Ref]:
        """Nodes, classes and service accounts are members too, but do not connect the applications that share them."""
        members, grown = set[Ref](), set(start)
        while grown != members:
            members = grown
            grown = graph.affected_by(members | {ref for member in members for ref in graph.direct(member)})
        return graph.needed_by(members)

    def _users_of(self, ref: Ref) -> set[Ref]:
        """The owners of pods that depend on the object, or that it leads to."""
        return (self._graph.affected_by([ref]) | self._graph.needs(ref)) & self._pod_owners

    def _may_be_needed(self, ref: Ref, obj: Json) -> bool:
        """Whether it is a node that a waiting pod could use, or a volume that was made for this namespace."""
        if ref.kind == "Node":
            return any(not pod["spec"].get("nodeName") for pod in self._view.all("Pod"))
        return bool(dig(obj, "spec", "claimRef", "namespace") == self._view.namespace)

    def _is_named(self, ref: Ref) -> bool:
        """Whether a missing object is named by a member's spec or log, or was deleted."""
        evidence = self._session.context.evidence
        said = [repr(obj) for member in self.members if (obj := self._view.objects.get(member))]
        said += [each.text for each in evidence.logs.log_patterns if self._trusting_logs]
        return bool(evidence.history.last_good(ref)) or mentions_name(" ".join(said).replace("\\n", " "), ref.name)
