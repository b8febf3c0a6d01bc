from typing import Annotated, Any, Literal

from pydantic import Field

from pawl.actions.rollouts import POD_SPEC, TemplateAction, container_paths
from pawl.domain.errors import UsageError
from pawl.domain.objects import Json

Name = Annotated[str, Field(pattern=r"^[a-z0-9][-a-z0-9.]{0,252}$")]
REFERENCES = {
    "claim": {"persistentVolumeClaim": "claimName"},
    "configmap": {"configMap": "name", "configMapRef": "name", "configMapKeyRef": "name"},
}


class SourceSet(TemplateAction):
    """Point the pods at another ConfigMap or volume claim, wherever they name the old one."""

    action = "k8s.source_set"
    paths = (f"{POD_SPEC}.volumes", *container_paths("env", "envFrom"))

    kind: Literal["claim", "configmap"]
    old: Name
    new: Name

    def edit(self, template: Json) -> None:
        if not self._rename(template["spec"]):
            raise UsageError(f"the pods name no {self.kind} {self.old}")

    def _rename(self, node: Any) -> int:
        if isinstance(node, list):
            return sum(map(self._rename, node))
        if not isinstance(node, dict):
            return 0
        named = [(node[key], field) for key, field in REFERENCES[self.kind].items() if key in node]
        matching = [(reference, field) for reference, field in named if reference.get(field) == self.old]
        for reference, field in matching:
            reference[field] = self.new
        return len(matching) + sum(map(self._rename, node.values()))
