"""The presets of `k8s.patch` for a ConfigMap."""

from typing import Annotated

from pydantic import Field

from pawl.actions.action import ActionContext
from pawl.actions.k8s.patch import Edit
from pawl.actions.rollouts import RESTART_PATH
from pawl.actions.steps import PatchAction
from pawl.domain.field_paths import put
from pawl.domain.objects import Json

Key = Annotated[str, Field(pattern=r"^[-._a-zA-Z0-9]{1,253}$")]


class ConfigMapFlagSet(PatchAction):
    """Set one key of a ConfigMap, and restart the workloads that would not notice otherwise."""

    action = "k8s.configmap_flag_set"
    kinds = ("ConfigMap",)
    paths = ("data", RESTART_PATH)

    key: Key
    value: str | None
    restart: bool | None = None

    def edit(self, configmap: Json, context: ActionContext) -> None:
        put(configmap, ("data", self.key), self.value)


class ConfigMapEdit(PatchAction):
    """Replace one passage of a file in a ConfigMap, and restart the workloads that would not notice otherwise."""

    action = "k8s.configmap_edit"
    kinds = ConfigMapFlagSet.kinds
    paths = ConfigMapFlagSet.paths

    key: Key
    old: str = Field(min_length=1)
    new: str
    restart: bool | None = None

    def edit(self, configmap: Json, context: ActionContext) -> None:
        Edit(path=f'data["{self.key}"]', old=self.old, new=self.new).apply_to(configmap, context)
