"""Analysers of a Service that does not lead to its pods: a wrong selector, or a wrong target port."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.services import ServicePortSet, ServiceSelectorSet
from pawl.agents.analysers.changes import about, differences, lately_changed, template_cause
from pawl.agents.analysers.matching import similarity
from pawl.agents.context import DiagnosisContext, Repair, cause
from pawl.agents.mitigation import join_plans
from pawl.domain.diff import Path, read
from pawl.domain.objects import Json, Ref, dig, epoch_seconds, labels_of, name_of
from pawl.domain.plans import Cause
from pawl.domain.signals import SignalKind
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import author_of, earlier_versions_of, edited_at, is_a_repair
from pawl.evidence.logs import RECENT
from pawl.evidence.memo import once_for_the_view
from pawl.evidence.networking import (
    declared_ports,
    is_proxied,
    is_served,
    probed_ports,
    routes_to_pods,
    serving_behind,
    templates_behind,
    unserved_ports,
)
from pawl.evidence.references import owners_behind
from pawl.evidence.workloads import wanted_replicas

SELECTOR_PATH = ("spec", "selector")
ROLLOUT_REVISION = "rollouts-pod-template-hash"


def analyse_selector(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a Service that selects no pods, or the wrong ones."""
    for service in filter(routes_to_pods, context.candidates("Service")):
        if context.could_explain(Ref.of(service)) and not is_a_repair(service, SELECTOR_PATH):
            yield from _selector_cause(context, service)


def _selector_cause(context: DiagnosisContext, service: Json) -> Iterator[Cause]:
    view, ref, selector = context.view, Ref.of(service), service["spec"]["selector"]
    behind = view.workloads_behind(service)
    log_patterns = context.evidence.dependencies.errors_logged_about(ref)
    if not behind and owners_behind(view, service):
        return  # It selects the pods of some other kind of owner, and whether those are well is another question.
    if managed := _labels_of_controllers(context, selector):
        if log_patterns and not view.pods_behind(service):
            summary = f"the selector of {ref} matches no pod, and a controller manages its {', '.join(managed)}"
            next_step = f"find why that controller has labelled no pod for {ref}"
            yield cause(ref, summary, 0.8, log_patterns[:2], next_step=next_step)
        return
    # While it selects some pods, only an earlier version can show that they are the wrong ones.
    earlier_versions = (
        context.earlier_versions(service, SELECTOR_PATH)
        if behind
        else earlier_versions_of(service, context.evidence.history)
    )
    earlier = [
        (old, earlier_version.source)
        for earlier_version in earlier_versions
        if (old := dig(earlier_version.obj, *SELECTOR_PATH)) and _selected(context, old) != behind
        if any(map(wanted_replicas, _selected(context, old)))
        or (_selected(context, old) and not view.pods_behind(service))
    ]
    running = [workload for workload in behind if wanted_replicas(workload)]
    if not behind and not view.pods_behind(service) and (log_patterns or earlier or _is_called(context, ref)):
        what, confidence = "matches no pod", 0.5 + 0.35 * bool(log_patterns) + 0.1 * bool(earlier)
        meant = _likely_backends(context, service)
        for workload in (w for w in meant if not earlier and differences(context, w, about("labels"))):
            summary = f"the labels of the pods of {Ref.of(workload)} no longer match the selector of {ref}"
            yield template_cause(context, workload, summary, confidence + 0.02, log_patterns[:2], about("labels"))
    elif earlier and (log_patterns or context.evidence.metric_symptoms):
        what, confidence, meant = f"now matches the pods of {_listed(behind)}", 0.6 + 0.3 * bool(log_patterns), []
    elif log_patterns and (strays := _wrongly_selected(context, service, running)):
        what, confidence = f"also matches the pods of {_listed(strays)}, which do not serve it", 0.75
        meant = [workload for workload in running if workload not in strays] or _likely_backends(context, service)
    else:
        return
    options = [
        *earlier,
        *((labels, f"the pods of {Ref.of(w)}") for w in meant for labels in _singling_out(context, w, selector)),
    ]
    repairs: list[Repair] = [
        (f"set the selector of {ref} to {_spelt(labels)}, from {source}", ServiceSelectorSet(selector=labels).on(ref))
        for labels, source in options
    ]
    author = author_of(service, SELECTOR_PATH)
    yield cause(
        ref,
        f"the selector of {ref}, {_spelt(selector)}, {what}",
        confidence,
        [
            *(f"it was {_spelt(old)} in {source}" for old, source in earlier),
            author and f"it {author}",
            *log_patterns[:2],
        ],
        repairs[:3],
        next_step=f"find which pods {ref} is meant for, or whether their workload was deleted",
        explains=[*context.evidence.dependencies.callers_of(ref), *map(Ref.of, behind)],
    )


@once_for_the_view
def _labels_in_templates(view: ClusterState) -> set[str]:
    return {key for workload in view.workloads for key in labels_of(workload["spec"]["template"])}


def _labels_of_controllers(context: DiagnosisContext, selector: dict[str, str]) -> list[str]:
    """The selector's labels that a controller sets and no template has, such as a Rollout's revision or a leader's
    role.

    They steer traffic, so a selector without them would reach canaries or replicas too.
    """
    view, declared = context.view, _labels_in_templates(context.view)
    rest = {key: value for key, value in selector.items() if key in declared}
    pods = view.pods_behind({"spec": {"selector": rest}}) if rest else view.all("Pod")
    given = {key for pod in pods for key in labels_of(pod)} | {ROLLOUT_REVISION}
    # No controller keeps a Service in step with a Deployment's own hash.
    return sorted((selector.keys() & given) - declared - {"pod-template-hash"})


def _is_called(context: DiagnosisContext, service: Ref) -> bool:
    return bool(context.evidence.metric_symptoms and context.evidence.dependencies.callers_of(service))


def _likely_backends(context: DiagnosisContext, service: Json) -> list[Json]:
    """Running workloads that serve the Service's ports and are behind no other Service, best match first."""
    view, selector = context.view, service["spec"]["selector"]
    upstream = context.evidence.dependencies.affected_by([Ref.of(service)])

    def fit(workload: Json) -> float:
        labels = labels_of(workload["spec"]["template"])
        values = [similarity(value, labels.get(key, "")) for key, value in selector.items()]
        return similarity(name_of(service), name_of(workload)) + sum(values) / len(values)

    able = [w for w in view.workloads if wanted_replicas(w) and _serves(w, service) and Ref.of(w) not in upstream]
    unclaimed = [w for w in able if not view.services_of(w) or fit(w) > 1.2]
    return sorted(unclaimed, key=fit, reverse=True)[:2]


def _wrongly_selected(context: DiagnosisContext, service: Json, running: list[Json]) -> list[Json]:
    """The selected workloads that cannot serve the Service, or that appeared when the symptoms began."""
    unable = [workload for workload in running if not _serves(workload, service)]
    if len(running) < 2:
        return (
            unable
            if unable and _likely_backends(context, service) and context.view.services_of(unable[0]) != [service]
            else []
        )
    newest = max(running, key=lambda workload: workload["metadata"]["creationTimestamp"])
    newcomers = [newest] if context.is_timely(epoch_seconds(newest["metadata"]["creationTimestamp"])) else []
    return unable if 0 < len(unable) < len(running) else newcomers


def _serves(workload: Json, service: Json) -> bool:
    return all(
        is_served(port["targetPort"], [workload["spec"]["template"]]) for port in service["spec"].get("ports", [])
    )


def _singling_out(context: DiagnosisContext, workload: Json, selector: dict[str, str]) -> list[dict[str, str]]:
    """The selector nearest to the present one that picks this workload alone."""
    labels = labels_of(workload["spec"]["template"])
    corrected = {key: labels[key] for key in selector if key in labels}
    narrowed = [corrected | {key: value} for key, value in labels.items()]
    options = [corrected, dig(workload, "spec", "selector", "matchLabels", default={}), *narrowed]
    return [option for option in options if _selected(context, option) == [workload]][:1]


def _selected(context: DiagnosisContext, selector: dict[str, str]) -> list[Json]:
    return context.view.workloads_behind({"spec": {"selector": selector}})


def _listed(workloads: list[Json]) -> str:
    return ", ".join(str(Ref.of(workload)) for workload in workloads) or "no workload"


def _spelt(selector: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in selector.items())


MAX_CANDIDATES = 3
_AUXILIARY_PORT = re.compile(r"metric|admin|health|debug|prof|prom|mgmt|manage|stat(?!ic)")
_NO_LISTENER = re.compile(
    r"refused|reset|unreachable|(not|n't|unable to|failed to) connect|connect(ion|\(\))? (fail|error|timed)",
    re.IGNORECASE,
)


def analyse_target_port(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a Service that sends traffic to a port that its pods do not serve."""
    proxied = [s for s in context.candidates("Service") if is_proxied(s) and templates_behind(context.view, s)]
    ports = [(s, port) for s in proxied if context.could_explain(Ref.of(s)) for port in s["spec"].get("ports", [])]
    causes = sorted(
        filter(None, (_target_port_cause(context, *each) for each in ports)), key=lambda found: -found.confidence
    )
    moved = [found for found in causes if found.repairs and _pods_moved(context, context.view.objects[found.ref])]
    # Where one release moved several, the first on the chain of calls hides the rest.
    joint = join_plans([found.repairs[0] for found in moved]) if len(moved) > 1 else None
    for found in causes:
        leads = joint and found is moved[0]
        yield found.model_copy(update={"repairs": [joint, *found.repairs]}) if leads else found


def _pods_moved(context: DiagnosisContext, service: Json) -> bool:
    return any(lately_changed(context, workload, about("ports")) for workload in context.view.workloads_behind(service))


def _target_port_cause(context: DiagnosisContext, service: Json, port: Json) -> Cause | None:
    ref, target, pods = Ref.of(service), port["targetPort"], templates_behind(context.view, service)
    path = ("spec", "ports", f"[port={port['port']}]", "targetPort")
    if is_a_repair(service, path):
        return None
    declared = declared_ports(pods)
    earlier = [(value, source) for value, source in _earlier_targets(context, service, port, path) if value != target]
    earlier = [(value, source) for value, source in earlier if not _same_port(value, target, declared)]
    log_patterns = (
        context.evidence.dependencies.errors_logged_about(ref) if serving_behind(context.view, service) else []
    )
    log_patterns = [
        log_pattern for log_pattern in log_patterns if not _names_another_port(log_pattern.text, service, port)
    ]
    refused = [log_pattern for log_pattern in log_patterns if _NO_LISTENER.search(log_pattern.text)]
    unserved = port in unserved_ports(context.view, service)
    certain = unserved and (bool(declared) or isinstance(target, str))
    advertised = any(
        _same_port(own, target, declared) for own in (*probed_ports(pods), *(p["containerPort"] for p in declared))
    )
    # If the Service also exposes the main port, this other port is deliberate.
    auxiliary = all(
        _is_auxiliary(p["targetPort"], declared) for p in service["spec"]["ports"]
    ) and not _AUXILIARY_PORT.search(port.get("name", ""))
    # A name that no pod declares leads nowhere. A number may lead to a port that the pods listen on and don't declare.
    is_dead_end, go_astray = unserved and isinstance(target, str), bool(refused or (auxiliary and log_patterns))
    if not (certain or earlier or go_astray) or not (
        is_dead_end or _calls_fail_here(context, service, path, go_astray)
    ):
        return None
    if certain:
        confidence = 0.55 + 0.3 * bool(log_patterns) + (0.1 if log_patterns else 0.3) * bool(earlier)
    elif earlier:
        confidence = 0.45 + 0.3 * bool(log_patterns) + 0.1 * (unserved or auxiliary)
        # A move away from a port that no pod declares looks more like someone's repair.
        confidence -= 0.15 * (advertised and not any(is_served(value, pods) for value, _ in earlier))
    elif (refused and (unserved or (declared and not advertised))) or (auxiliary and log_patterns):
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
            *(refused or log_patterns)[:2],
        ],
        [
            (f"point {ref} at port {value}, from {source}", ServicePortSet(port=which, target_port=value).on(ref))
            for value, source in _distinct(candidates, declared)[:MAX_CANDIDATES]
        ],
        next_step=f"find the port that the pods listen on, and make it the targetPort of {ref}",
    )


def _calls_fail_here(context: DiagnosisContext, service: Json, path: Path, go_astray: bool) -> bool:
    """Whether calls fail, and either never reach the application or began to fail when one end's port changed."""
    ref, edited, history = Ref.of(service), edited_at(service, path), context.evidence.history
    good = history.last_good(ref)
    if _pods_moved(context, service):
        has_moved = True
    elif good and read(good, path) == read(service, path):
        return False
    elif context.came_after_onset(edited):
        # The change may be someone's fix, unless calls still fail once the logs no longer cover the time before it.
        return go_astray and context.view.taken_at - edited > RECENT
    else:
        has_moved = bool(good) or (
            edited > epoch_seconds(service["metadata"]["creationTimestamp"]) and context.is_timely(edited)
        )
    requests = [s for s in context.symptoms if s.kind is not SignalKind.CAPACITY]
    fail = bool(requests or context.evidence.dependencies.errors_logged_about(ref))
    return go_astray or any(s.subject == ref for s in context.symptoms) or (has_moved and fail)


def _names_another_port(text: str, service: Json, port: Json) -> bool:
    named = {str(other["port"]) for other in service["spec"]["ports"]} & set(re.findall(r"[a-z0-9]:(\d+)\b", text))
    return bool(named) and str(port["port"]) not in named


def _earlier_targets(
    context: DiagnosisContext, service: Json, port: Json, path: Path
) -> Iterator[tuple[int | str, str]]:
    for earlier_version in context.earlier_versions(service, path):
        for old in dig(earlier_version.obj, "spec", "ports", default=[]):
            if old.get("port") == port["port"] and old.get("protocol", "TCP") == port["protocol"]:
                yield old.get("targetPort") or old["port"], earlier_version.source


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
