"""The kinds whose paths Pawl knows without API discovery. Secrets are not among them."""

import re

from pawl.domain.errors import UsageError

# kind: (API group and version, plural, namespaced)
RESOURCES = {
    "ConfigMap": ("v1", "configmaps", True),
    "ControllerRevision": ("apps/v1", "controllerrevisions", True),
    "DaemonSet": ("apps/v1", "daemonsets", True),
    "Deployment": ("apps/v1", "deployments", True),
    "Event": ("v1", "events", True),
    "HorizontalPodAutoscaler": ("autoscaling/v2", "horizontalpodautoscalers", True),
    "Job": ("batch/v1", "jobs", True),
    "Lease": ("coordination.k8s.io/v1", "leases", True),
    "Namespace": ("v1", "namespaces", False),
    "NetworkPolicy": ("networking.k8s.io/v1", "networkpolicies", True),
    "Node": ("v1", "nodes", False),
    "PersistentVolume": ("v1", "persistentvolumes", False),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims", True),
    "Pod": ("v1", "pods", True),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets", True),
    "ReplicaSet": ("apps/v1", "replicasets", True),
    "ResourceQuota": ("v1", "resourcequotas", True),
    "RoleBinding": ("rbac.authorization.k8s.io/v1", "rolebindings", True),
    "Service": ("v1", "services", True),
    "StatefulSet": ("apps/v1", "statefulsets", True),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses", False),
    "MutatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", "mutatingwebhookconfigurations", False),
    "ValidatingWebhookConfiguration": ("admissionregistration.k8s.io/v1", "validatingwebhookconfigurations", False),
    "Application": ("argoproj.io/v1alpha1", "applications", True),
    "ClusterRole": ("rbac.authorization.k8s.io/v1", "clusterroles", False),
    "ClusterRoleBinding": ("rbac.authorization.k8s.io/v1", "clusterrolebindings", False),
    "CronJob": ("batch/v1", "cronjobs", True),
    "EndpointSlice": ("discovery.k8s.io/v1", "endpointslices", True),
    "Ingress": ("networking.k8s.io/v1", "ingresses", True),
    "IngressClass": ("networking.k8s.io/v1", "ingressclasses", False),
    "LimitRange": ("v1", "limitranges", True),
    "PriorityClass": ("scheduling.k8s.io/v1", "priorityclasses", False),
    "ReplicationController": ("v1", "replicationcontrollers", True),
    "Role": ("rbac.authorization.k8s.io/v1", "roles", True),
    "RuntimeClass": ("node.k8s.io/v1", "runtimeclasses", False),
    "ServiceAccount": ("v1", "serviceaccounts", True),
}
SHORT_NAMES = {
    "cm": "ConfigMap",
    "deploy": "Deployment",
    "ds": "DaemonSet",
    "hpa": "HorizontalPodAutoscaler",
    "po": "Pod",
    "pv": "PersistentVolume",
    "sts": "StatefulSet",
    "svc": "Service",
}

NAME_PATTERN = r"^[a-z0-9][-a-z0-9.]{0,252}$"


def is_namespaced(kind: str) -> bool:
    return RESOURCES[kind][2]


def kind_named(word: str) -> str:
    """The kind that kubectl would take `word` for."""
    bare, _, group = word.lower().partition(".")
    for kind, (api_version, plural, _) in RESOURCES.items():
        own, _, version = api_version.rpartition("/")
        is_in_group = own.startswith(group.removeprefix(version).removeprefix("."))
        if is_in_group and (bare in (kind.lower(), plural) or SHORT_NAMES.get(bare) == kind):
            return kind
    raise UsageError(f"Pawl does not work with the kind {word!r}")


def checked_name(name: str) -> str:
    # An empty name would address the whole collection, and a slash some other object.
    if not re.fullmatch(NAME_PATTERN, name):
        raise UsageError(f"{name[:80]!r} is not a valid Kubernetes name")
    return name


def path_to(kind: str, namespace: str = "", name: str | None = None) -> str:
    if kind not in RESOURCES:
        raise UsageError(f"Pawl does not work with the kind {kind!r}")
    version, plural, namespaced = RESOURCES[kind]
    root = "/api/v1" if version == "v1" else f"/apis/{version}"
    scope = f"/namespaces/{checked_name(namespace)}" if namespaced and (namespace or name is not None) else ""
    return f"{root}{scope}/{plural}" + ("" if name is None else f"/{checked_name(name)}")
