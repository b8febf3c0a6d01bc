"""The only client that can change the cluster. It can patch, create, delete and evict, each for a few kinds."""

from pawl.domain.diff import merge_patch
from pawl.domain.errors import RefusedError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref
from pawl.evidence.managed_by import CREATED_BY, UNDOER
from pawl.tools.kube.access_review import AccessReviewer
from pawl.tools.kube.connection import Credentials, KubeConnection
from pawl.tools.kube.resources import path_to

FORWARD, BACKWARD, FENCE = "pawl", UNDOER, "pawl-fence"
"""The field managers of a change, of its undo, and of writes that leave the spec as it is."""
REMOVABLE = frozenset({"Service", "ConfigMap", "Lease"})
CREATABLE = REMOVABLE | {"Job"}
PATCHABLE = REMOVABLE | {*WORKLOAD_KINDS, "HorizontalPodAutoscaler", "Node", "PersistentVolume"}


class Writer:
    """Sends writes. `manager` is the field manager, and with `transaction` the user agent that the audit log shows."""

    def __init__(self, credentials: Credentials) -> None:
        self._connection = KubeConnection(credentials, frozenset({"PATCH", "POST", "DELETE"}))
        self.access = AccessReviewer(credentials)

    def patch(self, before: Json, after: Json, manager: str, transaction: str) -> Json:
        """Patches `before` into `after`. Fails with 409 unless the object is still exactly `before`."""
        body = merge_patch(before, after)
        body["metadata"] = {**body.get("metadata", {}), **_identity(before)}
        ref = _among(Ref.of(before), PATCHABLE | {"Pod"} if manager == FENCE else PATCHABLE)
        return self._send("PATCH", _path(ref), body, manager, transaction)

    def create(self, body: Json, manager: str, transaction: str) -> Json:
        ref = _among(Ref.of(body), CREATABLE)
        annotations = {**body["metadata"].get("annotations", {}), CREATED_BY: transaction}
        marked = {**body, "metadata": {**body["metadata"], "annotations": annotations}}
        return self._send("POST", path_to(ref.group_kind, ref.namespace), marked, manager, transaction)

    def delete(self, obj: Json, manager: str, transaction: str) -> None:
        """Deletes an object, but only if this transaction created it."""
        ref = _among(Ref.of(obj), REMOVABLE)
        if obj["metadata"].get("annotations", {}).get(CREATED_BY) != transaction:
            raise RefusedError(f"{ref} was not created by {transaction}")
        self._connection.request(
            "DELETE", _path(ref), None, {"preconditions": _identity(obj)}, f"{manager}/{transaction}"
        )

    def evict(self, pod: Json, manager: str, transaction: str) -> None:
        self._evict(pod, {"preconditions": _identity(pod)}, f"{manager}/{transaction}")

    def try_patch(self, before: Json, after: Json) -> Json:
        path = _path(_among(Ref.of(before), PATCHABLE))
        return self._send("PATCH", path, merge_patch(before, after), FORWARD, "dry-run", dryRun="All")

    def try_create(self, body: Json) -> Json:
        ref = _among(Ref.of(body), CREATABLE)
        return self._send("POST", path_to(ref.group_kind, ref.namespace), body, FORWARD, "dry-run", dryRun="All")

    def try_evict(self, pod: Json) -> None:
        self._evict(pod, {"dryRun": ["All"]}, f"{FORWARD}/dry-run", {"dryRun": "All"})

    def _evict(self, pod: Json, options: Json, agent: str, query: Json | None = None) -> None:
        ref = _among(Ref.of(pod), frozenset({"Pod"}))
        metadata = {"name": ref.name, "namespace": ref.namespace}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
        self._connection.request("POST", f"{_path(ref)}/eviction", query, body, agent)

    def _send(self, method: str, path: str, body: Json, manager: str, transaction: str, **options: str) -> Json:
        query = {"fieldManager": manager, "fieldValidation": "Strict", **options}
        return self._connection.json(method, path, query, body, f"{manager}/{transaction}")


def _among(ref: Ref, kinds: frozenset[str]) -> Ref:
    if ref.kind not in kinds:
        raise RefusedError(f"Pawl never makes this kind of request for a {ref.kind}")
    return ref


def _path(ref: Ref) -> str:
    return path_to(ref.group_kind, ref.namespace, ref.name)


def _identity(obj: Json) -> Json:
    return {key: obj["metadata"][key] for key in ("uid", "resourceVersion")}
