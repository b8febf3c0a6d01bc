"""A mutant: one or two slips, and the three releases in which they and the innocent edits are shipped."""

from collections.abc import Sequence
from random import Random
from typing import Self

from pawl.domain.objects import Json, Value
from pawl.drills.mutants.edits import Edit, Manifests, edited
from pawl.drills.mutants.innocent_edits import draw_innocent_edit
from pawl.drills.mutants.slips import Slip, draw_slip

SAME_OBJECT = 0.5
"""The chance that an innocent edit is aimed at a slip's own object, and there at its file."""


class Mutant(Value):
    """The first release is harmless, the second has the first slip, and the third has the second, if there is one."""

    slips: tuple[Slip, ...]
    before: tuple[Edit, ...]
    beside: tuple[Edit, ...]
    after: tuple[Edit, ...]

    @property
    def innocent(self) -> tuple[Edit, ...]:
        return (*self.before, *self.beside, *self.after)

    def releases(self, healthy: Manifests) -> list[dict[str, Json]]:
        first = (*self.before, *self.beside, *self.slips[0].edits)
        everything = (*self.innocent, *(edit for slip in self.slips for edit in slip.edits))
        return [edited(healthy, edits) for edits in (self.before, first, everything)]

    def intended(self, healthy: Manifests) -> dict[str, Json]:
        """What the team meant to ship: every innocent edit, and no slip."""
        return edited(healthy, self.innocent)

    def replacing(self, old: str, new: str) -> Self:
        return self.model_validate_json(self.model_dump_json().replace(old, new))


def draw_mutant(manifests: Manifests, seed: str, second: Slip | None = None) -> Mutant:
    """The mutant of this seed. With `second` it is double, and its first slip is the same as without."""
    random = Random(seed)
    slips = [draw_slip(manifests, random), *filter(None, [second])]
    taken = [edit for slip in slips for edit in slip.edits]
    releases = []
    for count in (1, random.choice((0, 1, 1, 2)), 1):
        edits = _innocent_edits(manifests, slips, taken, count, random)
        taken += edits
        releases.append(tuple(edits))
    return Mutant(slips=tuple(slips), before=releases[0], beside=releases[1], after=releases[2])


def _innocent_edits(
    manifests: Manifests, slips: Sequence[Slip], taken: Sequence[Edit], count: int, random: Random
) -> list[Edit]:
    # A claim cannot be replaced by its manifest, and a Secret's files need not allow comments.
    targets = [target for target in sorted(manifests) if not target.startswith(("persistentvolumeclaim/", "secret/"))]
    edits: list[Edit] = []
    for _ in range(50 if targets else 0):
        if len(edits) == count:
            break
        slipped = random.choice(slips).edits[0]
        near = random.random() < SAME_OBJECT and slipped.target in targets
        target = slipped.target if near else random.choice(targets)
        edit = draw_innocent_edit(manifests[target], random, slipped.path if near and slipped.line else None)
        if not any(edit.overlaps(other) or _repeats(edit, other) for other in (*taken, *edits)):
            edits.append(edit)
    return edits


def _repeats(edit: Edit, other: Edit) -> bool:
    """Whether both add to one place, where they might choose the same name."""
    return edit.operation == other.operation == "add" and (edit.target, edit.path) == (other.target, other.path)
