"""A Service that sends traffic to a port its pods don't serve."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.service_port_set import ServicePortSet
from pawl.agents.case import Case, cause
from pawl.agents.mending import about, lately_changed
from pawl.agents.mitigation import together
from pawl.domain.fields import Path, read
from pawl.domain.objects import Json, Ref, dig, epoch_seconds
from pawl.domain.plans import Cause
from pawl.domain.signals import Kind
from pawl.sensing.capacity import is_proxied, serving_behind
from pawl.sensing.history import author_of, edited_at, is_a_repair
from pawl.sensing.logs import RECENT
from pawl.sensing.ports import declared_ports, is_served, probed_ports, templates_behind, unserved_ports

MAX_CANDIDATES = 3
_AUXILIARY_PORT = re.compile(r"metric|admin|health|debug|prof|prom|mgmt|manage|stat(?!ic)")
_NO_LISTENER = re.compile(
    r"refused|reset|unreachable|(not|n't|unable to|failed to) connect|connect(ion|\(\))? (fail|error|timed)",
    re.IGNORECASE,
)


def analyse_target_port(case: Case) -> Iterator[Cause]:
    """Finds a Service that sends traffic to a port that its pods do not serve."""
    proxied = [s for s in case.view.all("Service") if is_proxied(s) and templates_behind(case.view, s)]
    ports = [(s, port) for s in proxied if case.could_explain(Ref.of(s)) for port in s["spec"].get("ports", [])]
    causes = sorted(
        filter(None, (_target_port_cause(case, *each) for each in ports)), key=lambda found: -found.confidence
    )
    moved = [found for found in causes if found.repairs and _pods_moved(case, case.view.objects[found.ref])]
    # Where one release moved several, the first on the chain of calls hides the rest.
    joint = together([found.repairs[0] for found in moved]) if len(moved) > 1 else None
    for found in causes:
        leads = joint and found is moved[0]
        yield found.model_copy(update={"repairs": [joint, *found.repairs]}) if leads else found


def _pods_moved(case: Case, service: Json) -> bool:
    return any(lately_changed(case, workload, about("ports")) for workload in case.view.workloads_behind(service))


def _target_port_cause(case: Case, service: Json, port: Json) -> Cause | None:
    ref, target, pods = Ref.of(service), port["targetPort"], templates_behind(case.view, service)
    path = ("spec", "ports", f"[port={port['port']}]", "targetPort")
    if is_a_repair(service, path):
        return None
    declared = declared_ports(pods)
    earlier = [(value, source) for value, source in _earlier_targets(case, service, port, path) if value != target]
    earlier = [(value, source) for value, source in earlier if not _same_port(value, target, declared)]
    complaints = case.evidence.dependencies.complaints_about(ref) if serving_behind(case.view, service) else []
    complaints = [complaint for complaint in complaints if not _names_another_port(complaint.text, service, port)]
    refused = [complaint for complaint in complaints if _NO_LISTENER.search(complaint.text)]
    unserved = port in unserved_ports(case.view, service)
    certain = unserved and (bool(declared) or isinstance(target, str))
    advertised = any(
        _same_port(own, target, declared) for own in (*probed_ports(pods), *(p["containerPort"] for p in declared))
    )
    # A Service that has a way to the main port as well means to offer this one.
    auxiliary = all(
        _is_auxiliary(p["targetPort"], declared) for p in service["spec"]["ports"]
    ) and not _AUXILIARY_PORT.search(port.get("name", ""))
    # A name that no pod declares leads nowhere. A number may lead to a port that the pods listen on and don't declare.
    is_dead_end, go_astray = unserved and isinstance(target, str), bool(refused or (auxiliary and complaints))
    if not (is_dead_end or _calls_fail_here(case, service, path, go_astray)):
        return None
    if certain:
        confidence = 0.55 + 0.3 * bool(complaints) + (0.1 if complaints else 0.3) * bool(earlier)
    elif earlier:
        confidence = 0.45 + 0.3 * bool(complaints) + 0.1 * (unserved or auxiliary)
        # A move away from a port that no pod declares looks more like someone's repair.
        confidence -= 0.15 * (advertised and not any(is_served(value, pods) for value, _ in earlier))
    elif (refused and (unserved or (declared and not advertised))) or (auxiliary and complaints):
        confidence = 0.65
    else:
        return None
    candidates = [*sorted(earlier, key=lambda item: not is_served(item[0], pods)), *_own_ports(service, port, pods)]
    candidates.sort(key=lambda item: bool(declared) and not is_served(item[0], pods))
    listed = ", ".join(f"{p['containerPort']}" + (f" ({p['name']})" if "name" in p else "") for p in declared)
    doubt = "which its pods don't serve" if certain else "which does not seem to be where its pods serve"
    which = port.get("name") or port["port"]
    return cause(
        ref,
        f"{ref} sends port {port['port']} to target port {target}, {doubt}",
        confidence,
        [
            f"its pods declare: {listed or 'no ports'}",
            *(f"the target was {value} in {source}" for value, source in earlier),
            (author := author_of(service, path)) and f"the target {author}",
            *(refused or complaints)[:2],
        ],
        [
            (f"point {ref} at port {value}, from {source}", ServicePortSet(port=which, target_port=value).on(ref))
            for value, source in _distinct(candidates, declared)[:MAX_CANDIDATES]
        ],
        next_step=f"find the port that the pods listen on, and make it the targetPort of {ref}",
    )


def _calls_fail_here(case: Case, service: Json, path: Path, go_astray: bool) -> bool:
    """Whether calls fail, and either never reach the application or began to fail when one end's port changed."""
    ref, edited, snapshot = Ref.of(service), edited_at(service, path), case.evidence.snapshot
    good = snapshot.find(ref) if snapshot else None
    if _pods_moved(case, service):
        has_moved = True
    elif good and read(good, path) == read(service, path):
        return False
    elif case.came_after_onset(edited):
        # It may be someone's fix, unless calls still go astray when the logs have forgotten those from before it.
        return go_astray and case.view.taken_at - edited > RECENT
    else:
        has_moved = bool(good) or (
            edited > epoch_seconds(service["metadata"]["creationTimestamp"]) and case.is_timely(edited)
        )
    requests = [s for s in case.symptoms if s.kind is not Kind.CAPACITY]
    fail = bool(requests or case.evidence.dependencies.complaints_about(ref))
    return go_astray or any(s.subject == ref for s in case.symptoms) or (has_moved and fail)


def _names_another_port(text: str, service: Json, port: Json) -> bool:
    named = {str(other["port"]) for other in service["spec"]["ports"]} & set(re.findall(r"[a-z0-9]:(\d+)\b", text))
    return bool(named) and str(port["port"]) not in named


def _earlier_targets(case: Case, service: Json, port: Json, path: Path) -> Iterator[tuple[int | str, str]]:
    for former in case.records_of(service, path):
        for old in dig(former.obj, "spec", "ports", default=[]):
            if old.get("port") == port["port"] and old.get("protocol", "TCP") == port["protocol"]:
                yield old.get("targetPort") or old["port"], former.source


def _own_ports(service: Json, port: Json, pods: list[Json]) -> list[tuple[int | str, str]]:
    taken = [other["targetPort"] for other in service["spec"]["ports"]]
    probed, declared = probed_ports(pods), declared_ports(pods)

    def unlikeliness(own: Json) -> tuple[bool, ...]:
        names = (own["containerPort"], own.get("name"))
        return (
            any(name in taken for name in names),
            not (own.get("name") and own["name"] == port.get("name")),
            own["containerPort"] != port["port"],
            bool(_AUXILIARY_PORT.search(own.get("name", ""))),
            not any(name in probed for name in names),
        )

    fitting = sorted((own for own in declared if own.get("protocol", "TCP") == port["protocol"]), key=unlikeliness)
    # An exporter's port answers every request, and serves none of them.
    wants_one = _AUXILIARY_PORT.search(port.get("name", ""))
    fitting = [own for own in fitting if wants_one or not _AUXILIARY_PORT.search(own.get("name", ""))]
    found = [(own["containerPort"], "the pods' declared ports") for own in fitting]
    found += [(number, "the pods' probes") for number in probed if isinstance(number, int)]
    return [(value, source) for value, source in found if not _same_port(value, port["targetPort"], declared)]


def _number(target: int | str, declared: list[Json]) -> int | str:
    return next((own["containerPort"] for own in declared if own.get("name") == target), target)


def _same_port(one: int | str, other: int | str, declared: list[Json]) -> bool:
    return _number(one, declared) == _number(other, declared)


def _is_auxiliary(target: int | str, declared: list[Json]) -> bool:
    named = [own.get("name", "") for own in declared if _same_port(own["containerPort"], target, declared)]
    return len(declared) > 1 and any(_AUXILIARY_PORT.search(name) for name in named)


def _distinct(candidates: list[tuple[int | str, str]], declared: list[Json]) -> list[tuple[int | str, str]]:
    first: dict[int | str, tuple[int | str, str]] = {}
    for candidate in candidates:
        first.setdefault(_number(candidate[0], declared), candidate)
    return list(first.values())
