"""Reads what a namespace refers to and does not hold: classes, volumes, roles, nodes, and the names of Secrets."""

import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from kubernetes.utils import parse_quantity

from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import Json, Ref, dig, name_of, running_containers
from pawl.domain.privileges import names_an_account
from pawl.evidence.cluster_state import CONCURRENCY, ClusterState, NodeLoad, list_each, read_cluster_state
from pawl.evidence.health import ROUTING_KINDS
from pawl.evidence.pods import is_leaving, is_serving
from pawl.evidence.references import GATEWAY, calls_of, cluster_wide_targets, references_of
from pawl.tools.kube.client import KubeReader

MAX_NODES = 12
MAX_LOADED_NODES = 4
"""A node's load takes a list of all its pods."""
MAX_BY_NAME = 50
NUMEROUS_KINDS = ("ClusterRole", "PersistentVolume")
"""These are read by name. Other cluster-wide kinds are listed, which also shows what a wrong name could have meant."""
WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")
NODE_METRICS = "NodeMetrics.metrics.k8s.io"
RESOURCES = ("cpu", "memory")

S = TypeVar("S")
T = TypeVar("T")


def targets_of_health(view: ClusterState) -> set[Ref]:
    """What lies outside the namespace's listed kinds, and decides whether one of its objects is healthy."""
    unbound = [claim for claim in view.all("PersistentVolumeClaim") if dig(claim, "status", "phase") != "Bound"]
    needed = [each for obj in view.all(*ROUTING_KINDS, GATEWAY) for each in references_of(obj, view)]
    needed += [each for owner in view.pod_owners for each in calls_of(owner, view)]
    targets = {each.target for each in needed if not each.optional}
    targets |= {each.target for claim in unbound for each in references_of(claim, view) if not each.reverse}
    return {ref for ref in targets if ref.namespace != view.namespace or ref.kind == "Secret"}


def with_targets(kube: KubeReader, view: ClusterState, targets: Iterable[Ref]) -> ClusterState:
    """Adds these cluster-wide objects. Of one in another namespace, it records only if it does not exist."""
    wanted = {ref for ref in targets if ref.kind != "Secret" and ref not in view.objects and not view.lacks(ref)}
    kinds = {ref.group_kind for ref in wanted if not ref.namespace and ref.kind not in NUMEROUS_KINDS}
    named = sorted((ref for ref in wanted if ref.group_kind not in kinds), key=lambda ref: (ref.namespace, str(ref)))
    return _with_named(kube, _with_kinds(kube, view, sorted(kinds)), named[:MAX_BY_NAME])


def with_related_objects(kube: KubeReader, view: ClusterState) -> ClusterState:
    """For a namespace in trouble, adds every cluster-wide object that it refers to, or that a failure points to."""
    unplaced = any(not pod["spec"].get("nodeName") and not is_leaving(pod) for pod in view.all("Pod"))
    unbound = any(dig(claim, "status", "phase") != "Bound" for claim in view.all("PersistentVolumeClaim"))
    refusals = " ".join(e.get("message", "") for e in view.all("Event") if e.get("reason") == "FailedCreate")
    kinds = [
        *(["Node"] if unplaced else []),
        *(["PersistentVolume", "StorageClass"] if unbound else []),
        *(WEBHOOK_KINDS if re.search(r"\bwebhook\b", refusals) else []),
    ]
    wider = _with_kinds(kube, view, kinds)
    wider = with_targets(kube, wider, cluster_wide_targets(view))
    pods = sorted((pod for pod in view.all("Pod") if not is_leaving(pod)), key=lambda p: is_serving(p, view.taken_at))
    in_use = list(dict.fromkeys(filter(None, (pod["spec"].get("nodeName") for pod in pods))))
    if not wider.was_read("Node") or wider.listed is None:
        wider = _with_named(kube, wider, [Ref(kind="Node", name=name) for name in in_use[:MAX_NODES]])
    nodes = {name_of(node): node for node in wider.all("Node")}
    loaded = [nodes[name] for name in dict.fromkeys([*in_use, *nodes]) if name in nodes][:MAX_LOADED_NODES]
    loads = _in_parallel(lambda node: load_of(kube, node), loaded)
    return replace(wider, node_loads=dict(zip(map(name_of, loaded), loads, strict=True))).remembering(view)


def with_secrets(kube: KubeReader, view: ClusterState) -> ClusterState:
    """Adds each Secret's outline: its name, its times, and the key names that its managed fields show."""
    lists, forbidden, _ = list_each(["Secret"], lambda _: kube.secret_outlines(view.namespace))
    outlines = {Ref.of(outline): outline for outline in lists.get("Secret", [])}
    return view.joined(ClusterState(view.namespace, outlines, forbidden=forbidden, listed=frozenset(lists)))


def with_missing_secrets(kube: KubeReader, view: ClusterState, targets: Iterable[Ref]) -> ClusterState:
    """Asks for the names of the Secrets alone, and goes on to their outlines only if one of `targets` is missing."""
    wanted = {ref.name for ref in targets if ref.kind == "Secret" and ref.namespace == view.namespace}
    if not wanted:
        return view
    names, forbidden, _ = list_each(["Secret"], lambda _: kube.secret_names(view.namespace))
    if forbidden:
        return replace(view, forbidden=view.forbidden | forbidden)
    return view if wanted <= names["Secret"] else with_secrets(kube, view)


def _with_kinds(kube: KubeReader, view: ClusterState, kinds: Sequence[str]) -> ClusterState:
    unread = [kind for kind in kinds if kind not in (view.listed or ()) and not view.could_not_read(kind)]
    return view.joined(read_cluster_state(kube, view.namespace, unread)) if unread else view


def _with_named(kube: KubeReader, view: ClusterState, refs: Sequence[Ref]) -> ClusterState:
    def get(ref: Ref) -> Json | ClusterError | None:
        try:
            return kube.get(ref)
        except UsageError:
            return None  # No object can have such a name.
        except ClusterError as error:
            if error.status != 403 and not (ref.group or ref.namespace):
                raise
            return error

    answers = dict(zip(refs, _in_parallel(get, refs), strict=True))
    found = {ref: obj for ref, obj in answers.items() if isinstance(obj, dict) and not ref.namespace}
    errors = {ref.group_kind: e for ref, e in answers.items() if isinstance(e, ClusterError) and not ref.namespace}
    absent = {ref for ref, obj in answers.items() if obj is None}
    if not (found or errors or absent):
        return view
    return replace(
        view,
        objects=view.objects | found,
        absent=view.absent | absent,
        forbidden=view.forbidden | {kind for kind, error in errors.items() if error.status == 403},
        failed={**view.failed, **{kind: str(error) for kind, error in errors.items() if error.status != 403}},
    )


def with_cluster_role_bindings(kube: KubeReader, view: ClusterState) -> ClusterState:
    """Adds those that apply to a service account of the namespace, with their roles."""
    read = read_cluster_state(kube, view.namespace, ["ClusterRoleBinding"])
    is_ours = partial(names_an_account, namespace=view.namespace)
    ours = [binding for binding in read.objects.values() if any(map(is_ours, binding.get("subjects") or []))]
    roles = [Ref(kind="ClusterRole", name=binding["roleRef"]["name"]) for binding in ours]
    return with_targets(kube, replace(view.including(ours), forbidden=view.forbidden | read.forbidden), roles)


def load_of(kube: KubeReader, node: Json) -> NodeLoad:
    running = f"spec.nodeName={name_of(node)},status.phase!=Succeeded,status.phase!=Failed"
    readers: dict[str, Callable[[], list[Json]]] = {
        "Pod": lambda: kube.list_all("Pod", fields=running),
        NODE_METRICS: lambda: [kube.get(Ref.to(NODE_METRICS, "", name_of(node))) or {}],
    }
    read, _, _ = list_each(list(readers), lambda kind: readers[kind]())
    requested = {each: sum(_requested(pod["spec"], each) for pod in read["Pod"]) for each in RESOURCES if "Pod" in read}
    [metrics] = read.get(NODE_METRICS, [{}])
    return NodeLoad(_amounts(dig(node, "status", "allocatable")), requested, _amounts(metrics.get("usage")))


def _requested(spec: Json, resource: str) -> float:
    """What the scheduler sets aside for a pod."""

    def of(holder: Json) -> float:
        return _amounts(dig(holder, "resources", "requests")).get(resource, 0)

    containers = max([sum(map(of, running_containers(spec))), *map(of, spec.get("initContainers", []))])
    return (of(spec) or containers) + _amounts(spec.get("overhead")).get(resource, 0)


def _amounts(quantities: Json | None) -> dict[str, float]:
    return {key: float(parse_quantity(value)) for key, value in (quantities or {}).items() if key in RESOURCES}


def _in_parallel(read: Callable[[S], T], items: Sequence[S]) -> list[T]:
    with ThreadPoolExecutor(CONCURRENCY) as pool:
        return list(pool.map(read, items))
