"""Divides a namespace's symptoms and causes among its incidents, so that unrelated faults get a proposal each."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from pawl.agents.ranking import CONVINCING
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.signals import Reading, SignalKind
from pawl.evidence.evidence import Evidence
from pawl.evidence.reference_fields import as_seen_from


def root_workload(evidence: Evidence, ref: Ref) -> str:
    """The workload behind a Service or a ConfigMap, or else the object itself. It serves as an incident's key."""
    if ref.namespace not in ("", evidence.view.namespace):
        return as_seen_from(evidence.view.namespace, ref)
    behind = evidence.dependencies.direct(ref) if ref.group_kind == "Service" else set()
    readers = (
        {c.workload for c in evidence.dependencies.consumers_of(ref.name)} if ref.group_kind == "ConfigMap" else set()
    )
    return min(map(str, behind | readers), default=str(ref))


def incident_key(evidence: Evidence, causes: list[Cause], symptoms: list[Reading]) -> str:
    subjects = [*(cause.ref for cause in causes), *filter(None, (symptom.subject for symptom in symptoms))]
    return root_workload(evidence, subjects[0]) if subjects else symptoms[0].key


def reach_of(evidence: Evidence, keys: Collection[str]) -> set[str]:
    """The objects with these keys, and all that depend on them."""
    refs = [ref for ref in evidence.view.objects if str(ref) in keys]
    return {*keys, *map(str, evidence.dependencies.affected_by(refs))}


@dataclass(frozen=True)
class IncidentScope:
    """The part of a namespace's trouble that belongs to one incident."""

    evidence: Evidence
    own: str | None
    """This incident's key. None if the run has no incident yet, or takes on the whole namespace."""
    others: Collection[str]
    """The keys of the namespace's other incidents."""

    def is_clear_of(self, symptoms: list[Reading]) -> bool:
        """Whether every symptom clearly belongs to another incident. An SLO's or a check's could be anyone's."""
        theirs = reach_of(self.evidence, self.others) - self._own_reach
        return all(s.kind is not SignalKind.CHECK and str(s.subject) in theirs for s in symptoms)

    def own_causes(self, causes: list[Cause], symptoms: list[Reading]) -> list[Cause]:
        """The causes that belong to this incident.

        A guess at trouble that another incident may explain is left out, as it would be a second proposal for one
        fault.
        """
        if not self.others:
            return causes
        taken = [cause for cause in causes if self._root(cause) in self.others]
        theirs = reach_of(self.evidence, {*self.others, *(str(ref) for cause in taken for ref in cause.explains)})
        ailing = {str(symptom.subject) for symptom in symptoms if symptom.kind is SignalKind.CAPACITY}

        def is_ours(cause: Cause) -> bool:
            about = {self._root(cause), *map(str, cause.explains)}
            if self.own in about:
                return cause not in taken
            return not about & theirs and (cause.explanation_confidence >= CONVINCING or bool(about & ailing))

        return list(filter(is_ours, causes))

    @cached_property
    def _own_reach(self) -> set[str]:
        return reach_of(self.evidence, [self.own] if self.own else [])

    def _root(self, cause: Cause) -> str:
        return root_workload(self.evidence, cause.ref)
