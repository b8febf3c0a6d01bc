"""Removes a problem from the lab. It needs nothing of the problem, so it also works after a crash."""

import json

from pawl.domain.objects import Json, Value
from pawl.drills.bench.desk import OFFICE
from pawl.drills.bench.inventory import CLUSTER_WIDE
from pawl.drills.lab import Lab, LabError, wait_until

CLUSTER_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"


class Footprint(Value):
    """What to remove or restore after a problem. It is saved to a file, for the next process if this one dies."""

    namespace: str
    nodes: dict[str, Json] = {}
    """What to restore, where the problem or its agent may change nodes."""


def footprint_of(lab: Lab, namespace: str, alone: bool) -> Footprint:
    nodes = lab.read("/api/v1/nodes")["items"] if alone else []
    return Footprint(namespace=namespace, nodes={node["metadata"]["name"]: _settings(node) for node in nodes})


def clear(lab: Lab, footprint: Footprint) -> None:
    """Deletes the namespace and the cluster-wide objects named after it, and restores the nodes."""
    namespace = footprint.namespace
    for path in (*CLUSTER_WIDE.values(), CLUSTER_BINDINGS):
        names = [item["metadata"]["name"] for item in lab.read(path)["items"]]
        for name in (name for name in names if name.startswith(f"{namespace}-")):
            _delete(lab, f"{path}/{name}")
    _delete(lab, f"/api/v1/namespaces/{OFFICE}/serviceaccounts/{namespace}")
    _delete(lab, f"/api/v1/namespaces/{namespace}")
    pods = f"/api/v1/namespaces/{namespace}/pods"

    def is_empty() -> bool:
        # The namespace controller would start deleting the pods only 5 s later.
        _delete(lab, f"{pods}?gracePeriodSeconds=1")
        left = [pod["metadata"] for pod in lab.read(pods)["items"]]
        for name in (metadata["name"] for metadata in left if metadata.get("finalizers")):
            lab.kubectl("patch", "pod", name, "-n", namespace, "--patch", '{"metadata": {"finalizers": null}}')
        return not left

    wait_until(is_empty, f"the pods in {namespace} to go", interval=0.7)
    for node in lab.read("/api/v1/nodes")["items"]:
        name = node["metadata"]["name"]
        if (before := footprint.nodes.get(name)) and before != _settings(node):
            change = [{"op": "add", "path": path, "value": value} for path, value in before.items()]
            lab.kubectl("patch", "node", name, "--type=json", "--patch", json.dumps(change))


def _settings(node: Json) -> Json:
    return {
        "/metadata/labels": node["metadata"]["labels"],
        "/spec/taints": node["spec"].get("taints", []),
        "/spec/unschedulable": node["spec"].get("unschedulable", False),
    }


def _delete(lab: Lab, path: str) -> None:
    response = lab.request(path, "DELETE")
    if not response.ok and response.status_code not in (404, 409):  # It is gone, or on its way.
        raise LabError(f"could not delete {path}: {response.text.strip()[:200]}")
