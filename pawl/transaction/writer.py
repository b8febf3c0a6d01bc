"""The only client that can change the cluster. It can patch, create, delete and evict, and cannot address a Secret."""

from dataclasses import replace

from pawl.domain.diff import merge_patch
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Ref
from pawl.evidence.managed_by import CREATED_BY, REPAIRER, UNDOER
from pawl.tools.kube.access_review import AccessReviewer
from pawl.tools.kube.connection import Credentials, KubeConnection
from pawl.tools.kube.discovery import DiscoveryClient
from pawl.tools.kube.resources import built_in

FORWARD, BACKWARD, FENCE = REPAIRER, UNDOER, "pawl-fence"
"""The field managers of a change, of its undo, and of writes that leave the spec as it is."""


class Writer:
    """Sends writes. `manager` is the field manager, and with `transaction` the user agent that the audit log shows."""

    def __init__(self, credentials: Credentials, discovery: DiscoveryClient) -> None:
        self._connection = KubeConnection(credentials, frozenset({"PATCH", "POST", "DELETE"}))
        self._discovery = discovery
        self.access = AccessReviewer(credentials)

    def patch(self, before: Json, after: Json, manager: str, transaction: str) -> Json:
        """Patches `before` into `after`. Fails with 409 unless the object is still exactly `before`."""
        body = merge_patch(before, after)
        body["metadata"] = {**body.get("metadata", {}), **_identity(before)}
        return self._send("PATCH", self._path(before), body, manager, transaction)

    def create(self, body: Json, manager: str, transaction: str) -> Json:
        annotations = {**body["metadata"].get("annotations", {}), CREATED_BY: transaction}
        marked = {**body, "metadata": {**body["metadata"], "annotations": annotations}}
        return self._send("POST", self._path(body, collection=True), marked, manager, transaction)

    def delete(self, obj: Json, manager: str, transaction: str) -> None:
        """Deletes an object, but only if this transaction created it."""
        if obj["metadata"].get("annotations", {}).get(CREATED_BY) != transaction:
            raise RefusedError(f"{Ref.of(obj)} was not created by {transaction}")
        options = {"preconditions": _identity(obj), "propagationPolicy": "Background"}
        self._connection.request("DELETE", self._path(obj), None, options, f"{manager}/{transaction}")

    def evict(self, pod: Json, manager: str, transaction: str) -> None:
        self._evict(pod, {"preconditions": _identity(pod)}, f"{manager}/{transaction}")

    def try_patch(self, before: Json, after: Json) -> Json:
        path = self._path(before)
        return self._send("PATCH", path, merge_patch(before, after), FORWARD, "dry-run", dryRun="All")

    def try_create(self, body: Json) -> Json:
        return self._send("POST", self._path(body, collection=True), body, FORWARD, "dry-run", dryRun="All")

    def try_evict(self, pod: Json) -> None:
        self._evict(pod, {"dryRun": ["All"]}, f"{FORWARD}/dry-run", {"dryRun": "All"})

    def _evict(self, pod: Json, options: Json, agent: str, query: Json | None = None) -> None:
        ref = Ref.of(pod)
        metadata = {"name": ref.name, "namespace": ref.namespace}
        body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
        self._connection.request(
            "POST", f"{built_in('Pod').path(ref.namespace, ref.name)}/eviction", query, body, agent
        )

    def _path(self, obj: Json, collection: bool = False) -> str:
        """The path at the object's own API version, since another may spell its fields differently."""
        ref = Ref.of(obj)
        resource = replace(self._discovery.of_kind(ref.group_kind), version=obj["apiVersion"].rpartition("/")[2])
        return resource.path(ref.namespace, None if collection else ref.name)

    def _send(self, method: str, path: str, body: Json, manager: str, transaction: str, **options: str) -> Json:
        query = {"fieldManager": manager, "fieldValidation": "Strict", **options}
        return self._connection.json(method, path, query, body, agent=f"{manager}/{transaction}")


def _identity(obj: Json) -> Json:
    return {key: obj["metadata"][key] for key in ("uid", "resourceVersion")}
