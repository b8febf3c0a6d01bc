"""An incident's record. An episode lasts from its first symptoms to their end, and entries are only ever added."""

from collections.abc import Sequence
from datetime import datetime

from pawl.domain.impact import Impact
from pawl.domain.objects import Ref, Value
from pawl.domain.plans import ActionCall, Cause
from pawl.domain.redaction import RedactedChange
from pawl.domain.reports import rank_causes
from pawl.domain.states import Outcome


class Entry(Value):
    at: datetime | None = None
    """When it was recorded. None until it is."""


class Opening(Entry):
    """The symptoms as Pawl first measured them."""

    symptoms: list[str]


class Diagnosis(Entry):
    """The causes that Pawl named at one time, likeliest first."""

    causes: list[Cause]
    ruled_out: list[Ref] = []
    """The objects whose repair a model has advised against. Later runs of the episode do not try them either."""

    @property
    def findings(self) -> list[tuple[Ref, str]]:
        return [(cause.ref, cause.summary) for cause in self.causes]


class Edit(Entry):
    """A change to an object that someone other than Pawl made, with its credentials masked."""

    target: Ref
    what: str
    made_at: datetime | None
    """The latest time at which it can have been made, if any is known."""
    author: str | None
    changes: list[RedactedChange]


class Ending(Entry):
    """How the symptoms ended. If the repair is undone afterwards, the episode goes on and ends again."""

    outcome: Outcome
    reason: str
    impact: Impact | None = None


class Episode(Value):
    number: int
    openings: list[Opening] = []
    diagnoses: list[Diagnosis] = []
    edits: list[Edit] = []
    endings: list[Ending] = []

    @property
    def ruled_out(self) -> list[Ref]:
        return [ref for diagnosis in self.diagnoses for ref in diagnosis.ruled_out]

    def lacks(self, entry: Entry) -> bool:
        """Whether the entry says something new. Only the first symptoms are kept."""
        if isinstance(entry, Opening):
            return not self.openings
        if isinstance(entry, Diagnosis):
            latest = self.diagnoses[-1].findings if self.diagnoses else []
            return entry.findings != latest or not {*entry.ruled_out} <= {*self.ruled_out}
        if isinstance(entry, Edit):
            return all(entry.model_dump(exclude={"at"}) != edit.model_dump(exclude={"at"}) for edit in self.edits)
        return True

    def causes(self, kept: Sequence[ActionCall]) -> list[Cause]:
        """The causes as they were found, likeliest first.

        For each object, the first cause that named it is used, since later ones describe a cluster that repairs and
        undos have changed. A later cause replaces it only if its repair is among the `kept` calls.
        """
        named = [cause for diagnosis in self.diagnoses for cause in diagnosis.causes]
        first: dict[tuple[Ref, bool], Cause] = {}
        for cause in sorted(named, key=lambda cause: not cause.is_repaired_by(kept)):
            first.setdefault((cause.ref, cause.by_model), cause)
        return rank_causes(list(first.values()), kept)
