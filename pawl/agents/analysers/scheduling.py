"""Pods that no node will take."""

import re
from collections.abc import Iterator
from statistics import median_low

from kubernetes.utils import parse_quantity

from pawl.actions.k8s.resources_set import ResourcesSet
from pawl.actions.k8s.scheduling_set import SchedulingSet
from pawl.actions.k8s.uncordon import Uncordon
from pawl.agents.case import Case, Repair, cause
from pawl.agents.likeness import peers_of
from pawl.agents.mending import about, lately_changed, template_cause
from pawl.domain.objects import Json, Ref, containers_of, dig, labels_of, pod_spec_of
from pawl.domain.plans import Cause
from pawl.sensing.ailments import UNSCHEDULABLE, Ailment
from pawl.sensing.history import author_of

REQUIRED, PREFERRED = (f"{how}DuringSchedulingIgnoredDuringExecution" for how in ("required", "preferred"))
SPREADING = about("affinity", "topologySpreadConstraints")


def analyse(case: Case) -> Iterator[Cause]:
    for workload in case.view.workloads:
        for stuck in case.ailments(workload, UNSCHEDULABLE)[:1]:
            # What follows is about making room by evicting other pods.
            why = stuck.message.partition("preemption:")[0]
            own = list(_placement(case, workload, stuck)) if "node affinity/selector" in why else []
            # During a drain, rules that keep replicas apart are doing their job.
            draining = re.search(r"were unschedulable|node\.kubernetes\.io/", why)
            if re.search(r"pod (anti-)?affinity|spread", why) and (
                not draining or lately_changed(case, workload, SPREADING)
            ):
                own += _spreading(case, workload, stuck)
            for resource in re.findall(r"Insufficient (cpu|memory)", why):
                own += _size(case, workload, stuck, resource)
            yield from own
            # Any large cluster has a cordoned or tainted node. It is the cause only if it leaves no other.
            if not own:
                yield from _closed_nodes(case, workload, stuck)


def _placement(case: Case, workload: Json, stuck: Ailment) -> Iterator[Cause]:
    ref, spec, nodes = Ref.of(workload), pod_spec_of(workload), case.view.all("Node")
    selector, affinity = spec.get("nodeSelector", {}), spec.get("affinity", {})
    unmet = {key: value for key, value in selector.items() if not any(labels_of(n).get(key) == value for n in nodes)}
    everywhere = re.search(r"0/(\d+) nodes are available: \1 node\(s\) didn't match Pod's node", stuck.message)
    if unmet and (nodes or everywhere):
        what = f"node selector {', '.join(f'{key}={value}' for key, value in unmet.items())}"
        action = SchedulingSet(node_selector={key: value for key, value in selector.items() if key not in unmet})
    elif everywhere and dig(affinity, "nodeAffinity", REQUIRED):
        what, action = "required node affinity", SchedulingSet(affinity=_without_required(affinity, "nodeAffinity"))
    else:
        return
    yield template_cause(
        case,
        workload,
        f"{ref} cannot be scheduled: its {what} matches no node",
        0.93,
        [stuck],
        about("nodeSelector", "affinity"),
        [(f"remove the {what} from {ref}", action.on(ref))],
    )


def _spreading(case: Case, workload: Json, stuck: Ailment) -> Iterator[Cause]:
    ref, spec = Ref.of(workload), pod_spec_of(workload)
    affinity, spread = spec.get("affinity", {}), spec.get("topologySpreadConstraints", [])
    hard = [kind for kind in ("podAntiAffinity", "podAffinity") if dig(affinity, kind, REQUIRED)]
    if hard and re.search(r"pod (anti-)?affinity", stuck.message):
        what = "pod anti-affinity" if hard[0] == "podAntiAffinity" else "pod affinity"
        wishes = [{"weight": 100, "podAffinityTerm": term} for term in affinity[hard[0]][REQUIRED]]
        action = SchedulingSet(
            affinity={**affinity, hard[0]: {PREFERRED: [*affinity[hard[0]].get(PREFERRED, []), *wishes]}}
        )
    elif spread:
        what = "topology spread"
        action = SchedulingSet(
            topology_spread_constraints=[c | {"whenUnsatisfiable": "ScheduleAnyway"} for c in spread]
        )
    else:
        return
    yield template_cause(
        case,
        workload,
        f"{ref} cannot be scheduled: no node satisfies its required {what}",
        0.9,
        [stuck],
        SPREADING,
        [(f"make the {what} of {ref} a preference", action.on(ref))],
    )


def _size(case: Case, workload: Json, stuck: Ailment, resource: str) -> Iterator[Cause]:
    ref, concern = Ref.of(workload), about("resources")

    def request(container: Json) -> str:
        limit = dig(container, "resources", "limits", resource, default="0")
        return str(dig(container, "resources", "requests", resource, default=limit))

    largest = max(containers_of(pod_spec_of(workload)), key=lambda container: parse_quantity(request(container)))
    rooms = [parse_quantity(dig(n, "status", "allocatable", resource, default="0")) for n in case.view.all("Node")]
    impossible = bool(rooms) and parse_quantity(request(largest)) > max(rooms)
    usual = {parse_quantity(r): r for r in map(request, peers_of(case.view, workload, largest)) if r != "0"}
    derived: list[Repair] = []
    if impossible and usual:
        amount = usual[median_low(usual)]
        action = ResourcesSet.model_validate({"container": largest["name"], f"{resource}_request": amount})
        derived.append((f"have {ref} request {amount} of {resource}, as its neighbours do", action.on(ref)))
    verdict = "more than any node has" if impossible else "and no node has that much free"
    yield template_cause(
        case,
        workload,
        f"{ref} cannot be scheduled: it requests {request(largest)} of {resource}, {verdict}",
        0.93 if impossible or lately_changed(case, workload, concern) else 0.8,
        [stuck],
        concern,
        derived,
        next_step=f"add a node, or decide what may give up {resource} for {ref}",
    )


def _closed_nodes(case: Case, workload: Json, stuck: Ailment) -> Iterator[Cause]:
    ref, selector = Ref.of(workload), pod_spec_of(workload).get("nodeSelector", {})
    if "taint" in stuck.message and lately_changed(case, workload, about("tolerations")):
        summary = f"{ref} cannot be scheduled: it lost its toleration of a node's taint"
        yield template_cause(case, workload, summary, 0.9, [stuck], about("tolerations"))
        return
    fitting = [node for node in case.view.all("Node") if selector.items() <= labels_of(node).items()]
    closed = [node for node in fitting if _barriers(node) or node["spec"].get("unschedulable")]
    # A control plane's taint is no news.
    for node in sorted(closed, key=lambda node: ("node-role" in str(_barriers(node)), len(_barriers(node))))[:1]:
        where, taints = Ref.of(node), _barriers(node)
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
                [(f"uncordon {where}", Uncordon().on(where))],
                explains=[ref],
            )


def _barriers(node: Json) -> list[str]:
    """Its taints, but for the one that merely mirrors a cordon."""
    return [
        f"{taint['key']}:{taint['effect']}"
        for taint in node["spec"].get("taints", [])
        if taint["effect"] != "PreferNoSchedule" and taint["key"] != "node.kubernetes.io/unschedulable"
    ]


def _without_required(affinity: Json, kind: str) -> Json:
    rest = {key: value for key, value in affinity[kind].items() if key != REQUIRED}
    return {key: value for key, value in {**affinity, kind: rest}.items() if value}
