from pydantic import Field

from pawl.actions.action import Action, Scene
from pawl.actions.k8s.configmap_flag_set import ConfigMapFlagSet, Key
from pawl.domain.credentials.variables import is_a_credential
from pawl.domain.errors import UsageError
from pawl.domain.objects import Ref, dig
from pawl.domain.plans import Step
from pawl.domain.redaction import redact


class ConfigMapEdit(Action):
    """Replace one passage of a file in a ConfigMap, and restart the workloads that would not notice otherwise."""

    action = "k8s.configmap_edit"
    kinds = ConfigMapFlagSet.kinds
    paths = ConfigMapFlagSet.paths

    key: Key
    old: str = Field(min_length=1)
    new: str
    restart: bool | None = None

    def step(self, scene: Scene, target: Ref) -> Step:
        text = dig(scene.get(target), "data", self.key, default="")
        # Credentials are left out of the search, or the error below would confirm guesses at them.
        variables = scene.evidence.credential_variables.get(target.name, {}).get(self.key, [])
        readable = "" if is_a_credential(text, variables) else redact(text, self.key)
        if readable.count(self.old) != 1 or text.count(self.old) != 1:
            raise UsageError(f"old= has to occur exactly once in {self.key} of {target}, outside any credential")
        whole = ConfigMapFlagSet(key=self.key, value=text.replace(self.old, self.new), restart=self.restart)
        return whole.step(scene, target).model_copy(update={"call": self.on(target)})
