"""Asks the API server who we are and what we may do. Both reviews are a POST, and neither stores anything."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.domain.objects import dig
from pawl.tools.kube.connection import Credentials, KubeConnection
from pawl.tools.kube.resources import ApiResource, built_in

AUTHENTICATION, AUTHORIZATION = "authentication.k8s.io/v1", "authorization.k8s.io/v1"
REVIEWS_AT_ONCE = 4


@dataclass(frozen=True)
class Permission:
    """An RBAC permission: one verb on one kind of resource."""

    verb: str
    kind: str
    subresource: str = ""
    name: str = ""
    """The name of the only object that it is needed for, as in `resourceNames`."""
    served_as: ApiResource | None = None
    """From API discovery, for a kind whose group and plural Pawl does not know by itself."""

    @property
    def group(self) -> str:
        return (self.served_as or built_in(self.kind)).group

    @property
    def plural(self) -> str:
        return (self.served_as or built_in(self.kind)).plural

    @property
    def resource(self) -> str:
        """The resource as kubectl spells it, such as `deployments.apps`."""
        return "/".join(filter(None, [".".join(filter(None, [self.plural, self.group])), self.subresource]))


class AccessReviewer:
    def __init__(self, credentials: Credentials) -> None:
        self._connection = KubeConnection(credentials, frozenset({"POST"}))

    def user(self) -> str:
        """The user name that the API server knows us by. Needs Kubernetes 1.28."""
        question = {"apiVersion": AUTHENTICATION, "kind": "SelfSubjectReview"}
        answer = self._connection.json("POST", f"/apis/{AUTHENTICATION}/selfsubjectreviews", body=question)
        return str(dig(answer, "status", "userInfo", "username", default=""))

    def allows(self, right: Permission, namespace: str) -> bool:
        """Whether we have the permission in a namespace. An empty namespace stands for the whole cluster."""
        attributes = {
            "verb": right.verb,
            "group": right.group,
            "resource": right.plural,
            "subresource": right.subresource,
            "name": right.name,
            "namespace": namespace,
        }
        question = {
            "apiVersion": AUTHORIZATION,
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": attributes},
        }
        # As a dry run, so that nobody who reads the audit log takes it for a write.
        path = f"/apis/{AUTHORIZATION}/selfsubjectaccessreviews"
        return dig(self._connection.json("POST", path, {"dryRun": "All"}, question), "status", "allowed") is True

    def allows_each(self, questions: Sequence[tuple[Permission, str]]) -> list[bool]:
        """Asks about several permissions, each with its namespace."""
        with ThreadPoolExecutor(REVIEWS_AT_ONCE) as pool:
            return list(pool.map(lambda question: self.allows(*question), questions))
