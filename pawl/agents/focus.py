"""What the analysers pass over in a very large namespace, so that a diagnosis costs as much as its incident."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from pawl.domain.objects import Ref
from pawl.domain.signals import Reading
from pawl.evidence.evidence import Evidence
from pawl.evidence.health import health_of
from pawl.evidence.networking import has_no_endpoints, mismatched_ports
from pawl.evidence.pod_warnings import pod_warnings_of

MOST_SOUND_WORKLOADS = 100
"""How many workloads that show no trouble are searched for a cause. Every one that shows trouble is."""


def passed_over(evidence: Evidence, symptoms: Sequence[Reading]) -> set[Ref]:
    """The sound workloads that are farthest from any trouble, and the Services and ConfigMaps that only they have."""
    troubled, sound = _troubled_and_sound(evidence, symptoms)
    if len(sound) <= MOST_SOUND_WORKLOADS:
        return set()
    graph = evidence.dependencies

    @cache
    def adjacent(ref: Ref) -> set[Ref]:
        return graph.direct(ref) | graph.callers_of(ref)

    # A cause most often lies in what the trouble depends on.
    ranked = [*_nearest_first(troubled, graph.direct), *_nearest_first(troubled, adjacent), *sorted(sound, key=str)]
    far = set([ref for ref in dict.fromkeys(ranked) if ref in sound][MOST_SOUND_WORKLOADS:])
    theirs = {ref for workload in far for ref in adjacent(workload) if ref.group_kind in ("ConfigMap", "Service")}
    return far | {ref for ref in theirs - set(troubled) if ref in evidence.view.objects and adjacent(ref) <= far}


def focus_notes(evidence: Evidence, symptoms: Sequence[Reading]) -> list[str]:
    count = len(_troubled_and_sound(evidence, symptoms)[1]) - MOST_SOUND_WORKLOADS
    note = (
        f"causes were sought in the workloads that show trouble and the {MOST_SOUND_WORKLOADS} nearest to them, "
        f"so a change in the {count} others, or in their Services and ConfigMaps, may have been missed"
    )
    return [note] if count > 0 else []


def _troubled_and_sound(evidence: Evidence, symptoms: Sequence[Reading]) -> tuple[list[Ref], set[Ref]]:
    """Both are empty in a small namespace, and if a symptom names no object, since that could come from anywhere."""
    subjects, workloads = [symptom.subject for symptom in symptoms if symptom.subject], evidence.view.workloads
    if len(workloads) <= MOST_SOUND_WORKLOADS or not subjects or len(subjects) < len(symptoms):
        return [], set()
    troubled = list(dict.fromkeys([*subjects, *_in_trouble(evidence)]))
    return troubled, set(map(Ref.of, workloads)) - set(troubled)


def _in_trouble(evidence: Evidence) -> Iterator[Ref]:
    view = evidence.view
    yield from (Ref.of(w) for w in view.workloads if health_of(view, w).is_degraded or pod_warnings_of(view, w))
    yield from (Ref.of(s) for s in view.all("Service") if has_no_endpoints(view, s) or mismatched_ports(view, s))
    yield from (log_pattern.workload for log_pattern in evidence.logs.log_patterns)
    yield from (rate.workload for rate in evidence.error_rates if rate.has_risen)


def _nearest_first(starts: list[Ref], step: Callable[[Ref], Iterable[Ref]]) -> list[Ref]:
    reached, seen = list(starts), set(starts)
    for ref in reached:
        new = sorted((each for each in step(ref) if each not in seen), key=str)
        seen.update(new)
        reached += new
    return reached
