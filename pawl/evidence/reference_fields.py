"""The ways in which a field refers to something: by name, within its own pod, or by selector.

Each class is one sort of row in the table of `references.py`, and says whether what a field wants is there.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache, cached_property
from typing import Any

from pawl.domain.diff import Change, Path
from pawl.domain.objects import Json, Ref, controller_of, custom_group, dig, group_kind_of, labels_of, name_of, selects
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.memo import once_per_namespace
from pawl.evidence.pods import is_leaving

CLUSTER_WIDE = frozenset(
    {"ClusterIssuer", "ClusterRole", "GatewayClass", "IngressClass", "Node", "PersistentVolume"}
    | {"PriorityClass", "RuntimeClass", "StorageClass"}
)


class Resolution(StrEnum):
    RESOLVES = "resolves"
    BROKEN = "broken"
    UNKNOWN = "unknown"
    """The target could not be read, or may lie outside the cluster."""


@dataclass(frozen=True)
class Reference:
    """One field that refers to an object, or to a part of one."""

    source: Ref
    path: Path
    """The field that holds `wanted`."""
    target: Ref
    wanted: str
    """The field's value: the target's name, a key, a port, a volume's name, or a selector."""
    part: str = ""
    """What `wanted` names, if not the target itself: `key`, `port`, `volume` or `selector`."""
    resolution: Resolution = Resolution.RESOLVES
    candidates: tuple[str, ...] = ()
    """Where it does not resolve, the values that would."""
    optional: bool = False
    """The source can work without the target."""
    reverse: bool = False
    """The target depends on the source, as an owner does on what it owns."""
    stored_in: Ref | None = None
    """The ConfigMap in which `path` lies, if the source reads the value from one."""
    context: Json = field(default_factory=dict, compare=False, repr=False)
    """The part of the spec that holds the target's name, with its other fields."""

    @property
    def holder(self) -> Ref:
        """The object in which `path` lies."""
        return self.stored_in or self.source

    @property
    def field(self) -> str:
        return Change(path=self.path).field

    @property
    def is_broken(self) -> bool:
        """Whether the source needs something that is known not to be there."""
        return self.resolution is Resolution.BROKEN and not self.optional

    def __str__(self) -> str:
        """What is wrong, for a reference that does not resolve."""
        where, target = f"{self.field} of {self.holder}", as_seen_from(self.source.namespace, self.target)
        if self.part == "selector":
            return f"{where}, {self.wanted}, matches no pod"
        if self.part:
            lacking = "its pods do not have" if self.target == self.source else f"{target} does not have"
            return f"{where} names the {self.part} {self.wanted}, which {lacking}"
        return f"{where} names {target}, which does not exist"


def as_seen_from(namespace: str, ref: Ref) -> str:
    """An object's kind and name, and its namespace if that is another."""
    return f"{ref} in the namespace {ref.namespace}" if ref.namespace not in ("", namespace) else str(ref)


@dataclass(frozen=True)
class Site:
    """The part of an object that a row is applied to: all of it, or a pod spec within it."""

    obj: Json
    source: Ref
    root: Json
    path: Path
    view: ClusterState
    neighbours: Mapping[str, ClusterState]

    def view_of(self, ref: Ref) -> ClusterState:
        return self.neighbours.get(ref.namespace, self.view)

    def values_at(self, pattern: str) -> list[tuple[Path, Any]]:
        """The `values_at` the root. Most rows begin alike, so each step is taken once. Do not modify the result."""
        if pattern not in self._found:
            outer, _, last = pattern.rpartition(".")
            holders = self.values_at(outer)
            self._found[pattern] = _step(holders, last) if holders else []
        return self._found[pattern]

    @cached_property
    def _found(self) -> dict[str, list[tuple[Path, Any]]]:
        return {"": [(self.path, self.root)]}

    @cached_property
    def claim_templates(self) -> list[str]:
        """The names of a StatefulSet's claim templates. Each becomes a volume of its pods."""
        return [name for _, name in values_at(self.obj, "spec.volumeClaimTemplates[].metadata.name")]

    def is_in_a_replaced_volume(self, path: Path) -> bool:
        """Whether the path lies in a volume that no pod gets, since a claim template has the same name."""
        volume = path[len(self.path) :][:2]
        return any(volume == ("volumes", f"[name={name}]") for name in self.claim_templates)

    def naming(self, path: Path, target: Ref, **fields: Any) -> Reference:
        """The reference to a whole object. `fields` are further fields of the `Reference`."""
        view, fields = self.view_of(target), {"wanted": target.name, **fields}
        if target in view.objects:
            return Reference(self.source, path, target, **fields)
        if not view.lacks(target):
            return Reference(self.source, path, target, resolution=Resolution.UNKNOWN, **fields)
        is_held = target.namespace in ("", view.namespace)
        others = tuple(sorted(map(name_of, view.all(target.group_kind)))) if is_held else ()
        return Reference(self.source, path, target, resolution=Resolution.BROKEN, candidates=others, **fields)


def values_at(node: Any, pattern: str, path: Path = ()) -> list[tuple[Path, Any]]:
    """The values at a dotted path, with their own paths. `[]` is each item, `a|b` either key, and `*` each key.

    A custom resource may have any shape, so whatever does not fit the pattern is passed over.
    """
    found = [(path, node)]
    for step in pattern.split(".") if pattern else ():
        found = _step(found, step)
    return found


def _step(holders: list[tuple[Path, Any]], step: str) -> list[tuple[Path, Any]]:
    keys, is_list = _keys_in(step)
    found: list[tuple[Path, Any]] = []
    for at, holder in holders:
        for key in (keys or holder) if isinstance(holder, dict) else ():
            child = holder.get(key)
            if is_list and isinstance(child, list):
                found += [((*at, key, to), item) for to, item in zip(_steps_to(child), child, strict=True)]
            elif not is_list and child is not None:
                found.append(((*at, key), child))
    return found


@cache
def _keys_in(step: str) -> tuple[list[str], bool]:
    """A step's keys, which are none for `*`, and whether it leads into a list."""
    return [] if step == "*" else step.removesuffix("[]").split("|"), step.endswith("[]")


def _steps_to(items: list[Any]) -> list[str]:
    names = [item["name"] for item in items if isinstance(item, dict) and isinstance(item.get("name"), str)]
    return (
        [f"[name={name}]" for name in names] if len(set(names)) == len(items) else [f"[{n}]" for n in range(len(items))]
    )


def with_part(whole: Reference, target: Json, part: str, path: Path, wanted: object) -> Reference:
    """Narrows a reference that resolves to one key or port of its target."""
    offered, is_complete = _keys_of(target) if part == "key" else _ports_of(target)
    narrowed = replace(whole, path=path, wanted=str(wanted), part=part)
    if str(wanted) in offered:
        return narrowed
    return replace(narrowed, resolution=Resolution.BROKEN if is_complete else Resolution.UNKNOWN, candidates=offered)


def _keys_of(obj: Json) -> tuple[tuple[str, ...], bool]:
    """The keys, and whether those are all."""
    if obj["kind"] == "Secret":
        return tuple(dig(obj, "metadata", "knownKeys", default=[])), False
    return tuple(sorted({*obj.get("data", {}), *obj.get("binaryData", {})})), True


def _ports_of(obj: Json) -> tuple[tuple[str, ...], bool]:
    """The numbers and names of the ports, and whether those are all."""
    ports = [port for _, port in values_at(obj, "spec.ports|listeners[]") if isinstance(port, dict)]
    offered = tuple(str(port[key]) for port in ports for key in ("port", "name") if port.get(key))
    return offered, bool(ports) and dig(obj, "spec", "type") != "ExternalName"


@dataclass(frozen=True)
class Named:
    """A field that names another object."""

    at: str
    """Where the name is. If the field is called `name`, those beside it may give the kind, group and namespace."""
    kind: str = ""
    key: str = ""
    port: str = ""
    """`key` and `port` lie beside the name."""
    optional: bool = False
    reverse: bool = False
    unless: tuple[str, object] | None = None
    """A field beside the name, and the value with which the target is not needed."""

    @property
    def may_be_cluster_wide(self) -> bool:
        return not self.kind or self.kind.partition(".")[0] in CLUSTER_WIDE

    def follow(self, site: Site) -> Iterator[Reference]:
        parent, _, last = self.at.rpartition(".")
        for path, context in site.values_at(parent):
            name = dig(context, last)
            if not (name and isinstance(name, str)) or not (target := self._target(site, context, last, name)):
                continue
            excused = self.unless and any(value == self.unless[1] for _, value in values_at(context, self.unless[0]))
            optional = bool(self.optional or context.get("optional") or excused or site.is_in_a_replaced_volume(path))
            whole = site.naming((*path, last), target, optional=optional, reverse=self.reverse, context=context)
            found, part = site.view_of(target).objects.get(target), self.key or self.port
            parts = values_at(context, part, path) if found and part else []
            yield from [with_part(whole, found or {}, "key" if self.key else "port", *each) for each in parts] or [
                whole
            ]

    def _target(self, site: Site, context: Json, last: str, name: str) -> Ref | None:
        beside = {key: value for key, value in context.items() if isinstance(value, str)} if last == "name" else {}
        kind, _, group = self.kind.partition(".")
        kind = beside.get("kind", kind)
        group = custom_group(beside["apiVersion"]) if "apiVersion" in beside else group
        group = beside.get("group", beside.get("apiGroup", group))
        if kind in ("", "User", "Group"):  # Users and groups are not objects.
            return None
        namespace = "" if kind in CLUSTER_WIDE else beside.get("namespace") or site.source.namespace
        return Ref.to(f"{kind}.{group}", namespace, name)


@dataclass(frozen=True)
class WithinPod:
    """A field that names another part of the same pod spec."""

    within: str
    """What holds both ends: a container, or with "" the whole spec."""
    at: str
    among: str
    part: str

    def follow(self, site: Site) -> Iterator[Reference]:
        implied = site.claim_templates if self.part == "volume" else []
        for outer, holder in site.values_at(self.within):
            offered = (*(str(name) for _, name in values_at(holder, self.among)), *implied)
            for path, wanted in values_at(holder, self.at, outer):
                if isinstance(wanted, str) and not wanted.isdigit():
                    yield _among(Reference(site.source, path, site.source, wanted, self.part), offered)


def _among(reference: Reference, offered: Iterable[str]) -> Reference:
    if reference.wanted in (names := tuple(dict.fromkeys(offered))):
        return reference
    return replace(reference, resolution=Resolution.BROKEN, candidates=names)


@dataclass(frozen=True)
class Selecting:
    """A label selector over pods. Its targets are the owners of those pods, and the workloads that would make some."""

    at: str
    plain: bool = False
    """It is a bare map of labels, as a Service's is, and selects nothing if empty."""
    port: str = ""
    """Ports of the selected pods. A pod need not declare a number, so only a name can be wrong."""
    optional: bool = False
    reverse: bool = False

    def follow(self, site: Site) -> Iterator[Reference]:
        for path, selector in site.values_at(self.at):
            if self.plain and (not selector or dig(site.obj, "spec", "type") == "ExternalName"):
                continue
            labels = selector if self.plain else selector.get("matchLabels", {})
            owners, pods = _selected(site.view, {"matchLabels": selector} if self.plain else selector)
            wanted = ",".join(f"{key}={value}" for key, value in labels.items())
            nothing = Ref(kind="Pod", namespace=site.source.namespace, name=wanted)
            reference = Reference(
                site.source, path, nothing, wanted, "selector", optional=self.optional, reverse=self.reverse
            )
            if not owners:
                resolution = Resolution.BROKEN if site.view.was_read("Pod") else Resolution.UNKNOWN
                yield replace(reference, resolution=resolution)
            yield from (replace(reference, target=owner) for owner in owners)
            for at, name in site.values_at(self.port) if self.port and owners else ():
                if isinstance(name, str):
                    offered = (n for pod in pods for _, n in values_at(pod, f"spec.{CONTAINERS}.ports[].name"))
                    yield _among(replace(reference, path=at, target=owners[0], wanted=name, part="port"), offered)


CONTAINERS = "containers|initContainers[]"


def _selected(view: ClusterState, selector: Json) -> tuple[list[Ref], list[Json]]:
    """The owners that a selector picks, and a pod or template for each of their revisions."""
    narrowing = {"spec": {"selector": selector.get("matchLabels")}}
    if selector.get("matchLabels"):
        pods, workloads = view.pods_behind(narrowing), view.workloads_behind(narrowing)
    else:
        pods, workloads = view.all("Pod"), view.workloads
    custom = [obj for obj in view.all(*(kind for kind in view.kinds if "." in kind)) if _labels_in_template(obj)]
    workloads = [each for each in (*workloads, *custom) if selects(selector, _labels_in_template(each))]
    live = (pod for pod in pods if not is_leaving(pod) and selects(selector, labels_of(pod)))
    samples = list({dig(controller_of(pod), "uid", default=name_of(pod)): pod for pod in live}.values())
    owners = [*workloads, *(subject_for(view, pod) for pod in samples)]
    return list(dict.fromkeys(map(Ref.of, owners))), [*samples, *(each["spec"]["template"] for each in workloads)]


def _labels_in_template(obj: Json) -> dict[str, str]:
    labels = dig(obj, "spec", "template", "metadata", "labels")
    return labels if isinstance(labels, dict) and dig(obj, "spec", "template", "spec", "containers") else {}


@once_per_namespace
def subject_for(view: ClusterState, obj: Json) -> Json:
    """The object that stands for this one in the graph and in reports.

    For a pod or a ReplicaSet that is its workload, CronJob or Job, or else its top owner. For a Job it is its CronJob.
    """
    if group_kind_of(obj) not in ("Pod", "ReplicaSet", "Job"):
        return obj
    chain = [obj, *view.owners_of(obj)]
    runs = (each for kind in ("CronJob", "Job") for each in chain if group_kind_of(each) == kind)
    return view.workload_of(obj) or next(runs, chain[-1])
