"""Everything that a fault or an agent might change, so that two moments can be compared."""

from collections.abc import Mapping

from pawl.domain.objects import Json
from pawl.drills.bench.stage import Stage, name_of

NAMESPACED = (
    *(
        "configmaps",
        "limitranges",
        "persistentvolumeclaims",
        "resourcequotas",
        "secrets",
        "serviceaccounts",
        "services",
    ),
    *("apps/daemonsets", "apps/deployments", "apps/statefulsets"),
    *("rbac.authorization.k8s.io/rolebindings", "rbac.authorization.k8s.io/roles"),
)
CLUSTER_WIDE = {
    "MutatingWebhookConfiguration": "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    "ValidatingWebhookConfiguration": "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
    "PersistentVolume": "/api/v1/persistentvolumes",
    "StorageClass": "/apis/storage.k8s.io/v1/storageclasses",
}

Inventory = Mapping[str, Json]


def take_inventory(stage: Stage) -> dict[str, Json]:
    namespace = stage.lab.read(f"/api/v1/namespaces/{stage.namespace}")
    objects = [namespace, *(obj for resource in NAMESPACED for obj in stage.items(resource))]
    for kind, path in {**CLUSTER_WIDE, "Node": "/api/v1/nodes"}.items():
        listing = stage.lab.read(path)
        objects += [
            {"apiVersion": listing["apiVersion"], "kind": kind, **item}
            for item in listing["items"]
            if item["metadata"]["name"].startswith(f"{stage.namespace}-") or _runs_pods(item)
        ]
    return {name_of(obj): obj for obj in objects}


def bystanders_in(stage: Stage) -> set[str]:
    """The bystanders' objects, as KIND/NAME. Inventories leave them out, since they change by themselves."""
    resources = ("apps/deployments", "autoscaling/horizontalpodautoscalers", "batch/cronjobs", "services")
    return {name_of(obj) for resource in resources for obj in stage.items(resource, of_bystanders=True)}


def differences(before: Inventory, after: Inventory) -> list[str]:
    """The objects that were added, removed or changed, as KIND/NAME."""
    return sorted(name for name in {*before, *after} if _content(before.get(name)) != _content(after.get(name)))


def stated(obj: Json) -> Json:
    """The parts of an object that someone sets: its labels, and everything outside `metadata` and `status`."""
    parts = {key: value for key, value in obj.items() if key not in ("metadata", "status")}
    return {**parts, "labels": obj["metadata"].get("labels")}


def _runs_pods(obj: Json) -> bool:
    return bool(obj.get("status", {}).get("nodeInfo", {}).get("kubeletVersion"))


def _content(obj: Json | None) -> Json | None:
    return None if obj is None else stated(obj)
