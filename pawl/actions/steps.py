"""Turns an edit of any object into a step: its writes, what they disturb, and whether an undo can take them back."""

from abc import abstractmethod
from copy import deepcopy

from pawl.actions.action import ActionContext, BaseAction, patch
from pawl.actions.conflicts import asks_for_restarts, check_not_draining, has_been_restarted_for
from pawl.actions.rollouts import (
    RESTART_PATH,
    as_restart,
    mark_irreplaceable_pods,
    mark_irreversible,
    restarted,
    rollout,
)
from pawl.domain.diff import Change, apply
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dicts_in, dig, group_kind_of
from pawl.domain.plans import ActionCall, BlastRadius, Step, Write
from pawl.evidence.history import earlier_versions_of
from pawl.evidence.pods import is_serving
from pawl.evidence.workloads import status_of, wanted_replicas

CONTROLLER_REACTION = 10
"""Seconds for a controller that watches a ConfigMap to begin its restart."""
AUTOSCALER_PERIOD = 20
"""Seconds for an autoscaler to act on its new bounds."""
SECONDS_TO_TAKE_EFFECT = {"Service": 3, "Node": 45, "PersistentVolume": 60}
"""Seconds for every node's proxy to follow a Service, and for pods to start on a node or with a volume."""
IDENTITY = ("apiVersion", "kind", "metadata.name", "metadata.namespace")
ROLLOUT_FIELDS = ("spec.template", "spec.paused", "spec.strategy", "spec.updateStrategy")
"""The fields that start a rollout, or that let an unfinished one stop more pods."""
ONE_WAY = (
    ("ConfigMap", ("immutable",), "an immutable ConfigMap cannot be made mutable again"),
    ("Job", ("spec",), "what a Job has done cannot be taken back"),
    ("PersistentVolume", ("spec.claimRef",), "a claim that has bound cannot be unbound"),
    ("PersistentVolumeClaim", ("spec",), "a claim cannot shrink, or give up its class or its volume"),
    ("Pod", ("spec",), "a running pod cannot be put back as it was"),
)
"""The fields that Kubernetes lets change in one direction only, or whose change acts at once and for good."""


class PatchAction(BaseAction):
    """The base of `k8s.patch` and its presets, which only say how to edit the target.

    One with the parameter `restart` can say whether a ConfigMap's readers are restarted.
    """

    @abstractmethod
    def edit(self, obj: Json, context: ActionContext, /) -> None: ...

    def step(self, context: ActionContext, target: Ref) -> Step:
        before, call = context.get(target), self.on(target)
        self.edit(after := deepcopy(before), context)
        _check_is_the_same_object(before, after)
        if target.group_kind in WORKLOAD_KINDS:
            step = _of_workload(context, call, before, after)
            in_template = [change for change in step.writes[0].changes if change.lies_within(["spec.template"])]
            if self.paths is None and in_template and all(_touches([change], RESTART_PATH) for change in in_template):
                step = as_restart(step)
        elif target.group_kind == "ConfigMap":
            step = _of_configmap(context, call, before, patch(before, after), getattr(self, "restart", None))
        else:
            step = _of_other_kinds(context, call, before, after)
        return step.model_copy(update={"writes": list(map(_marked_if_one_way, step.writes))})


def _check_is_the_same_object(before: Json, after: Json) -> None:
    fixed = (*IDENTITY, "metadata.uid", "metadata.resourceVersion", "metadata.generation", "metadata.managedFields")
    for field in (*fixed, "metadata.creationTimestamp", "metadata.deletionTimestamp"):
        if dig(before, *field.split(".")) != dig(after, *field.split(".")):
            raise RefusedError(f"{field} of {Ref.of(before)} is immutable, or is kept by the API server")


def _marked_if_one_way(write: Write) -> Write:
    for change in write.changes:
        for kind, paths, reason in ONE_WAY:
            if write.target.group_kind == kind and change.lies_within(paths):
                return mark_irreversible(write, reason)
        if change.field == "spec.type" and change.old == "LoadBalancer" and write.target.group_kind == "Service":
            return mark_irreversible(write, "a new load balancer would have another address")
        if any(None in each.values() for each in dicts_in(change.old)):
            return mark_irreversible(write, f"{change.field} holds a null, which no patch can put back")
    return write


def _touches(changes: list[Change], *paths: str) -> bool:
    return any(change.lies_within(paths) for change in changes)


def _of_workload(context: ActionContext, call: ActionCall, before: Json, after: Json) -> Step:
    old, new = (dig(each, "spec", "template", "spec") for each in (before, after))
    if not new:
        raise UsageError(f"{call.target} has to keep a pod template")
    if new.get("serviceAccountName") != old.get("serviceAccountName") == new.get("serviceAccount"):
        new.pop("serviceAccount", None)  # The API server would restore the name from this deprecated alias.
    changes = patch(before, after).changes
    scales = call.target.kind != "DaemonSet" and _touches(changes, "spec.replicas")
    if _touches(changes, "spec.ordinals") and _deletes_claims(before):
        raise RefusedError(f"{call.target} deletes the volumes of the pods whose ordinals it gives up")
    rest = apply(before, [change for change in changes if not (scales and change.lies_within(["spec.replicas"]))])
    if _touches(changes, *ROLLOUT_FIELDS):
        step = rollout(context, call, before, rest)
    else:
        step = context.step_without_rollout(call, patch(before, rest), CONTROLLER_REACTION)
    if not scales:
        return step
    scaled = scaling(context, call, rest, wanted_replicas(after))
    return _joined(context, [step, scaled]) if step.writes[0].changes else scaled


def _joined(context: ActionContext, steps: list[Step]) -> Step:
    radii, call = [step.blast_radius for step in steps], steps[0].call
    return Step(
        call=call,
        writes=[write for step in steps for write in step.writes],
        blast_radius=BlastRadius(
            pods_replaced=sum(radius.pods_replaced for radius in radii),
            down_at_once=max(radius.down_at_once for radius in radii),
            pods_added=sum(radius.pods_added for radius in radii) if call.target.kind in WORKLOAD_KINDS else 0,
            callers=context.callers_of(call.target),
            last_replica=any(radius.last_replica for radius in radii),
        ),
        rollouts=list(dict.fromkeys(ref for step in steps for ref in step.rollouts)),
        propagation=max(step.propagation for step in steps),
        lands_in=max(step.lands_in for step in steps),
        warnings=[warning for step in steps for warning in step.warnings],
    )


def _deletes_claims(workload: Json) -> bool:
    return bool(dig(workload, "spec", "persistentVolumeClaimRetentionPolicy", "whenScaled") == "Delete")


def scaling(context: ActionContext, call: ActionCall, workload: Json, replicas: int) -> Step:
    """The step that sets a workload's replicas, or the bounds of the autoscaler that owns it."""
    view, target, present = context.view, Ref.of(workload), wanted_replicas(workload)
    deletes_claims, has_claims = _deletes_claims(workload), workload["spec"].get("volumeClaimTemplates")
    if deletes_claims and replicas < present:
        raise RefusedError(f"{target} deletes its pods' volumes when it is scaled down")
    serving = [pod for pod in view.pods_of(workload) if is_serving(pod, view.taken_at)]
    # An autoscaler does nothing while its target is at zero, and cannot take it there.
    autoscaler = view.autoscaler_of(workload)
    direct = not (autoscaler and present and replicas)
    writes = [_new_bounds(autoscaler, present, replicas)] if autoscaler and replicas else []
    if direct:
        writes.append(patch(workload, {**workload, "spec": {**workload["spec"], "replicas": replicas}}))
    writes = [mark_irreplaceable_pods(view, workload, write, serving if replicas < present else []) for write in writes]
    if deletes_claims and has_claims:
        writes = [mark_irreversible(write, "scaling down again would delete the new pods' volumes") for write in writes]
    propagation = 0 if direct else AUTOSCALER_PERIOD
    adds_claims = replicas > present and has_claims and not deletes_claims
    left_by_an_undo = {
        f"an undo restores the autoscaler's bounds, and leaves the count of {target} to it": not direct,
        f"an undo keeps the volume claims of the new pods of {target}, with what they have written": adds_claims,
    }
    return Step(
        call=call,
        writes=writes,
        blast_radius=BlastRadius(
            down_at_once=max(0, len(serving) - replicas),
            pods_added=max(0, replicas - present),
            callers=context.callers_of(target),
            last_replica=bool(serving) and not replicas,
        ),
        rollouts=[target],
        propagation=propagation,
        lands_in=propagation + context.rollout_time(workload),
        warnings=[warning for warning, applies in left_by_an_undo.items() if applies],
    )


def _new_bounds(autoscaler: Json, present: int, replicas: int) -> Write:
    after = deepcopy(autoscaler)
    low, high = after["spec"].get("minReplicas", 1), after["spec"]["maxReplicas"]
    after["spec"]["minReplicas"] = replicas if 0 < present < replicas else min(low, replicas)
    after["spec"]["maxReplicas"] = replicas if replicas < present else max(high, replicas)
    return patch(autoscaler, after)


def autoscaling(context: ActionContext, call: ActionCall, write: Write, after: Json) -> Step:
    """The step for a change to an autoscaler, with the consequences of the scaling that it may cause."""
    spec = after["spec"]
    workload = context.view.find(spec["scaleTargetRef"]["kind"], spec["scaleTargetRef"]["name"])
    if workload is None or group_kind_of(workload) not in WORKLOAD_KINDS or not wanted_replicas(workload):
        return context.step_without_rollout(call, write, AUTOSCALER_PERIOD)
    present, low = wanted_replicas(workload), spec.get("minReplicas", 1)
    if _deletes_claims(workload) and low < present:
        raise RefusedError(f"{Ref.of(workload)} deletes its pods' volumes when it is scaled down")
    step = scaling(context, call, workload, min(max(present, low), spec["maxReplicas"]))
    irreversibility = {name: getattr(step.writes[0], name) for name in ("no_inverse", "endangered")}
    return step.model_copy(
        update={"writes": [write.model_copy(update=irreversibility)], "propagation": AUTOSCALER_PERIOD}
    )


def _of_configmap(context: ActionContext, call: ActionCall, before: Json, write: Write, restart: bool | None) -> Step:
    """The write, and the restarts of the workloads that would not see it otherwise."""
    view, target = context.view, call.target
    keys = [change.path[-1] for change in write.changes if change.lies_within(["data", "binaryData"])]
    if keys and before.get("immutable"):
        raise RefusedError(f"{target} is immutable: it has to be replaced by a new one")
    readers = [c for c in context.evidence.dependencies.consumers_of(target.name) if any(map(c.reads, keys))]
    users = {consumer.workload for consumer in readers}
    # A crashing pod would read the file only after its back-off, which grows to five minutes.
    must_restart = {c.workload for c in readers if not c.live or status_of(view, context.get(c.workload)).problems}
    chosen = {None: must_restart, True: users, False: set()}[restart]
    delegated = {ref for ref in users if _controller_restarts(context, context.get(ref), before, restart)}
    workloads = [context.get(ref) for ref in sorted(chosen | delegated, key=str)]
    restarts = [rollout(context, call, workload, restarted(workload, view.taken_at)) for workload in workloads]
    ours = [step for step in restarts if step.rollouts[0] not in delegated]
    live, reaction = users - chosen - delegated, CONTROLLER_REACTION if delegated else 0
    propagation = max(context.timing.config_propagation if live else 0, reaction)
    return _joined(context, [Step(call=call, writes=[]), *restarts]).model_copy(
        update={
            "writes": [write, *(w.model_copy(update={"refresh": True}) for step in ours for w in step.writes)],
            "propagation": propagation,
            "lands_early": len(live) == 1 and not delegated,
            "lands_in": max([propagation, *(step.lands_in + reaction for step in restarts)]),
            "warnings": [
                f"another controller restarts {ref} when {target} changes, so Pawl waits for that, after an undo too"
                for ref in sorted(delegated, key=str)
            ],
        }
    )


def _controller_restarts(context: ActionContext, workload: Json, configmap: Json, restart: bool | None) -> bool:
    if workload["kind"] == "StatefulSet" and status_of(context.view, workload).problems:
        return False  # A new template alone would not free its stuck pod.
    # An annotation may be there without its controller, so it does not overrule `restart=true`.
    return (asks_for_restarts(workload, configmap) and not restart) or has_been_restarted_for(workload, configmap)


def _of_other_kinds(context: ActionContext, call: ActionCall, before: Json, after: Json) -> Step:
    view, target, write = context.view, call.target, patch(before, after)
    kind, warnings = target.group_kind, []
    if kind == "HorizontalPodAutoscaler" and _touches(write.changes, "spec"):
        return autoscaling(context, call, write, after)
    if kind == "Job" and _touches(write.changes, "spec.template") and not before["spec"].get("suspend"):
        raise RefusedError(f"the pod template of {target} is immutable: k8s.job_rerun runs it again with edits")
    if kind == "Service" and _touches(write.changes, "spec.selector"):
        known = [before, *(earlier.obj for earlier in earlier_versions_of(before, context.evidence.history))]
        if not any(dig(each, "spec", "selector") for each in known):
            raise RefusedError(f"{target} has no selector, and giving it one would overwrite its endpoints for good")
    if kind == "Node" and _touches(write.changes, "spec"):
        check_not_draining(view, before)
        if before["spec"].get("unschedulable"):
            warnings.append(
                f"whoever cordoned {target} may have emptied it for maintenance, which leaves no mark: ask first"
            )
    if kind == "CronJob":
        warnings.append(f"an undo does not take back what the runs of {target} have done in the meantime")
    if target.group:
        warnings.append(f"an undo restores {target}, and not what its controller has done in the meantime")
    owned = [workload for workload in view.workloads if before in view.owners_of(workload)]
    seconds = SECONDS_TO_TAKE_EFFECT.get(kind, context.timing.config_propagation)
    lands_in = seconds + max(map(context.rollout_time, owned), default=0)
    return context.step_without_rollout(call, write, seconds).model_copy(
        update={"warnings": warnings, "rollouts": list(map(Ref.of, owned)), "lands_in": lands_in}
    )
