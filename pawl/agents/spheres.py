"""Shares a namespace's trouble out among its incidents, so that unrelated faults get a proposal each."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from pawl.agents.case import CONVINCING
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.signals import Kind, Reading
from pawl.sensing.evidence import Evidence


def root_workload(evidence: Evidence, ref: Ref) -> str:
    """An incident's key."""
    behind = evidence.dependencies.direct(ref) if ref.kind == "Service" else set()
    readers = {c.workload for c in evidence.dependencies.consumers_of(ref.name)} if ref.kind == "ConfigMap" else set()
    return min(map(str, behind | readers), default=str(ref))


def reach_of(evidence: Evidence, keys: Collection[str]) -> set[str]:
    """These objects, and all that may suffer with them."""
    refs = [ref for ref in evidence.view.objects if str(ref) in keys]
    return {*keys, *map(str, evidence.dependencies.affected_by(refs))}


@dataclass(frozen=True)
class Sphere:
    evidence: Evidence
    own: str | None
    others: Collection[str]
    """The keys of the namespace's other incidents."""

    def is_clear_of(self, symptoms: list[Reading]) -> bool:
        """Each is plainly another incident's. One that could be anybody's, as an SLO's or a check's, is ours too."""
        theirs = reach_of(self.evidence, self.others) - self._own_reach
        return all(s.kind is not Kind.CHECK and str(s.subject) in theirs for s in symptoms)

    def share_of(self, causes: list[Cause], symptoms: list[Reading]) -> list[Cause]:
        """A mere guess at trouble that another incident may explain would be a second proposal for the same thing."""
        if not self.others:
            return causes
        taken = [cause for cause in causes if self._root(cause) in self.others]
        theirs = reach_of(self.evidence, {*self.others, *(str(ref) for cause in taken for ref in cause.explains)})
        ailing = {str(symptom.subject) for symptom in symptoms if symptom.kind is Kind.CAPACITY}

        def is_ours(cause: Cause) -> bool:
            about = {self._root(cause), *map(str, cause.explains)}
            if self.own in about:
                return cause not in taken
            return not about & theirs and (cause.confidence >= CONVINCING or bool(about & ailing))

        return list(filter(is_ours, causes))

    @cached_property
    def _own_reach(self) -> set[str]:
        return reach_of(self.evidence, [self.own] if self.own else [])

    def _root(self, cause: Cause) -> str:
        return root_workload(self.evidence, cause.ref)
