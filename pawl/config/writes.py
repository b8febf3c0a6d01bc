"""Where Pawl may write."""

from typing import Literal

from pawl.config.section import Namespace, Section


class Writes(Section):
    enabled: bool = True
    namespaces: list[Namespace] | None = None
    protected_namespaces: list[str] = ["kube-*", "openshift*", "*-system"]
    cluster_objects: bool | list[Literal["Node", "PersistentVolume"]] = True
    lease_namespace: Namespace = "default"
