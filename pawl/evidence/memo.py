"""Remembers what was worked out about an object for as long as its `ClusterState` lives, which never changes."""

from collections.abc import Callable
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar, cast

from pawl.domain.objects import Json
from pawl.evidence.cluster_state import ClusterState

T = TypeVar("T")


def once_per_view(compute: Callable[[ClusterState, Json], T]) -> Callable[[ClusterState, Json], T]:
    """Calls `compute` once for each object of a view. Callers share the result, and must not modify it."""
    return _once_in(vars, compute)


def once_per_namespace(compute: Callable[[ClusterState, Json], T]) -> Callable[[ClusterState, Json], T]:
    """The same, for what depends on the namespace's own objects alone, and still holds when nodes and such are read."""
    return _once_in(attrgetter("own_memos"), compute)


def _once_in(
    memos_of: Callable[[ClusterState], dict[str, Any]], compute: Callable[[ClusterState, Json], T]
) -> Callable[[ClusterState, Json], T]:
    name = f"{compute.__module__}.{compute.__name__}"

    @wraps(compute)
    def remembered(view: ClusterState, obj: Json) -> T:
        # An entry holds its object, so that no other can take over its id.
        known: dict[int, tuple[Json, T]] = memos_of(view).setdefault(name, {})
        if id(obj) not in known:
            known[id(obj)] = obj, compute(view, obj)
        return known[id(obj)][1]

    return remembered


def once_for_the_view(compute: Callable[[ClusterState], T]) -> Callable[[ClusterState], T]:
    """The same, for what is worked out about a view as a whole."""

    @wraps(compute)
    def remembered(view: ClusterState) -> T:
        known, name = vars(view), f"{compute.__module__}.{compute.__name__}"
        if name not in known:
            known[name] = compute(view)
        return cast(T, known[name])

    return remembered
