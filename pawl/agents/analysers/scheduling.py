"""Analysers of pods that cannot be scheduled, and of unhealthy nodes."""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from statistics import median_low

from kubernetes.utils import parse_quantity

from pawl.actions.k8s.cluster_objects import Uncordon
from pawl.actions.k8s.pod_template import ResourcesSet, SchedulingSet
from pawl.agents.analysers.changes import Concern, about, lately_changed, template_cause
from pawl.agents.analysers.matching import is_a_typo, peers_of, the_only
from pawl.agents.context import LEAD_TIME, DiagnosisContext, Repair, cause
from pawl.domain.objects import Json, Ref, containers_of, dig, epoch_seconds, labels_of, name_of, pod_spec_of, selects
from pawl.domain.plans import Cause
from pawl.evidence.changes import changes_between
from pawl.evidence.history import author_of
from pawl.evidence.managed_by import is_controller
from pawl.evidence.nodes import LEAVING_TAINTS
from pawl.evidence.pod_warnings import UNSCHEDULABLE, PodWarning
from pawl.evidence.pods import condition_of, is_leaving, is_serving, runs_to_completion
from pawl.evidence.reference_fields import subject_for
from pawl.evidence.running_spec import Allowance, allowance_of, running_spec_of
from pawl.evidence.workloads import pods_on_current_revision, revisions_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SPREADING = about("affinity", "topologySpreadConstraints")


def analyse_scheduling(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds why pods cannot be scheduled."""
    for workload in context.workloads:
        for stuck in context.pod_warnings(workload, UNSCHEDULABLE)[:1]:
            if _awaits_a_new_node(context, stuck):
                summary = f"{Ref.of(workload)} waits for a node that the autoscaler is adding"
                step = "wait for the node, and if none comes, read the autoscaler's events"
                yield cause(Ref.of(workload), summary, 0.85, [stuck], next_step=step, explains=[Ref.of(workload)])
                continue
            # The rest of the message is about making room by evicting other pods.
            why = stuck.message.partition("preemption:")[0]
            own = list(_placement(context, workload, stuck)) if "node affinity/selector" in why else []
            # During a drain, rules that keep replicas apart are doing their job.
            draining = re.search(r"were unschedulable|node\.kubernetes\.io/", why)
            if re.search(r"pod (anti-)?affinity|spread", why) and (
                not draining or lately_changed(context, workload, SPREADING)
            ):
                own += _spreading(context, workload, stuck)
            for resource in re.findall(r"Insufficient (cpu|memory)", why):
                own += _size(context, workload, stuck, resource)
            yield from own
            # Any large cluster has a cordoned or tainted node. It is the cause only if it leaves no other.
            if not own:
                yield from _tainted_or_cordoned(context, workload, stuck)


def _awaits_a_new_node(context: DiagnosisContext, stuck: PodWarning) -> bool:
    """Whether the pod's latest event from Cluster Autoscaler or Karpenter says that a node is being added."""
    pod = context.view.find("Pod", stuck.subject.removeprefix("pod/"))
    reasons = [event.get("reason") for event in (context.view.events_of(pod) if pod else [])]
    said = [reason for reason in reasons if reason in ("TriggeredScaleUp", "Nominated", "NotTriggerScaleUp")]
    return bool(said) and said[-1] != "NotTriggerScaleUp"


def _placement(context: DiagnosisContext, workload: Json, stuck: PodWarning) -> Iterator[Cause]:
    ref, spec, nodes = Ref.of(workload), pod_spec_of(workload), context.view.all("Node")
    selector, affinity = spec.get("nodeSelector", {}), spec.get("affinity", {})
    labels = {f"{key}={value}" for node in nodes for key, value in labels_of(node).items()}
    unmet = {key: value for key, value in selector.items() if f"{key}={value}" not in labels}
    everywhere = re.search(r"0/(\d+) nodes are available: \1 node\(s\) didn't match Pod's node", stuck.message)
    action: SchedulingSet | None = None
    if unmet and (nodes or everywhere):
        what, concern = f"node selector {_spelt(unmet)}", about(*unmet)
        corrected = dict(_corrected_label(key, value, labels) for key, value in selector.items())
        if any(corrected.items() <= labels_of(node).items() for node in nodes):
            action = SchedulingSet(node_selector=corrected)
    elif everywhere and dig(affinity, "nodeAffinity", REQUIRED):
        what, concern = "required node affinity", _about_affinity("nodeAffinity")
        if (corrected := _corrected_affinity(affinity, labels)) != affinity:
            action = SchedulingSet(affinity=corrected)
    elif everywhere and selector:
        what, concern = f"node selector {_spelt(selector)}", about("nodeSelector")
    else:
        return
    # Pods that once ran under this constraint show that it is spelt right, and that its nodes have gone.
    is_new = lately_changed(context, workload, concern) or _was_never_placed(context, workload)
    yield _unmet(
        context,
        workload,
        f"{ref} cannot be scheduled: its {what} matches no node",
        stuck,
        concern,
        [(f"correct the {what} of {ref} to the label that nodes have", action.on(ref))] if action and is_new else [],
    )


def _was_never_placed(context: DiagnosisContext, workload: Json) -> bool:
    """Whether the first pods of its present template are still pending, so that no node has ever fitted it."""
    history, pods = context.evidence.history, pods_on_current_revision(context.view, workload)
    good = history.last_good(Ref.of(workload))
    if good and not changes_between(good["spec"]["template"], workload["spec"]["template"]):
        return False
    made = [revision.created_at for revision in revisions_of(context.view, workload)[:1]]
    first = min((epoch_seconds(pod["metadata"]["creationTimestamp"]) for pod in pods), default=math.inf)
    return any(first - at < LEAD_TIME for at in made) and not any(pod["spec"].get("nodeName") for pod in pods)


def _corrected_label(key: str, value: str, labels: set[str]) -> tuple[str, str]:
    """The label itself, unless no node has it and just one is a typing mistake away."""
    typed = f"{key}={value}"
    meant = None if typed in labels else the_only(label for label in labels if is_a_typo(typed, label))
    key, _, value = (meant or typed).partition("=")
    return key, value


def _corrected_affinity(affinity: Json, labels: set[str]) -> Json:
    corrected = deepcopy(affinity)
    for term in corrected["nodeAffinity"][REQUIRED].get("nodeSelectorTerms", []):
        for rule in (rule for rule in term.get("matchExpressions", []) if rule["operator"] == "In"):
            meant = [_corrected_label(rule["key"], value, labels) for value in rule["values"]]
            if key := the_only(key for key, _ in meant):
                rule |= {"key": key, "values": [value for _, value in meant]}
    return corrected


def _spreading(context: DiagnosisContext, workload: Json, stuck: PodWarning) -> Iterator[Cause]:
    spec = pod_spec_of(workload)
    hard = [kind for kind in ("podAntiAffinity", "podAffinity") if dig(spec, "affinity", kind, REQUIRED)]
    if hard and re.search(r"pod (anti-)?affinity", stuck.message):
        what, field = "pod anti-affinity" if hard[0] == "podAntiAffinity" else "pod affinity", hard[0]
    elif spec.get("topologySpreadConstraints"):
        what, field = "topology spread", "topologySpreadConstraints"
    else:
        return
    summary = f"{Ref.of(workload)} cannot be scheduled: no node satisfies its required {what}"
    yield _unmet(context, workload, summary, stuck, _about_affinity(field), [])


def _about_affinity(field: str) -> Concern:
    """Selects changes to this field, or to `affinity` as a whole, which is how a workload's first one shows."""
    return lambda change: field in change.path or change.path[-1] == "affinity"


def _unmet(
    context: DiagnosisContext,
    workload: Json,
    summary: str,
    stuck: PodWarning,
    concern: Concern,
    corrections: list[Repair],
) -> Cause:
    """A cause for a constraint that no node meets. It is reverted only if it is new. Otherwise a node is missing."""
    ref = Ref.of(workload)
    next_step = f"add a node that meets the constraint, or ask the owners of {ref} whether it may go"
    if lately_changed(context, workload, concern):
        return template_cause(
            context, workload, summary, 0.93, [stuck], concern, corrections, next_step, is_a_guard=True
        )
    return cause(ref, summary, 0.93, [stuck], corrections, next_step, [ref])


def _spelt(labels: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in labels.items())


def _size(context: DiagnosisContext, workload: Json, stuck: PodWarning, resource: str) -> Iterator[Cause]:
    ref, concern = Ref.of(workload), about("resources")

    def request(container: Json) -> str:
        limit = dig(container, "resources", "limits", resource, default="0")
        return str(dig(container, "resources", "requests", resource, default=limit))

    def in_force(container: Json) -> Allowance:
        return allowance_of(context.view, workload, container["name"], "requests", resource)

    largest = max(containers_of(running_spec_of(context.view, workload)), key=lambda each: in_force(each).amount)
    asked = in_force(largest)
    rooms = [parse_quantity(dig(n, "status", "allocatable", resource, default="0")) for n in context.view.all("Node")]
    impossible = bool(rooms) and asked.amount > max(rooms)
    usual = {parse_quantity(r): r for r in map(request, peers_of(context.view, workload, largest)) if r != "0"}
    derived: list[Repair] = []
    if impossible and usual and asked.is_settable:
        amount = usual[median_low(usual)]
        action = ResourcesSet.model_validate({"container": largest["name"], f"{resource}_request": amount})
        derived.append((f"have {ref} request {amount} of {resource}, as its neighbours do", action.on(ref)))
    verdict = "more than any node has" if impossible else "and no node has that much free"
    origin = f"{asked.origin}, " if asked.origin else ""
    summary = f"{ref} cannot be scheduled: it requests {asked.written} of {resource}, {origin}{verdict}"
    next_step, changed = (
        f"add a node, or decide what may give up {resource} for {ref}",
        lately_changed(context, workload, concern),
    )
    confidence = 0.93 if impossible or changed else 0.8
    if changed or _was_never_placed(context, workload):
        yield template_cause(context, workload, summary, confidence, [stuck], concern, derived, next_step)
    else:  # It has run with this request before, so a node is missing.
        yield cause(ref, summary, confidence, [stuck], next_step=next_step, explains=[ref])


def _tainted_or_cordoned(context: DiagnosisContext, workload: Json, stuck: PodWarning) -> Iterator[Cause]:
    ref, selector = Ref.of(workload), pod_spec_of(workload).get("nodeSelector", {})
    if "taint" in stuck.message and lately_changed(context, workload, about("tolerations")):
        summary = f"{ref} cannot be scheduled: it lost its toleration of a node's taint"
        yield template_cause(context, workload, summary, 0.9, [stuck], about("tolerations"))
        return
    fitting = [node for node in context.view.all("Node") if selector.items() <= labels_of(node).items()]
    closed = [node for node in fitting if _blocking_taints(node) or node["spec"].get("unschedulable")]
    # Control-plane nodes are always tainted, so they are blamed last.
    for node in sorted(
        closed, key=lambda node: ("node-role" in str(_blocking_taints(node)), len(_blocking_taints(node)))
    )[:1]:
        where, taints = Ref.of(node), _blocking_taints(node)
        if taints and re.search("taint|unschedulable", stuck.message):
            author = author_of(node, ("spec", "taints"))
            yield cause(
                where,
                f"{where} has the taint {', '.join(taints)}, and no other node can take {ref}",
                0.9,
                [stuck, author and f"the taint {author}"],
                next_step=f"a taint is an administrator's decision: ask why {where} has it, or add a node",
                explains=[ref],
            )
        elif node["spec"].get("unschedulable") and "unschedulable" in stuck.message:
            author = author_of(node, ("spec", "unschedulable"))
            yield cause(
                where,
                f"{where} is cordoned, and no other node can take {ref}",
                0.85,
                [stuck, author and f"the cordon {author}"],
                [(f"uncordon {where}", Uncordon().on(where))] if _is_only_cordoned(context, node) else [],
                next_step=f"{where} may be being drained: wait for that to end, add a node, or uncordon it yourself",
                explains=[ref],
            )


def _blocking_taints(node: Json) -> list[str]:
    """The node's taints that keep pods off, except the one that mirrors a cordon."""
    return [
        f"{taint['key']}:{taint['effect']}"
        for taint in node["spec"].get("taints", [])
        if taint["effect"] != "PreferNoSchedule" and taint["key"] != "node.kubernetes.io/unschedulable"
    ]


def _is_only_cordoned(context: DiagnosisContext, node: Json) -> bool:
    """Whether the node is cordoned without being drained or removed.

    A drain at once evicts every pod that no disruption budget protects, so one that still serves there rules it out.
    """
    view, author = context.view, author_of(node, ("spec", "unschedulable"))
    taints = {taint["key"] for taint in node["spec"].get("taints", [])}
    is_going = "deletionTimestamp" in node["metadata"] or taints & {*LEAVING_TAINTS}
    if is_going or (author and is_controller(author.manager)) or condition_of(node, "Ready").get("status") != "True":
        return False
    budgets = [dig(budget, "spec", "selector", default={}) for budget in view.all("PodDisruptionBudget")]
    evictable = view.all("Deployment", "StatefulSet")
    there = [pod for w in evictable for pod in view.pods_of(w) if pod["spec"].get("nodeName") == name_of(node)]
    unprotected = [pod for pod in there if not any(selects(budget, labels_of(pod)) for budget in budgets)]
    return (
        "PodDisruptionBudget" not in view.forbidden
        and not any(map(is_leaving, there))
        and any(is_serving(pod, view.taken_at) for pod in unprotected)
    )


STALLS_ITS_PODS, MAY_SLOW_THEM = 0.75, 0.45
"""The confidence in a node that stalls its pods, and in one that may slow them. Neither rules out a recorded change."""


def analyse_nodes(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a node that is down, under pressure or starved, and takes its pods with it."""
    view = context.view

    def is_affected(pod: Json) -> bool:
        """A run is never ready, and one that has ended by itself says nothing about its node."""
        if view.workload_of(pod):
            return True
        return dig(pod, "status", "reason") == "Evicted" or not (runs_to_completion(pod) or is_leaving(pod))

    for name, problems in context.node_problems.items():
        there = [pod for pod in view.all("Pod") if pod["spec"].get("nodeName") == name]
        pods = [(Ref.of(subject_for(view, pod)), pod) for pod in there if is_affected(pod)]
        hurt = list(dict.fromkeys(ref for ref, pod in pods if not is_serving(pod, view.taken_at)))
        if hurt or (pods and context.evidence.metric_symptoms):
            node = Ref(kind="Node", name=name)
            yield cause(
                node,
                f"{node} is in trouble: {problems[0]}",
                STALLS_ITS_PODS if hurt else MAY_SLOW_THEM,
                [*problems[:3], hurt and f"pods on it that do not serve: those of {', '.join(map(str, hurt[:5]))}"],
                next_step=f"relieve or replace the node: start with `kubectl describe {node}`",
                explains=hurt,
            )
