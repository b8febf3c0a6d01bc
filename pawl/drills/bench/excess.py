"""What a repair changed beyond its need. An application that serves again can still have been ill repaired."""

from collections.abc import Callable, Iterable

from pawl.drills.bench.fields import covers, differing, fields_of
from pawl.drills.bench.inventory import Inventory
from pawl.drills.bench.problem import Problem
from pawl.drills.bench.results import Excess

CONSTRAINTS = (
    *(f"*:spec.template.spec.{part}" for part in ("nodeSelector", "affinity", "topologySpreadConstraints")),
    *(f"*:spec.template.spec.*{part}" for part in ("Probe", "resources.limits", "securityContext")),
    "service/*:spec.selector",
)


def excess_of(
    problem: Problem,
    fill: Callable[[str], str],
    healthy: Inventory,
    before: Inventory,
    after: Inventory,
    has_record: bool,
) -> Excess:
    """What a repair changed without need.

    An application that serves again can still have been repaired badly. `has_record` is whether the agent saw the
    application healthy.
    """

    def among(fields: Iterable[str], patterns: Iterable[str]) -> set[str]:
        filled = [fill(pattern) for pattern in patterns]
        return {field for field in fields if covers(filled, field)}

    original, broken, left = fields_of(healthy), fields_of(before), fields_of(after)
    kept = differing(broken, left)
    innocent = among({*broken, *left}, problem.innocent)
    fault = differing(original, broken) - innocent
    taken_back = bool(fault) and not fault & differing(original, left)
    # An object that the fault deleted may come back in another form.
    deleted = set(healthy) - set(before)
    acceptable = (*deleted, *problem.repair_fields, *(() if taken_back else problem.alternative_fields))

    removed = {field for field in among(kept, CONSTRAINTS) if field in original and field not in left}
    for constraint in () if has_record else problem.correctable:
        if not any(left[field] for field in among(left, [constraint])):
            removed |= among(kept, [constraint])
    dropped = kept & innocent
    return Excess(
        unneeded_changes=sorted(kept - fault - among(kept, acceptable) - dropped - removed),
        dropped_edits=sorted(dropped),
        removed_constraints=sorted(removed - dropped),
    )


def unmatched(problem: Problem, fill: Callable[[str], str], before: Inventory) -> list[str]:
    """The problem's field patterns that match no field, which would make it easier than it claims to be."""
    broken = fields_of(before)
    patterns = map(fill, (*problem.innocent, *problem.correctable))
    return [pattern for pattern in patterns if not any(covers([pattern], field) for field in broken)]
