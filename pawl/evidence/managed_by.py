"""Finds who else manages an object (an operator, Argo CD, Flux, Helm or a person), so that Pawl does not fight them."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pawl.domain.diff import Change, Path, read
from pawl.domain.errors import suppress_status
from pawl.domain.git import GitLocation
from pawl.domain.objects import Json, Ref, annotations_of, controller_of, labels_of, name_of, selects
from pawl.domain.redaction import redact_text
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.history import LAST_APPLIED, OwnWrite, author_of, is_a_repair
from pawl.evidence.reconcilers import Reconciler, reconciler_of
from pawl.tools.kube.client import KubeReader

WRITER_LEASE, CLUSTER_LEASE = "pawl-writer", "pawl-cluster-writer"
REPAIRER, UNDOER = "pawl", "pawl-undo"
"""The field managers of a change and of its undo."""
CREATED_BY = "pawl/created-by"
HELM_RELEASE = "meta.helm.sh/release-name"
# Field managers of tools that a person runs. Unlike controllers, they do not reapply a value.
_BY_HAND = re.compile(
    r"kubectl|helm$|pawl|k9s|openapi-generator|mozilla|curl|python|terraform|before-first", re.IGNORECASE
)
_HANDS_OFF = re.compile(
    r"\b(do not|don't|never|must not) (be )?(scale|start|restart|touch|revert|roll ?back|re-?enable|turn)"
    r"|\bonly [\w -]{1,40} (may|can) (scale|start|restart|touch|change|revert|re-?enable|turn)"
    r"|\b(stopped|scaled|disabled|paused|isolated|cordoned)\b[\w ]{0,30}\b(on purpose|deliberately|intentionally)"
    r"|\b(deliberately|intentionally) (stopped|scaled|disabled|paused|isolated|cordoned)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class OwnerClaim:
    """Another owner of an object: what to tell the user, and whether it forbids Pawl's write."""

    text: str
    forbids: bool
    git: GitLocation | None = None
    reverts: tuple[Reconciler, Json] | None = None
    """The reconciler that would revert the write, and the object."""


def owner_claim_on(kube: KubeReader, obj: Json, changes: Sequence[Change] = ()) -> OwnerClaim | None:
    """The operator, GitOps tool or Helm release that manages the object, if any."""
    ref, annotations = Ref.of(obj), annotations_of(obj)
    if (owner := controller_of(obj)) and ref.kind != "Pod":
        return OwnerClaim(
            f"{ref} is managed by an operator, through {owner['kind']}/{owner['name']}: change that", True
        )
    if reconciler := reconciler_of(kube, obj, changes):
        owner_is, git = f"{ref} is managed by {reconciler.name}", reconciler.location
        if why := reconciler.lenient_because:
            return OwnerClaim(f"{owner_is}. {why}, so this lasts until the next sync: make it in Git too", False, git)
        doubt = "which would revert this" if reconciler.obj else "which could not be read, and may revert this"
        return OwnerClaim(f"{owner_is}, {doubt}: make the change in Git", True, git, (reconciler, obj))
    if release := annotations.get(HELM_RELEASE):
        fields = ", ".join(change.field for change in changes) or "it"
        return OwnerClaim(
            f"{ref} belongs to the Helm release {release}. The next upgrade or rollback may bring the fault back: "
            f"change the release's values too, so that the chart renders {fields} this way",
            False,
        )
    return None


def with_repairs_credited(view: ClusterState, own_writes: Sequence[OwnWrite]) -> ClusterState:
    """Names Pawl again as the manager of repairs whose fields it gave to Helm, while they hold the journal's values."""
    for own in own_writes:
        obj = view.objects.get(own.write.target)
        if own.undone_at or not obj or obj["metadata"].get("uid") != own.write.uid:
            continue
        held = [c.path for c in own.write.changes if c.new is not None and read(obj, c.path) == c.new]
        if held and HELM_RELEASE in annotations_of(obj):
            entry = {"manager": REPAIRER, "time": datetime.fromtimestamp(own.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")}
            entries = [entry | {"fieldsV1": _fields_v1(obj, path)} for path in held if not is_a_repair(obj, path)]
            entries += obj["metadata"].get("managedFields", [])
            view = view.including([{**obj, "metadata": {**obj["metadata"], "managedFields": entries}}])
    return view


def _fields_v1(node: Any, path: Path) -> Json:
    if not path:
        return {}
    child, key = read(node, path[:1]), path[0][1:].partition("=")[0]
    name = f"k:{json.dumps({key: child[key]})}" if path[0].startswith("[") else f"f:{path[0]}"
    return {name: _fields_v1(child, path[1:])}


def notice_on(obj: Json) -> str | None:
    """An annotation in which a person asks others to keep off. It can only ever stop a write."""
    notes = [
        text for key, text in annotations_of(obj).items() if key != LAST_APPLIED and _HANDS_OFF.search(text[:2000])
    ]
    return f"{Ref.of(obj)} carries a notice: {redact_text(' '.join(notes[0].split()))[:300]!r}" if notes else None


def controllers_of_fields(obj: Json, changes: list[Change]) -> set[str]:
    """The programs that last wrote these fields, and so may write them again."""
    authors = filter(None, (author_of(obj, change.path) for change in changes))
    return {author.manager for author in authors if is_controller(author.manager)}


def taken_over_by(view: ClusterState, workload: Json) -> str | None:
    """What runs this workload's pods in its place, as an Argo Rollout with `workloadRef` does. It stays at zero."""
    for replica_set in view.all("ReplicaSet"):
        owner, labels = controller_of(replica_set), labels_of(replica_set["spec"]["template"])
        if owner and owner["kind"] != "Deployment" and selects(workload["spec"]["selector"], labels):
            return f"{owner['kind'].lower()}/{owner['name']}"
    # Flagger keeps a workload at zero, and serves from its copy.
    copy = view.find(workload["kind"], f"{name_of(workload)}-primary")
    return str(Ref.of(copy)) if copy else None


def is_controller(manager: str) -> bool:
    return not _BY_HAND.match(manager)


def open_transaction_in(kube: KubeReader, namespace: str) -> str | None:
    """The transaction that is open in a namespace, read from its Lease, since a reader may have no database."""
    lease = None
    with suppress_status(403):
        lease = kube.get(Ref(kind="Lease", namespace=namespace, name=WRITER_LEASE))
    return annotations_of(lease).get(CREATED_BY, "a transaction") if lease else None
