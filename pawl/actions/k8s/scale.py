from copy import deepcopy

from pydantic import Field

from pawl.actions.action import Action, Scene, patch
from pawl.actions.irreplaceable import final, guarded
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Ref, dig
from pawl.domain.plans import BlastRadius, Step, Write
from pawl.sensing.pods import is_serving
from pawl.sensing.workloads import wanted_replicas

AUTOSCALER_PERIOD = 20
"""Seconds for an autoscaler to act on its new bounds."""


class Scale(Action):
    """Set the number of replicas, or the bounds of the autoscaler that owns it."""

    action = "k8s.scale"
    kinds = ("Deployment", "StatefulSet")
    paths = ("spec.replicas", "spec.minReplicas", "spec.maxReplicas")

    replicas: int = Field(ge=0, le=1000)

    def step(self, scene: Scene, target: Ref) -> Step:
        workload, view = scene.get(target), scene.view
        present = wanted_replicas(workload)
        deletes_claims = dig(workload, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete"
        if deletes_claims and self.replicas < present:
            raise RefusedError(f"{target} deletes its pods' volumes when it is scaled down")
        serving = [pod for pod in view.pods_of(workload) if is_serving(pod, view.taken_at)]
        # An autoscaler does nothing while its target is at zero, and cannot take it there.
        autoscaler = view.autoscaler_of(workload)
        direct = not (autoscaler and present and self.replicas)
        writes = [self._bounds(autoscaler, present)] if autoscaler and self.replicas else []
        if direct:
            writes.append(patch(workload, {**workload, "spec": {**workload["spec"], "replicas": self.replicas}}))
        writes = [guarded(view, workload, write, serving if self.replicas < present else []) for write in writes]
        if deletes_claims and workload["spec"].get("volumeClaimTemplates"):
            writes = [final(write, "scaling down again would delete the new pods' volumes") for write in writes]
        propagation = 0 if direct else AUTOSCALER_PERIOD
        adds_claims = self.replicas > present and workload["spec"].get("volumeClaimTemplates") and not deletes_claims
        left_by_an_undo = {
            f"an undo restores the autoscaler's bounds, and leaves the count of {target} to it": not direct,
            f"an undo keeps the volume claims of the new pods of {target}, with what they have written": adds_claims,
        }
        return Step(
            call=self.on(target),
            writes=writes,
            blast_radius=BlastRadius(
                down_at_once=max(0, len(serving) - self.replicas),
                pods_added=max(0, self.replicas - present),
                callers=scene.callers_of(target),
                last_replica=bool(serving) and not self.replicas,
            ),
            rollouts=[target],
            propagation=propagation,
            lands_in=propagation + scene.rollout_time(workload),
            warnings=[warning for warning, applies in left_by_an_undo.items() if applies],
        )

    def _bounds(self, autoscaler: Json, present: int) -> Write:
        after = deepcopy(autoscaler)
        low, high = after["spec"].get("minReplicas", 1), after["spec"]["maxReplicas"]
        after["spec"]["minReplicas"] = self.replicas if 0 < present < self.replicas else min(low, self.replicas)
        after["spec"]["maxReplicas"] = self.replicas if self.replicas < present else max(high, self.replicas)
        return patch(autoscaler, after)
