"""Actions that change a ConfigMap, and restart the workloads that would not see the change otherwise."""

from typing import Annotated

from pydantic import Field

from pawl.actions.action import ActionContext, BaseAction, patch
from pawl.actions.conflicts import asks_for_restarts, has_been_restarted_for
from pawl.actions.rollouts import RESTART_PATH, restarted, rollout
from pawl.domain.credentials.names import is_a_credential
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json, Ref, dig
from pawl.domain.plans import BlastRadius, Step
from pawl.domain.redaction import redact
from pawl.evidence.workloads import status_of

CONTROLLER_REACTION = 10
"""Seconds for a controller that watches a ConfigMap to begin its restart."""
Key = Annotated[str, Field(pattern=r"^[-._a-zA-Z0-9]{1,253}$")]


class ConfigMapFlagSet(BaseAction):
    """Set one key of a ConfigMap, and restart the workloads that would not notice otherwise."""

    action = "k8s.configmap_flag_set"
    kinds = ("ConfigMap",)
    paths = ("data", RESTART_PATH)

    key: Key
    value: str | None
    restart: bool | None = None

    def step(self, context: ActionContext, target: Ref) -> Step:
        configmap, call = context.get(target), self.on(target)
        if configmap.get("immutable"):
            raise RefusedError(f"{target} is immutable: it has to be replaced by a new one")
        write = patch(configmap, {**configmap, "data": {**configmap.get("data", {}), self.key: self.value}})
        readers = [c for c in context.evidence.dependencies.consumers_of(target.name) if c.reads(self.key)]
        # A crashing pod would read the file only after its back-off, which grows to five minutes.
        need_restart = {
            c.workload for c in readers if not c.live or status_of(context.view, context.get(c.workload)).problems
        }
        users = {consumer.workload for consumer in readers}
        chosen = {None: need_restart, True: users, False: set()}[self.restart] if write.changes else set()
        delegated = {ref for ref in users if write.changes and self._controller_restarts(context, ref, configmap)}
        workloads = [context.get(ref) for ref in sorted(chosen | delegated, key=str)]
        restarts = [rollout(context, call, w, restarted(w, context.view.taken_at)) for w in workloads]
        ours = [restart for restart in restarts if restart.rollouts[0] not in delegated]
        refreshes = [w.model_copy(update={"refresh": True}) for restart in ours for w in restart.writes]
        live = users - chosen - delegated
        reaction = CONTROLLER_REACTION if delegated else 0
        propagation = max(context.timing.config_propagation if live else 0, reaction)
        return Step(
            call=call,
            writes=[write, *refreshes],
            blast_radius=BlastRadius(
                pods_replaced=sum(restart.blast_radius.pods_replaced for restart in restarts),
                down_at_once=max((restart.blast_radius.down_at_once for restart in restarts), default=0),
                callers=context.callers_of(target),
                last_replica=any(restart.blast_radius.last_replica for restart in restarts),
            ),
            rollouts=list(map(Ref.of, workloads)),
            propagation=propagation,
            lands_early=len(live) == 1 and not delegated,
            lands_in=max([propagation, *(r.lands_in + reaction for r in restarts)]),
            warnings=[
                f"another controller restarts {ref} when {target} changes, so Pawl waits for that, after an undo too"
                for ref in sorted(delegated, key=str)
            ],
        )

    def _controller_restarts(self, context: ActionContext, reader: Ref, configmap: Json) -> bool:
        workload = context.get(reader)
        if workload["kind"] == "StatefulSet" and status_of(context.view, workload).problems:
            return False  # A new template alone would not free its stuck pod.
        # An annotation may be there without its controller, so it does not overrule `restart=true`.
        asks = asks_for_restarts(workload, configmap) and not self.restart
        return asks or has_been_restarted_for(workload, configmap)


class ConfigMapEdit(BaseAction):
    """Replace one passage of a file in a ConfigMap, and restart the workloads that would not notice otherwise."""

    action = "k8s.configmap_edit"
    kinds = ConfigMapFlagSet.kinds
    paths = ConfigMapFlagSet.paths

    key: Key
    old: str = Field(min_length=1)
    new: str
    restart: bool | None = None

    def step(self, context: ActionContext, target: Ref) -> Step:
        text = dig(context.get(target), "data", self.key, default="")
        # Credentials are left out of the search, or the error below would confirm guesses at them.
        variables = context.evidence.credential_variables.get(target.name, {}).get(self.key, [])
        readable = "" if is_a_credential(text, variables) else redact(text, self.key)
        if readable.count(self.old) != 1 or text.count(self.old) != 1:
            raise UsageError(f"old= has to occur exactly once in {self.key} of {target}, outside any credential")
        whole = ConfigMapFlagSet(key=self.key, value=text.replace(self.old, self.new), restart=self.restart)
        return whole.step(context, target).model_copy(update={"call": self.on(target)})
