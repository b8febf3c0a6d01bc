"""Finds the objects that a command line names, in kubectl's ways: KIND/NAME, KIND NAME, KIND, and label selectors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from pawl.domain.errors import ClusterError, NotFoundError, UsageError
from pawl.domain.objects import Json, Ref, controller_of, group_kind_of, name_of
from pawl.domain.reports import a_few_of
from pawl.evidence.cluster_state import HEALTH_KINDS, list_each, namespace_uid, namespaced_kinds
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.resources import ApiResource

REPLACEABLE = ("Pod", "ReplicaSet")
"""A repair replaces these, so each stands for its owner."""
NOT_SELECTED_BY_LABEL = ("ControllerRevision", "EndpointSlice", "Event")
"""Kubernetes makes these, and copies their labels from the objects that are meant."""


@dataclass(frozen=True)
class Targets:
    """What a command is about."""

    namespaces: Sequence[str] = ()
    """Empty for all of them."""
    words: Sequence[str] = ()
    selector: str | None = None

    @property
    def is_narrowed(self) -> bool:
        return bool(self.words) or self.selector is not None

    def named_kinds(self) -> list[tuple[str, str | None]]:
        """Each kind as it was typed, with a name, or with None for all of its objects."""
        if any("/" in word for word in self.words):
            pairs = [word.split("/") for word in self.words]
            if not all(len(pair) == 2 and all(pair) for pair in pairs):
                raise UsageError("name objects either as KIND/NAME KIND/NAME or as KIND NAME NAME")
            return [(kind, name) for kind, name in pairs]
        names: Sequence[str | None] = self.words[1:] or [None]
        return [(kind, name) for word in self.words[:1] for kind in word.split(",") for name in names]

    def __post_init__(self) -> None:
        by_name = any(name is not None for _, name in self.named_kinds())
        if by_name and self.selector is not None:
            raise UsageError("give either names or -l")
        if by_name and not self.namespaces:
            raise UsageError("an object cannot be named across all namespaces: give -n in place of -A")
        if self.selector is not None and not self.selector.strip():
            raise UsageError("-l is empty, which would select everything")


def select(kube: KubeReader, targets: Targets, recorded: Sequence[Ref] = ()) -> dict[str, list[Ref]]:
    """The namespaces to look at, each with its selected objects. It has none if the command is not narrowed.

    The `recorded` objects match a kind or a name even if they have been deleted.
    """
    for namespace in targets.namespaces:
        namespace_uid(kube, namespace)
    if not targets.is_narrowed:
        return {name: [] for name in targets.namespaces or map(name_of, kube.list_all("Namespace"))}
    read = cache(kube.get)

    def lasting(ref: Ref, obj: Json) -> Ref:
        owner = controller_of(obj) if ref.group_kind in REPLACEABLE else None
        if owner is None or owner["kind"] == "Node":
            return ref
        above = Ref.to(group_kind_of(owner), ref.namespace, owner["name"])
        if ref.kind == "Pod" and above.group_kind == "ReplicaSet":
            return lasting(above, found) if (found := read(above)) else ref
        return above

    selected: dict[str, list[Ref]] = {}
    for ref, obj in _matches(kube, targets, recorded):
        for namespace in [ref.namespace] if ref.namespace else targets.namespaces:
            selected.setdefault(namespace, []).append(lasting(ref, obj))
    if not selected:
        what = " ".join([*targets.words, *([f"-l {targets.selector}"] if targets.selector else [])])
        raise NotFoundError(f"nothing matches {what[:200]} {_place(kube, targets)}")
    return {namespace: list(dict.fromkeys(refs)) for namespace, refs in selected.items()}


def _matches(kube: KubeReader, targets: Targets, recorded: Sequence[Ref]) -> list[tuple[Ref, Json]]:
    if not targets.words:
        kinds = [kind for kind in namespaced_kinds(kube) if kind not in NOT_SELECTED_BY_LABEL]
        lists, forbidden, _ = list_each(kinds, lambda kind: _list(kube, kube.discovery.of_kind(kind), targets))
        if unread := sorted(forbidden & {*HEALTH_KINDS}):
            raise ClusterError(f"not allowed to list {a_few_of(unread)}, so name a kind before -l", 403)
        return [match for matches in lists.values() for match in matches]
    found = []
    for word, name in targets.named_kinds():
        resource = _resource(kube, word)
        if not (resource.namespaced or targets.namespaces):
            raise UsageError(f"a {resource.kind} is diagnosed by what uses it in a namespace: give -n in place of -A")
        matches = _list(kube, resource, targets, name)
        alike = (ref for ref in recorded if ref.group_kind == resource.group_kind and name in (None, ref.name))
        matches += [(ref, {"metadata": {}}) for ref in alike if targets.selector is None]
        if name is not None and not matches:
            raise NotFoundError(f"there is no {resource.group_kind.lower()}/{name[:253]} {_place(kube, targets)}")
        found += matches
    return found


def _resource(kube: KubeReader, word: str) -> ApiResource:
    try:
        return kube.discovery.resource(word)
    except UsageError as error:
        raise UsageError(f"{error}. Name an object as KIND/NAME, such as deploy/web") from error


def _list(kube: KubeReader, resource: ApiResource, targets: Targets, name: str | None = None) -> list[tuple[Ref, Json]]:
    namespaces = (resource.namespaced and targets.namespaces) or [""]
    try:
        found = [each for where in namespaces for each in kube.outlines(resource, where, targets.selector or "", name)]
    except ClusterError as error:
        if error.status == 400:  # The API server parses the selector, so it means just what it does to kubectl.
            raise UsageError(f"{'-l' if name is None else name[:80]} is not valid: {error}") from error
        raise
    return [(Ref.to(resource.group_kind, obj["metadata"].get("namespace", ""), name_of(obj)), obj) for obj in found]


def _place(kube: KubeReader, targets: Targets) -> str:
    where = f"namespace {' or '.join(targets.namespaces)}" if targets.namespaces else "any namespace"
    return f"in {where} of context {kube.context}"
