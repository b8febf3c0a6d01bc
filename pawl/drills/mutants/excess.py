"""Judges what a repair of a mutant changed without need. Nobody has listed its sound repairs, so they are measured."""

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture, name_of
from pawl.drills.bench.inventory import Inventory
from pawl.drills.bench.results import Excess
from pawl.drills.mutants.api import Api, RefusedManifestError
from pawl.drills.mutants.candidates import Candidate
from pawl.drills.mutants.fields import Field, Truth, differing, with_field_of
from pawl.drills.mutants.symptoms import Examiner

MOST_TRIED = 4
"""A repair of another sort that changes more fields than this has the further ones counted as unneeded."""


def truth_of(candidate: Candidate, fixture: Fixture) -> Truth:
    mutant, healthy = candidate.placed(fixture)
    api, intended, shipped = Api(fixture), mutant.intended(healthy), mutant.releases(healthy)[-1]
    faulty = {target for target in {*intended, *shipped} if intended.get(target) != shipped.get(target)}
    touched = {edit.target for edit in mutant.innocent}
    innocent = differing(api.as_stored(healthy, touched), api.as_stored(intended, touched))
    return Truth(api.as_stored(intended, faulty), api.as_stored(shipped, faulty), frozenset(innocent))


def excess_of(candidate: Candidate, fixture: Fixture, before: Inventory, after: Inventory, restored: bool) -> Excess:
    """Once the whole fault is taken back, nothing else is needed. Otherwise each further change is tried without."""
    truth = truth_of(candidate, fixture)
    broken, left = ({name_of(obj): obj for obj in inventory.values()} for inventory in (before, after))
    doubtful = sorted(truth.beside_the_fault(broken, left)) if restored and not truth.is_taken_back(left) else []
    examiner, created = candidate.source.examiner(fixture), sorted({f[0] for f in doubtful} - broken.keys())
    edits = [field for field in doubtful if field[0] in broken and field[0] in left][:MOST_TRIED]
    needed = [field for field in edits if _is_needed(examiner, left[field[0]], broken[field[0]], field)]
    for target in created[:MOST_TRIED]:
        if _is_needed(examiner, left[target], None, (target,)):
            needed += [field for field in doubtful if field[0] == target]
    return truth.excess(broken, left, needed)


def _is_needed(examiner: Examiner, repaired: Json, broken: Json | None, field: Field) -> bool:
    """Whether a symptom returns without the change, which is then made again."""
    api = examiner.api
    try:
        if broken is None:
            api.delete(repaired)
        else:
            api.put(with_field_of(repaired, broken, field))
    except RefusedManifestError:
        return True  # The rest of the repair is not valid without it.
    examiner.restart_every_pod()
    symptom = examiner.symptom()
    api.put(repaired)
    examiner.recovers()
    return bool(symptom)
