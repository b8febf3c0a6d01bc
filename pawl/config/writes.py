"""Where Pawl may write."""

from typing import Any, Literal

from pydantic import model_validator

from pawl.config.section import Namespace, Section


class Writes(Section):
    enabled: bool = True
    namespaces: list[Namespace] | None = None
    protected_namespaces: list[str] = ["kube-*", "openshift*", "*-system"]
    cluster_objects: bool | list[Literal["Node", "PersistentVolume"]] = False
    lease_namespace: Namespace = "default"

    @model_validator(mode="before")
    @classmethod
    def _namespaces_are_not_blank(cls, given: Any) -> Any:
        """Rejects a blank list. It would mean every namespace, a surprise after commenting out the last entry."""
        if isinstance(given, dict) and "namespaces" in given and given["namespaces"] is None:
            raise ValueError(
                "`namespaces` is blank: give `[]` to allow none, or remove the key to allow all but the protected ones"
            )
        return given
