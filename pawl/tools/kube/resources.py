"""The kinds whose paths Pawl knows without API discovery. Secrets are not among them."""

import re
from dataclasses import dataclass
from urllib.parse import quote

from pawl.domain.errors import UsageError
from pawl.domain.objects import BUILT_IN_GROUPS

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


@dataclass(frozen=True)
class ApiResource:
    kind: str
    group: str
    version: str
    plural: str
    namespaced: bool
    names: frozenset[str] = frozenset()
    verbs: frozenset[str] = frozenset({"get", "list", "watch"})

    @property
    def is_custom(self) -> bool:
        return self.group not in BUILT_IN_GROUPS

    @property
    def group_kind(self) -> str:
        return f"{self.kind}.{self.group}" if self.is_custom else self.kind

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def path(self, namespace: str, name: str | None = None) -> str:
        """The path of one object, or of a collection. An empty namespace stands for all of them."""
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        scope = f"/namespaces/{_segment(namespace)}" if self.namespaced and (namespace or name is not None) else ""
        return f"{root}{scope}/{self.plural}" + ("" if name is None else f"/{_segment(name)}")


def built_in(kind: str) -> ApiResource:
    api_version, plural, namespaced = RESOURCES[kind]
    group, _, version = api_version.rpartition("/")
    return ApiResource(kind, group, version, plural, namespaced)


def _segment(name: str) -> str:
    """Quotes a name for a URL path. Refuses a slash or a dot, which could lead elsewhere, as to a pod's proxy."""
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise UsageError(f"{name[:80]!r} is not a valid Kubernetes name")
    return quote(name, safe="")
