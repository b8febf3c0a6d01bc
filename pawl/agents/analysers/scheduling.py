"""Reads why the scheduler cannot place a pod, and finds unhealthy nodes."""

import math
import re
from collections.abc import Iterator
from copy import deepcopy
from statistics import median_low

from kubernetes.utils import parse_quantity

from pawl.actions.k8s.cluster_objects import Uncordon, VolumeRelease
from pawl.agents.analysers.matching import is_a_typo, peers_of, the_only
from pawl.agents.analysers.statement import Statement
from pawl.agents.candidates import Candidate, Finding, Repair
from pawl.agents.context import LEAD_TIME, DiagnosisContext
from pawl.domain.objects import Json, Ref, containers_of, dig, labels_of, name_of, selects
from pawl.evidence.changes import changes_between
from pawl.evidence.history import author_of
from pawl.evidence.managed_by import is_controller
from pawl.evidence.nodes import LEAVING_TAINTS
from pawl.evidence.pods import condition_of, created_at, is_leaving, is_serving, runs_to_completion
from pawl.evidence.reference_fields import subject_for, values_at
from pawl.evidence.references import pod_spec_in
from pawl.evidence.running_spec import allowance_of, running_spec_of
from pawl.evidence.workloads import pods_on_current_revision, revisions_of

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
SMALLER_UNIT = {"cpu": (r"^(\d+)$", r"\1m"), "memory": (r"^(\d+)G(i?)$", r"\1M\2")}


def unschedulable(said: Statement) -> Iterator[Candidate]:
    events = [event.get("reason") for event in said.context.view.events_of(_pod_of(said))]
    scaling = [reason for reason in events if reason in ("TriggeredScaleUp", "Nominated", "NotTriggerScaleUp")]
    if scaling and scaling[-1] != "NotTriggerScaleUp":
        step = "wait for the node, and if none comes, read the autoscaler's events"
        yield said.blames(f"{said.ref} waits for a node that the autoscaler is adding", (), step)
        return
    # The rest of the message is about making room by evicting other pods.
    why = said.line.partition("preemption:")[0]
    own = list(_placement(said)) if "node affinity/selector" in why else []
    rule = re.search(r"pod (anti-)?affinity|topology spread", why)
    # During a drain, rules that keep replicas apart are doing their job.
    if rule and not re.search(r"were unschedulable|node\.kubernetes\.io/", why):
        own.append(_unmet(said, f"no node satisfies its required {rule[0]}", []))
    own += [each for resource in re.findall(r"Insufficient (cpu|memory)", why) for each in _size(said, resource)]
    # Any large cluster has a cordoned or tainted node. It is the cause only if it leaves no other.
    yield from own or _tainted_or_cordoned(said)


def _pod_of(said: Statement) -> Json:
    return said.context.view.find("Pod", said.warning.subject.removeprefix("pod/")) or said.obj


def _unmet(said: Statement, why: str, repairs: list[Repair]) -> Candidate:
    step = f"add a node that meets the constraint, or ask the owners of {said.ref} whether it may go"
    return said.blames(f"{said.ref} cannot be scheduled: {why}", repairs, step)


def _placement(said: Statement) -> Iterator[Candidate]:
    """A label that no node has becomes the one that it mistypes."""
    labels = {f"{key}={value}" for node in said.context.view.all("Node") for key, value in labels_of(node).items()}
    selector, affinity = said.spec.get("nodeSelector", {}), deepcopy(said.spec.get("affinity", {}))
    rules = [rule for _, rule in values_at(affinity, f"nodeAffinity.{REQUIRED}.nodeSelectorTerms[].matchExpressions[]")]
    unmet = {f"{key}={value}" for key, value in selector.items()} - labels
    everywhere = re.search(r"0/(\d+) nodes are available: \1 node\(s\) didn't match Pod's node", said.line)

    def corrected(key: str, value: str) -> list[str]:
        typed = f"{key}={value}"
        meant = None if typed in labels else the_only(label for label in labels if is_a_typo(typed, label))
        return (meant or typed).split("=", 1)

    for rule in (rule for rule in rules if rule["operator"] == "In"):
        keys, values = zip(*(corrected(rule["key"], value) for value in rule["values"]), strict=True)
        rule |= {"key": keys[0], "values": list(values)} if the_only(keys) else {}
    if rules and not unmet:
        what, field, new = "required node affinity", "affinity", affinity
    else:
        what = f"node selector {', '.join(sorted(unmet))}".strip()
        field, new = "nodeSelector", dict(corrected(*label) for label in selector.items())
    if (selector or rules) and (everywhere or (unmet and labels)):
        text = f"correct the {what} of {said.ref} to the label that nodes have"
        repairs = said.setting((*said.spec_path, field), new, text) if _was_never_placed(said) else []
        yield _unmet(said, f"its {what} matches no node", repairs)


def _was_never_placed(said: Statement) -> bool:
    """Whether the first pods of its present template are still pending. If some once ran, their nodes have gone."""
    context, obj = said.context, said.obj
    good, pods = context.evidence.history.last_good(said.ref), pods_on_current_revision(context.view, obj)
    if good and not changes_between({"spec": pod_spec_in(good)[1]}, {"spec": said.spec}):
        return False
    made = next((revision.created_at for revision in revisions_of(context.view, obj)), created_at(obj))
    first = min(map(created_at, pods), default=math.inf)
    return first - made < LEAD_TIME and not any(pod["spec"].get("nodeName") for pod in pods)


def _size(said: Statement, resource: str) -> Iterator[Candidate]:
    """A request that no node could ever meet is the request's fault. It becomes its neighbours', or loses its unit."""
    view, ref = said.context.view, said.ref
    running = containers_of(running_spec_of(view, said.obj))
    requests = [(allowance_of(view, said.obj, each["name"], "requests", resource), each) for each in running]
    asked, largest = max(requests, key=lambda each: each[0].amount)
    offered = (dig(node, "status", "allocatable", resource, default="0") for node in view.all("Node"))
    room, origin = max(map(parse_quantity, offered), default=0), asked.origin and f"{asked.origin}, "
    summary = f"{ref} cannot be scheduled: it requests {asked.written} of {resource}, {origin}"
    if 0 < room < asked.amount:
        theirs = (dig(peer, "resources", "requests", resource) for peer in peers_of(view, said.obj, largest))
        usual = {parse_quantity(each): each for each in theirs if each and parse_quantity(each) < room}
        amount = usual[median_low(usual)] if usual else re.sub(*SMALLER_UNIT[resource], asked.written)
        text = f"have {ref} request {amount} of {resource}, {'as its neighbours do' if usual else 'in the right unit'}"
        is_new = asked.is_settable and parse_quantity(amount) < room and _was_never_placed(said)
        paths = [path for path, own in said.containers if is_new and own["name"] == largest["name"]]
        repairs = [e for path in paths for e in said.setting((*path, "resources", "requests", resource), amount, text)]
        step = f"lower the request of {ref}, unless larger nodes are missing"
        yield said.blames(f"{summary}more than any node has", repairs, step)
    elif asked.amount:
        step = f"add a node, or decide what may give up {resource} for {ref}"
        yield said.blames(f"{summary}and no node has that much free", (), step)


def _tainted_or_cordoned(said: Statement) -> Iterator[Candidate]:
    context, ref, message = said.context, said.ref, said.line
    fitting = [n for n in context.view.all("Node") if said.spec.get("nodeSelector", {}).items() <= labels_of(n).items()]
    closed = [node for node in fitting if _blocking_taints(node) or node["spec"].get("unschedulable")]
    # Control-plane nodes are always tainted, so they are blamed last.
    for node in sorted(closed, key=lambda n: ("node-role" in str(_blocking_taints(n)), len(_blocking_taints(n))))[:1]:
        where, taints = Ref.of(node), _blocking_taints(node)
        author = author_of(node, ("spec", "taints" if taints else "unschedulable"))
        if taints and re.search("taint|unschedulable", message):
            summary = f"{where} has the taint {', '.join(taints)}, and no other node can take {ref}"
            step = f"a taint is an administrator's decision: ask why {where} has it, or add a node"
            yield said.blames(summary, (), step, where, author and f"the taint {author}")
        elif "unschedulable" in message:
            summary = f"{where} is cordoned, and no other node can take {ref}"
            uncordoning = [(f"uncordon {where}", Uncordon().on(where))] if _is_only_cordoned(context, node) else []
            step = f"{where} may be being drained: wait for that to end, add a node, or uncordon it yourself"
            yield said.blames(summary, uncordoning, step, where, author and f"the cordon {author}")


def _blocking_taints(node: Json) -> list[str]:
    """The node's taints that keep pods off, except the one that mirrors a cordon."""
    hard = (taint for taint in node["spec"].get("taints", []) if taint["effect"] != "PreferNoSchedule")
    return [f"{each['key']}:{each['effect']}" for each in hard if each["key"] != "node.kubernetes.io/unschedulable"]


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
    may_be_draining = "PodDisruptionBudget" in view.forbidden or any(map(is_leaving, there))
    return not may_be_draining and any(is_serving(pod, view.taken_at) for pod in unprotected)


def unbound_claim(said: Statement) -> Iterator[Candidate]:
    view = said.context.view
    for _, name in values_at(_pod_of(said), "spec.volumes[].persistentVolumeClaim.claimName"):
        if (claim := view.find("PersistentVolumeClaim", name)) is None or dig(claim, "status", "phase") != "Pending":
            continue
        ref, event = Ref.of(claim), next((each.get("message") for each in view.events_of(claim)[-1:]), "")
        for volume in (each for each in view.all("PersistentVolume") if dig(each, "status", "phase") == "Released"):
            if [dig(volume, "spec", "claimRef", key) for key in ("namespace", "name")] == [ref.namespace, name]:
                held = Ref.of(volume)
                summary = f"{held} is Released and still held for an earlier claim {name}, so the new one cannot bind"
                repair = f"let the new claim {name} bind to {held}", VolumeRelease().on(held)
                yield said.blames(summary, [repair], "", held, event)
                return
        wanted = claim["spec"].get("storageClassName")
        is_lacking = wanted and view.lacks(Ref(kind="StorageClass", name=wanted))
        why = f"storageclass/{wanted} does not exist" if is_lacking else "no volume fits it"
        step = f"a claim's class cannot be changed: provide a volume for {ref}, or make the claim again"
        yield said.blames(f"{ref} is pending: {why}", (), step, ref, event)


def analyse_nodes(context: DiagnosisContext) -> Iterator[Candidate]:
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
            node, finding = Ref(kind="Node", name=name), Finding.STATEMENT if hurt else Finding.FAILURE
            signs = [*problems[:3], hurt and f"pods on it that do not serve: those of {', '.join(map(str, hurt[:5]))}"]
            step = f"relieve or replace the node: start with `kubectl describe {node}`"
            yield Candidate(node, f"{node} is in trouble: {problems[0]}", finding, signs, next_step=step, failing=hurt)
