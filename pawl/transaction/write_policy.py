"""What Pawl refuses to write, whether a person or an agent asks.

The checks cover namespaces, fields, images and commands, disruption budgets and quota, and whether an undo would be
allowed.
"""

from collections.abc import Iterator
from decimal import Decimal
from fnmatch import fnmatch

from kubernetes.utils import parse_quantity

from pawl.actions.action import BaseAction
from pawl.actions.drafts import view_after
from pawl.actions.registry import action_for
from pawl.actions.rollouts import further_pods_down
from pawl.actions.steps import ROLLOUT_FIELDS
from pawl.config import Writes
from pawl.domain.commands import new_words, swaps_two_words
from pawl.domain.errors import ClusterError, RefusedError
from pawl.domain.objects import (
    WORKLOAD_KINDS,
    Json,
    Ref,
    command_of,
    containers_of,
    dicts_in,
    dig,
    labels_of,
    name_of,
    pod_spec_of,
    running_containers,
    selects,
)
from pawl.domain.plans import DryRun, Step, Write
from pawl.domain.privileges import authored_part
from pawl.domain.risk import RiskClass
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.container_settings import commands_readdressed, mounted_files
from pawl.evidence.evidence import Evidence
from pawl.evidence.history import earlier_versions_of
from pawl.evidence.networking import PROBES
from pawl.evidence.pods import is_serving
from pawl.evidence.references import pod_spec_in
from pawl.evidence.runs import RUNBOOK_LABEL
from pawl.evidence.workloads import revisions_of
from pawl.transaction.writer import Writer


def check_policy(policy: Writes, evidence: Evidence, draft: DryRun, by_person: bool) -> None:
    """Refuses a change for what it writes, and where. It makes no request, so a replay refuses what a dry run does."""
    check_not_forbidden(draft)
    view = evidence.view
    for step in draft.steps:
        for write in step.writes:
            check_target(policy, view.namespace, write.target)
            check_write(action_for(step.call), write)
            view = view_after(view, [write])
            if not draft.plan.by_model:  # A model's new code is guarded, and its own checks may leave it to a person.
                check_code(evidence, view.objects[write.target], by_person)


def check_target(policy: Writes, namespace: str, target: Ref) -> None:
    """Refuses a target outside the namespaces and cluster-scoped kinds that the configuration allows."""
    if target.namespace not in ("", namespace):
        raise RefusedError(f"{target} is outside the namespace {namespace}")
    if target.group_kind == "Namespace" and target.name != namespace:
        raise RefusedError(f"{target} is not the namespace {namespace}")
    if not target.namespace and target.group_kind not in policy.cluster_kinds:
        raise RefusedError(f"{target} belongs to the whole cluster, and writes.cluster_objects does not allow it")
    if policy.namespaces is not None and namespace not in policy.namespaces:
        raise RefusedError(f"the namespace {namespace} is not in writes.namespaces")
    if policy.namespaces is None and any(fnmatch(namespace, pattern) for pattern in policy.protected_namespaces):
        raise RefusedError(f"the namespace {namespace} is protected: name it in writes.namespaces to allow writes")


def check_not_forbidden(change: DryRun) -> None:
    if (risk := change.risk) and risk.level is RiskClass.FORBIDDEN:
        raise RefusedError(f"this change is {risk}")


def check_write(action: BaseAction, write: Write) -> None:
    """Refuses a write to a field that its action does not declare."""
    for change in write.changes:
        if action.paths is not None and not change.lies_within(action.paths):
            raise RefusedError(f"{action.action} may not change {change.field}")


def check_code(evidence: Evidence, after: Json, by_person: bool) -> None:
    """Refuses an unknown image unless a person asked for it, and a command that is neither known nor a correction."""
    before = evidence.view.objects.get(Ref.of(after), {})
    own = _containers(before)
    if not (changed := [container for container in _containers(after) if container not in own]):
        return
    known = [container for obj in (before, *_versions_with_code(evidence)) for container in _containers(obj)]
    commands = [command for container in known for command in _commands(container)]
    if before and Ref.of(before).group_kind in WORKLOAD_KINDS:
        commands += [list(each) for container in own for each in commands_readdressed(evidence.view, before, container)]
    for container in changed:
        if not by_person and "image" in container and container["image"] not in [each.get("image") for each in known]:
            raise RefusedError(f"the image {container['image']} appears nowhere in the namespace or its history")
        corrected = [_main_command(container)] if _is_a_correction(evidence, before, container) else []
        if any(command not in (*commands, *corrected) for command in _commands(container)):
            which = f"container {container['name']}" if "name" in container else Ref.of(after)
            raise RefusedError(f"{which} would run a command that the namespace has never run")


def _is_a_correction(evidence: Evidence, before: Json, container: Json) -> bool:
    """Whether the container's command is its present one without one slip, and takes no word from outside the specs.

    No record holds such a command, so the risk table makes it guarded.
    """
    spec = pod_spec_in(before)[1] if before else {}
    present = next((each for each in containers_of(spec) if each["name"] == container.get("name")), None)
    if present is None or present.get("image") != container.get("image"):
        return False
    old, new = command_of(present), command_of(container)
    if bool(present.get("command")) != bool(container.get("command")):
        # Options that stand in the program's place become the arguments of the image's own program.
        return old == new and not container.get("command") and old[0].startswith("-")
    if swaps_two_words(old, new):
        return True
    words = list(new_words(old, new))
    if len(words) != 1 or words[0].adds_shell_syntax:
        return False
    word = words[0]
    siblings = (each for each in evidence.serving_containers if each["image"] == container["image"])
    is_in_use = any(word.text in command_of(each) for each in siblings)
    if len(new) == len(old) + 1:
        return is_in_use
    if len(new) != len(old) or len(word.replaces) != 1:
        return False
    flag, _, path = word.text.rpartition("=")
    old_flag, _, old_path = word.replaces[0].rpartition("=")
    is_repointed = flag == old_flag and old_path.startswith("/") and path in mounted_files(evidence.view, spec, present)
    return is_repointed or (is_in_use and word.is_a_respelling)


def _versions_with_code(evidence: Evidence) -> Iterator[Json]:
    """Every known version of what runs pods here. A runbook's command is for its own Job alone."""
    view = evidence.view
    yield from (obj for obj in evidence.history.good_objects if RUNBOOK_LABEL not in labels_of(obj))
    for obj in (obj for obj in (*view.workloads, *view.pod_owners) if RUNBOOK_LABEL not in labels_of(obj)):
        yield obj
        yield from (earlier.obj for earlier in earlier_versions_of(obj, evidence.history))
        # A CronJob's version is known to be good only if Pawl happened to see a run of it.
        yield from (each.obj for each in evidence.history.versions.get(Ref.of(obj), ()) if each.obj and each.healthy_at)
    yield from (revision.template for workload in view.workloads for revision in revisions_of(view, workload))


def _containers(obj: Json) -> list[Json]:
    """The containers in an object of any kind, and whatever else in it names an image or a command."""
    fields = {"image", "command", "args", "lifecycle", *PROBES}
    nodes = list(dicts_in(authored_part(obj)))
    hooks = [node.get("exec") for node in nodes]
    return [node for node in nodes if fields & set(node) and not any(node is hook for hook in hooks)]


def _commands(container: Json) -> list[list[list[str]]]:
    """Every command that a container runs, each with its arguments: two harmless halves can make a harmful whole."""
    hooks = [*(container.get(probe) for probe in PROBES), *dig(container, "lifecycle", default={}).values()]
    main = _main_command(container)
    return [
        *([main] if any(main) else []),
        *([command, []] for hook in hooks if (command := dig(hook, "exec", "command"))),
    ]


def _main_command(container: Json) -> list[list[str]]:
    return [container.get("command") or [], container.get("args") or []]


def check_budgets(view: ClusterState, step: Step) -> list[str]:
    """Refuses a step that breaks a PodDisruptionBudget or ResourceQuota, and returns what could not be checked.

    The API server applies both to pods, so a workload's dry run would not show them. `view` holds the step's result.
    """
    for workload in (view.objects[ref] for ref in step.rollouts):
        down = pods_taken_down(view, workload, step)
        _check_disruption(view, workload, down)
        _check_quota(view, workload, step.blast_radius.pods_added, down)
    unseen = sorted(view.forbidden & {"PodDisruptionBudget", "ResourceQuota"}) if step.rollouts else []
    return [f"not allowed to read any {kind}, so none was checked" for kind in unseen]


def changes_a_template(step: Step) -> bool:
    """Whether the step changes a pod template, itself or through a controller that restarts a ConfigMap's readers."""
    if step.rollouts and step.call.target.group_kind == "ConfigMap":
        return True
    writes = [write for write in step.writes if write.target.group_kind in WORKLOAD_KINDS]
    return any(change.lies_within(ROLLOUT_FIELDS) for write in writes for change in write.changes)


def pods_taken_down(view: ClusterState, workload: Json, step: Step) -> int:
    down = step.blast_radius.down_at_once
    return min(down, further_pods_down(view, workload)) if changes_a_template(step) else down


def budgets_over(view: ClusterState, workload: Json) -> list[Json]:
    labels = labels_of(workload["spec"]["template"])
    return [
        budget
        for budget in view.all("PodDisruptionBudget")
        if (selector := budget["spec"].get("selector")) is not None and selects(selector, labels)
    ]


def _check_disruption(view: ClusterState, workload: Json, down: int) -> None:
    for budget in budgets_over(view, workload):
        if down > (allowed := dig(budget, "status", "disruptionsAllowed", default=0)):
            raise RefusedError(
                f"this would take {down} of the pods of {Ref.of(workload)} out of service at once, "
                f"and the disruption budget {name_of(budget)} allows {allowed}"
            )


def _check_quota(view: ClusterState, workload: Json, pods: int, down: int) -> None:
    # A scoped quota covers only some pods. If it refuses one, the rollout sticks and is undone.
    for quota in (q for q in view.all("ResourceQuota") if not {"scopes", "scopeSelector"} & set(q["spec"])):
        for resource, hard in dig(quota, "status", "hard", default={}).items():
            each, used = _use_of_one_pod(workload, resource), dig(quota, "status", "used", resource, default="0")
            # A quota that was lowered spares running pods, and admits none in the place of one that goes.
            if each and (pods or down) and parse_quantity(used) + pods * each > parse_quantity(hard):
                need = f"would need {pods} more pods' worth of" if pods else "could not get back a stopped pod's"
                raise RefusedError(
                    f"{Ref.of(workload)} {need} {resource}, and the quota {name_of(quota)} has {used} of {hard} in use"
                )


def _use_of_one_pod(workload: Json, resource: str) -> Decimal:
    if resource in ("pods", "count/pods"):
        return Decimal(1)
    bound, _, name = resource.partition(".") if "." in resource else ("requests", "", resource)

    def use(container: Json) -> Decimal:
        limit = dig(container, "resources", "limits", name, default="0") if bound in ("requests", "limits") else "0"
        return Decimal(parse_quantity(dig(container, "resources", bound, name, default=limit)))

    return sum(map(use, running_containers(pod_spec_of(workload))), Decimal(0))


EVICTION_RISK = "if the new pod of {} never became ready, an undo would have to evict it"


def check_undo_is_possible(writer: Writer, view: ClusterState, step: Step) -> None:
    """Refuses to risk a StatefulSet's serving pod if the undo would be blocked.

    Undoing a bad template takes an eviction, which has to be allowed. `view` holds the step's result.
    """
    if not (changes_a_template(step) and any(write.inverse for write in step.writes)):
        return
    for ref in (ref for ref in step.rollouts if ref.kind == "StatefulSet"):
        workload = view.objects[ref]
        serving = [pod for pod in view.pods_of(workload) if is_serving(pod, view.taken_at)]
        if serving and (down := pods_taken_down(view, workload, step)):
            for budget in budgets_over(view, workload):
                _check_eviction_budget(ref, budget, down)
            _try_eviction(writer, ref, serving[0])


def _check_eviction_budget(ref: Ref, budget: Json, down: int) -> None:
    # An unready pod may go while its budget is met, but the API server never counts a minimum of zero as met.
    status = budget.get("status", {})
    nothing_left = not status.get("desiredHealthy") and status.get("currentHealthy", 0) <= down
    if nothing_left and dig(budget, "spec", "unhealthyPodEvictionPolicy") != "AlwaysAllow":
        raise RefusedError(
            f"{EVICTION_RISK.format(ref)}, which the disruption budget {name_of(budget)} would forbid. "
            "Make the change by hand, or give that budget `unhealthyPodEvictionPolicy: AlwaysAllow`"
        )


def _try_eviction(writer: Writer, ref: Ref, pod: Json) -> None:
    """Dry-runs an eviction, which shows a missing right, an admission policy, or two budgets over one pod."""
    try:
        writer.try_evict(pod)
    except ClusterError as error:
        if error.status is None or error.status == 401:
            raise
        raise RefusedError(f"{EVICTION_RISK.format(ref)}, and a dry run of that failed: {error}") from error
