"""Follows a namespace's failures into the other namespaces that it depends on."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import Ref, dig
from pawl.domain.reports import Gap
from pawl.evidence.cluster_state import HEALTH_KINDS, ClusterState, read_cluster_state
from pawl.evidence.container_settings import services_named_by
from pawl.evidence.evidence import Evidence, OutwardReference
from pawl.evidence.health import ROUTING_KINDS, health_of, subjects_of
from pawl.evidence.logs import LogPattern
from pawl.evidence.references import graph_objects, references_of
from pawl.tools.kube.client import KubeReader

MAX_NEIGHBOURS = 4
MAX_LOOKUPS = 30
"""How many objects in other namespaces are looked up. `db.prod` may be a Service, or a host outside the cluster."""
_TOO_MANY = "too many namespaces are involved to read them all"
_LOGGED_HOST = re.compile(r"(?://|host=['\"]?|lookup )([a-z0-9-]+(?:\.[a-z0-9-]+)+)|\b([a-z0-9-]+(?:\.[a-z0-9-]+)+):\d")


def with_neighbours(kube: KubeReader, evidence: Evidence, gather: Callable[[str], Evidence]) -> Evidence:
    """Adds the evidence of each namespace on a failing path, nearest first. `gather` reads one."""
    home = evidence.view.namespace
    found, queue = {home: evidence}, [(home, _in_trouble(evidence))]
    looked_up: set[Ref] = set()
    unread: dict[str, list[str]] = {}
    for namespace, starts in queue:
        for reference in _leading_out(found[namespace], starts):
            target, there = reference.target, reference.target.namespace
            if there == home:
                continue
            if there not in found:
                if target in looked_up:
                    continue
                looked_up.add(target)
                has_room = len(found) <= MAX_NEIGHBOURS and len(looked_up) <= MAX_LOOKUPS
                answer = _followed(kube, target, gather) if has_room else _TOO_MANY
                if isinstance(answer, str) and reference.is_certain:
                    unread.setdefault(answer, []).append(f"{target} in the namespace {there}")
                if not isinstance(answer, Evidence):
                    found[namespace] = _noting_absence(found[namespace], reference, answer)
                    continue
                found[there] = answer
            called = found[there].called_from_outside
            if target in found[there].view.objects or found[there].view.lacks(target):
                here = found[namespace]
                judged = replace(reference, failures=_failures_of(here, reference, found[there].view))
                found[namespace] = replace(here, outward=list(dict.fromkeys([*here.outward, judged])))
                if target not in called:
                    found[there] = replace(found[there], called_from_outside={**called, target: reference.source})
                    queue.append((there, {target}))
    gaps = [Gap(what=what, why=why) for why, what in unread.items()]
    evidence = found.pop(home)
    return replace(evidence, neighbours=found, gaps=[*evidence.gaps, *gaps]) if found or gaps else evidence


def notes_on_neighbours(kube: KubeReader, evidence: Evidence) -> list[str]:
    """A note on each failing object behind a Service that is called in another namespace.

    Its old pods may still serve, so it is no symptom here. Nobody is to take this namespace's health for its.
    """
    view, notes = evidence.view, []
    calls = {e.target: e.source for owner in view.pod_owners for e in references_of(owner, view) if not e.reverse}
    targets = [each for each in calls if each.group_kind == "Service" and each.namespace != view.namespace]
    found = [each for each in targets[:MAX_LOOKUPS] if _look_up(kube, each) is True]
    for namespace in list(dict.fromkeys(each.namespace for each in found))[:MAX_NEIGHBOURS]:
        try:
            there = read_cluster_state(kube, namespace, HEALTH_KINDS)
        except ClusterError as error:
            notes.append(f"the namespace {namespace} is called from here, and {_why_unread(error)}")
            continue
        notes += [
            f"{calls[target]} depends on the namespace {namespace}, where {Ref.of(obj)} {health.reason}: "
            f"see `pawl diagnose -n {namespace}`"
            for target in found
            if (service := there.objects.get(target))
            for obj in there.workloads_behind(service) or [service]
            if (health := health_of(there, obj)).is_degraded
        ]
    return notes


def _noting_absence(evidence: Evidence, reference: OutwardReference, answer: bool | str) -> Evidence:
    """Records a target that is known not to exist, which makes the reference a broken one."""
    if answer is not False or not reference.is_certain:
        return evidence
    return replace(evidence, view=replace(evidence.view, absent=evidence.view.absent | {reference.target}))


def _followed(kube: KubeReader, target: Ref, gather: Callable[[str], Evidence]) -> Evidence | bool | str:
    """The evidence of the target's namespace, False if there is no such namespace, or else why it was not read.

    Where only the object is missing, its namespace shows if the name is mistyped or the object lost.
    """
    exists = _look_up(kube, target) or _look_up(kube, Ref(kind="Namespace", name=target.namespace)) is True
    try:
        return gather(target.namespace) if exists is True else exists
    except ClusterError as error:
        return _why_unread(error)


def _look_up(kube: KubeReader, target: Ref) -> bool | str:
    """Whether the object exists, or else why that is not known."""
    try:
        return kube.get(target) is not None
    except UsageError:
        return False  # No object can have such a name.
    except ClusterError as error:
        return _why_unread(error)


def _why_unread(error: ClusterError) -> str:
    return "not allowed to read" if error.status == 403 else f"could not be read ({error})"


def _in_trouble(evidence: Evidence) -> set[Ref]:
    """The objects that show a symptom, and any route if requests fail. One that names no object could come from any."""
    view, subjects = evidence.view, [reading.subject for reading in evidence.metric_symptoms]
    if None in subjects:
        return set(map(Ref.of, graph_objects(view)))
    degraded = (obj for obj in (*view.workloads, *subjects_of(view)) if health_of(view, obj).is_degraded)
    routes = view.all(*ROUTING_KINDS) if any(each.counts_requests for each in evidence.metric_symptoms) else []
    return {*filter(None, subjects), *map(Ref.of, (*degraded, *routes))}


def _leading_out(evidence: Evidence, starts: Collection[Ref]) -> Iterator[OutwardReference]:
    """The references into other namespaces from these objects, and from all that they depend on."""
    view = evidence.view
    path = sorted(
        evidence.dependencies.needed_by(starts) & view.objects.keys(), key=lambda r: (r not in starts, str(r))
    )
    for source in (ref for ref in path if ref.kind != "ConfigMap" and ref.namespace):
        for each in references_of(view.objects[source], view):
            if each.target.namespace not in ("", view.namespace) and not each.reverse and each.target.kind != "Secret":
                how = f"{each.field} of {each.holder} names {each.wanted}"
                yield OutwardReference(source, each.target, how, is_certain=not each.optional or ".svc" in each.wanted)
    on_the_path = set(path)
    for pattern in (each for each in evidence.logs.log_patterns if each.workload in on_the_path):
        for word in _hosts_in(pattern):
            for host in services_named_by(word, view.namespace):
                if host.service.namespace != view.namespace:
                    yield OutwardReference(pattern.workload, host.service, "", host.certain)


def _failures_of(evidence: Evidence, reference: OutwardReference, there: ClusterState) -> tuple[str, ...]:
    """The logged failures that are about the reference: they name its target, or are failed calls that name nothing."""
    view, graph, target = evidence.view, evidence.dependencies, reference.target
    addresses = dig(there.objects.get(target), "spec", "clusterIPs", default=[]) if target.kind == "Service" else []
    logged = graph.errors_logged_by(reference.source)

    def names_it(pattern: LogPattern) -> bool:
        hosts = (host.service for word in _hosts_in(pattern) for host in services_named_by(word, view.namespace))
        words = set(re.findall(r"[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?", pattern.text))
        is_named = any(f"{word}.".startswith(f"{target.name}.{target.namespace}.") for word in words)
        return is_named or target in hosts or not words.isdisjoint(addresses)

    # An ExternalName Service stands for its target.
    named = [*filter(names_it, logged), *(graph.errors_logged_about(reference.source) if not logged else [])]
    local = {
        p for ref in graph.direct(reference.source) if ref.kind == "Service" for p in graph.errors_logged_about(ref)
    }
    nameless = [p for p in logged if p.is_failing_call and p not in local and not _hosts_in(p)]
    return tuple(map(str, (named or (nameless if reference.is_certain else []))[:2]))


def _hosts_in(pattern: LogPattern) -> list[str]:
    return list(dict.fromkeys(first or second for first, second in _LOGGED_HOST.findall(pattern.text)))
