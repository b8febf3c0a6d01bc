"""The namespaces that Pawl can see, and those that it may change."""

from collections.abc import Callable

from pawl.config import Writes
from pawl.domain.errors import NotFoundError, RefusedError, suppress_status
from pawl.domain.objects import Json, Ref, name_of
from pawl.evidence.cluster_state import is_gone
from pawl.ledger.ledger import Ledger
from pawl.tools.kube.client import KubeReader
from pawl.transaction.write_policy import check_target


def list_if_allowed(kube: KubeReader, kind: str, namespace: str = "") -> list[Json] | None:
    """The objects of a kind, or None if RBAC forbids listing them."""
    with suppress_status(403):
        return kube.list_all(kind, namespace)
    return None


def visible_namespaces(kube: KubeReader) -> list[str] | None:
    """The namespaces that are not being deleted, or None if RBAC forbids listing them."""
    if (found := list_if_allowed(kube, "Namespace")) is None:
        return None
    return sorted(name_of(each) for each in found if "deletionTimestamp" not in each["metadata"])


def check_exists(ledger: Ledger, cluster: str, namespace: str, kube: Callable[[], KubeReader]) -> None:
    """Refuses a mistyped namespace. `kube` is called only for one that Pawl has never seen."""
    if not ledger.has_seen(cluster, namespace) and is_gone(kube(), namespace):
        raise NotFoundError(f"there is no namespace {namespace}")


def is_writable(policy: Writes, namespace: str) -> bool:
    try:
        check_target(policy, namespace, Ref(kind="Service", namespace=namespace, name="any"))
    except RefusedError:
        return False
    return policy.enabled
