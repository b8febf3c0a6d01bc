"""A Service that selects no pods, or the wrong ones."""

from collections.abc import Iterator

from pawl.actions.k8s.service_selector_set import ServiceSelectorSet
from pawl.agents.case import Case, Repair, cause
from pawl.agents.likeness import likeness
from pawl.agents.mending import about, differences, template_cause
from pawl.domain.objects import Json, Ref, dig, epoch_seconds, labels_of, name_of
from pawl.domain.plans import Cause
from pawl.sensing.capacity import routes_to_pods
from pawl.sensing.history import author_of, formers_of, is_a_repair
from pawl.sensing.ports import is_served
from pawl.sensing.workloads import wanted_replicas

SELECTOR_PATH = ("spec", "selector")
ROLLOUT_REVISION = "rollouts-pod-template-hash"


def analyse_selector(case: Case) -> Iterator[Cause]:
    """Finds a Service that selects no pods, or the wrong ones."""
    for service in filter(routes_to_pods, case.view.all("Service")):
        if case.could_explain(Ref.of(service)) and not is_a_repair(service, SELECTOR_PATH):
            yield from _selector_cause(case, service)


def _selector_cause(case: Case, service: Json) -> Iterator[Cause]:
    view, ref, selector = case.view, Ref.of(service), service["spec"]["selector"]
    behind = view.workloads_behind(service)
    complaints = case.evidence.dependencies.complaints_about(ref)
    if managed := _labels_of_controllers(case, selector):
        if complaints and not view.pods_behind(service):
            summary = f"the selector of {ref} matches no pod, and a controller manages its {', '.join(managed)}"
            next_step = f"find why that controller has labelled no pod for {ref}"
            yield cause(ref, summary, 0.8, complaints[:2], next_step=next_step)
        return
    # While it leads to pods, only a record says that they are the wrong ones.
    formers = case.records_of(service, SELECTOR_PATH) if behind else formers_of(service, case.evidence.snapshot)
    earlier = [
        (old, former.source)
        for former in formers
        if (old := dig(former.obj, *SELECTOR_PATH)) and _selected(case, old) != behind
        if any(map(wanted_replicas, _selected(case, old))) or (_selected(case, old) and not view.pods_behind(service))
    ]
    running = [workload for workload in behind if wanted_replicas(workload)]
    if not behind and not view.pods_behind(service) and (complaints or earlier or _is_called(case, ref)):
        what, confidence = "matches no pod", 0.5 + 0.35 * bool(complaints) + 0.1 * bool(earlier)
        meant = _likely_backends(case, service)
        for workload in (w for w in meant if not earlier and differences(case, w, about("labels"))):
            summary = f"the labels of the pods of {Ref.of(workload)} no longer match the selector of {ref}"
            yield template_cause(case, workload, summary, confidence + 0.02, complaints[:2], about("labels"))
    elif earlier and (complaints or case.evidence.metric_symptoms):
        what, confidence, meant = f"now matches the pods of {_listed(behind)}", 0.6 + 0.3 * bool(complaints), []
    elif complaints and (strays := _wrongly_selected(case, service, running)):
        what, confidence = f"also matches the pods of {_listed(strays)}, which do not serve it", 0.75
        meant = [workload for workload in running if workload not in strays] or _likely_backends(case, service)
    else:
        return
    options = [
        *earlier,
        *((labels, f"the pods of {Ref.of(w)}") for w in meant for labels in _singling_out(case, w, selector)),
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
        [*(f"it was {_spelt(old)} in {source}" for old, source in earlier), author and f"it {author}", *complaints[:2]],
        repairs[:3],
        next_step=f"find which pods {ref} is meant for, or whether their workload was deleted",
        explains=[*case.evidence.dependencies.callers_of(ref), *map(Ref.of, behind)],
    )


def _labels_of_controllers(case: Case, selector: dict[str, str]) -> list[str]:
    """The selector's labels that a controller sets and no template has, such as a Rollout's revision or a leader's
    role.

    They steer traffic, so a selector without them would reach canaries or replicas too.
    """
    view = case.view
    declared = {key for workload in view.workloads for key in labels_of(workload["spec"]["template"])}
    rest = {key: value for key, value in selector.items() if key in declared}
    pods = view.pods_behind({"spec": {"selector": rest}}) if rest else view.all("Pod")
    given = {key for pod in pods for key in labels_of(pod)} | {ROLLOUT_REVISION}
    # No controller keeps a Service in step with a Deployment's own hash.
    return sorted((selector.keys() & given) - declared - {"pod-template-hash"})


def _is_called(case: Case, service: Ref) -> bool:
    return bool(case.evidence.metric_symptoms and case.evidence.dependencies.callers_of(service))


def _likely_backends(case: Case, service: Json) -> list[Json]:
    """Running workloads that serve the Service's ports and are behind no other Service, best match first."""
    view, selector = case.view, service["spec"]["selector"]
    upstream = case.evidence.dependencies.affected_by([Ref.of(service)])

    def fit(workload: Json) -> float:
        labels = labels_of(workload["spec"]["template"])
        values = [likeness(value, labels.get(key, "")) for key, value in selector.items()]
        return likeness(name_of(service), name_of(workload)) + sum(values) / len(values)

    able = [w for w in view.workloads if wanted_replicas(w) and _serves(w, service) and Ref.of(w) not in upstream]
    unclaimed = [w for w in able if not view.services_of(w) or fit(w) > 1.2]
    return sorted(unclaimed, key=fit, reverse=True)[:2]


def _wrongly_selected(case: Case, service: Json, running: list[Json]) -> list[Json]:
    """The selected workloads that cannot serve the Service, or that appeared when the symptoms began."""
    unable = [workload for workload in running if not _serves(workload, service)]
    if len(running) < 2:
        return (
            unable
            if unable and _likely_backends(case, service) and case.view.services_of(unable[0]) != [service]
            else []
        )
    newest = max(running, key=lambda workload: workload["metadata"]["creationTimestamp"])
    newcomers = [newest] if case.is_timely(epoch_seconds(newest["metadata"]["creationTimestamp"])) else []
    return unable if 0 < len(unable) < len(running) else newcomers


def _serves(workload: Json, service: Json) -> bool:
    return all(
        is_served(port["targetPort"], [workload["spec"]["template"]]) for port in service["spec"].get("ports", [])
    )


def _singling_out(case: Case, workload: Json, selector: dict[str, str]) -> list[dict[str, str]]:
    """The selector nearest to the present one that picks this workload alone."""
    labels = labels_of(workload["spec"]["template"])
    corrected = {key: labels[key] for key in selector if key in labels}
    narrowed = [corrected | {key: value} for key, value in labels.items()]
    options = [corrected, dig(workload, "spec", "selector", "matchLabels", default={}), *narrowed]
    return [option for option in options if _selected(case, option) == [workload]][:1]


def _selected(case: Case, selector: dict[str, str]) -> list[Json]:
    return case.view.workloads_behind({"spec": {"selector": selector}})


def _listed(workloads: list[Json]) -> str:
    return ", ".join(str(Ref.of(workload)) for workload in workloads) or "no workload"


def _spelt(selector: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in selector.items())
