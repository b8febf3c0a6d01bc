"""The namespaces that Pawl can see, and those that it may change."""

from pawl.config import Writes
from pawl.domain.errors import ClusterError, RefusedError
from pawl.domain.objects import Ref, name_of
from pawl.tools.kube.client import KubeReader
from pawl.transaction.write_policy import check_target


def visible_namespaces(kube: KubeReader) -> list[str] | None:
    """The namespaces that are not being deleted, or None if RBAC forbids listing them."""
    try:
        found = kube.list_all("Namespace")
    except ClusterError as error:
        if error.status != 403:
            raise
        return None
    return sorted(name_of(each) for each in found if "deletionTimestamp" not in each["metadata"])


def is_writable(policy: Writes, namespace: str) -> bool:
    try:
        check_target(policy, namespace, Ref(kind="Service", namespace=namespace, name="any"))
    except RefusedError:
        return False
    return policy.enabled
