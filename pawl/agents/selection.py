"""Narrows a namespace's trouble to the objects that a person named, as in `pawl diagnose deploy/web`."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from pawl.agents.ranking import CONVINCING, WELL_FOUNDED
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause
from pawl.domain.reports import Gap
from pawl.domain.signals import Reading
from pawl.evidence.evidence import Evidence

NOT_JUDGED = "Pawl looked at what uses these, and cannot judge them themselves"


@dataclass(frozen=True)
class Selection:
    """The named objects, and those that bear on them."""

    evidence: Evidence
    named: Collection[Ref]

    @cached_property
    def related(self) -> set[Ref]:
        """The named objects, what is part of them, and all that they depend on."""
        return self.evidence.dependencies.needed_by(self._members) | self._own

    @property
    def gaps(self) -> list[Gap]:
        """What was named and not examined, which keeps the selection from being healthy."""
        missed = sorted(map(str, self._unexamined))
        return [Gap(what=missed, why=NOT_JUDGED, bars_health=True)] if missed else []

    def own_causes(self, causes: list[Cause]) -> list[Cause]:
        return [cause for cause in causes if not self.related.isdisjoint([cause.ref, *cause.explains])]

    def other_symptoms(self, symptoms: list[Reading], causes: list[Cause]) -> list[Reading]:
        """The symptoms that are not the selection's, given the causes in the whole namespace.

        A caller's symptom is the selection's if the cause lies there. One that names no object is too, unless only
        something else explains it.
        """
        blamed = [cause for cause in causes if cause.ref in self._own and cause.explanation_confidence >= WELL_FOUNDED]
        ours = self.related | {ref for cause in blamed for ref in cause.explains}
        is_involved = bool(blamed) or any(symptom.subject in ours for symptom in symptoms)
        convincing = [cause for cause in causes if cause.explanation_confidence >= CONVINCING]
        is_cleared = not is_involved and bool(convincing) and not self.own_causes(convincing)
        return [each for each in symptoms if (each.subject not in ours if each.subject else is_cleared)]

    @cached_property
    def _unexamined(self) -> list[Ref]:
        return [ref for ref in self.named if not ref.namespace or ref not in self.evidence.view.objects]

    @cached_property
    def _members(self) -> set[Ref]:
        """The named objects and what they own. For one that cannot be judged, such as a Secret, also what uses it."""
        view, named = self.evidence.view, set(self.named)
        users = {user for ref in self._unexamined for user in self.evidence.dependencies.callers_of(ref)}
        owned = {ref for ref, obj in view.objects.items() if not named.isdisjoint(map(Ref.of, view.owners_of(obj)))}
        # A pod's symptoms are those of its top owner.
        owners = {Ref.of(owner) for ref in named & view.objects.keys() for owner in view.owners_of(view.objects[ref])}
        return named | users | owned | owners

    @cached_property
    def _own(self) -> set[Ref]:
        """The members, with the Services through which they are reached."""
        callers = (caller for ref in self._members for caller in self.evidence.dependencies.callers_of(ref))
        return self._members | {ref for ref in callers if ref.group_kind == "Service"}
