"""Where Pawl may write, and what. These checks take no one's word, person or agent."""

from collections.abc import Iterator
from fnmatch import fnmatch

from pawl.actions.action import Action
from pawl.config import Writes
from pawl.domain.errors import RefusedError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, containers_of, dig
from pawl.domain.plans import Preview, Write
from pawl.domain.risk import RiskClass
from pawl.sensing.commands import commands_readdressed
from pawl.sensing.evidence import Evidence
from pawl.sensing.history import formers_of
from pawl.sensing.ports import PROBES
from pawl.sensing.workloads import revisions_of


def check_place(policy: Writes, namespace: str, target: Ref) -> None:
    """Refuses a target outside the namespaces and cluster-scoped kinds that the configuration allows."""
    if target.namespace not in ("", namespace):
        raise RefusedError(f"{target} is outside the namespace {namespace}")
    allowed = policy.cluster_objects is True or target.kind in (policy.cluster_objects or [])
    if not target.namespace and not allowed:
        raise RefusedError(f"{target} belongs to the whole cluster, and writes.cluster_objects does not allow it")
    if policy.namespaces is not None and namespace not in policy.namespaces:
        raise RefusedError(f"the namespace {namespace} is not in writes.namespaces")
    if policy.namespaces is None and any(fnmatch(namespace, pattern) for pattern in policy.protected_namespaces):
        raise RefusedError(f"the namespace {namespace} is protected: name it in writes.namespaces to allow writes")


def check_not_forbidden(change: Preview) -> None:
    if (risk := change.risk) and risk.level is RiskClass.FORBIDDEN:
        raise RefusedError(f"this change is {risk}")


def check_write(action: Action, write: Write) -> None:
    """Refuses a write to a field that its action does not declare."""
    for change in write.changes:
        if not change.lies_within(action.paths):
            raise RefusedError(f"{action.action} may not change {change.field}")


def check_code(evidence: Evidence, after: Json, by_person: bool) -> None:
    """Refuses a command that the namespace has never run, and an unknown image unless a person asked for it."""
    if after["kind"] not in WORKLOAD_KINDS:
        return
    known = [container for template in _templates(evidence) for container in _containers(template)]
    commands = [command for container in known for command in _commands(container)]
    if before := evidence.view.objects.get(Ref.of(after)):
        own = _containers(before["spec"]["template"])
        commands += [list(each) for container in own for each in commands_readdressed(evidence.view, before, container)]
    for container in _containers(after["spec"]["template"]):
        if not by_person and container["image"] not in [other.get("image") for other in known]:
            raise RefusedError(f"the image {container['image']} appears nowhere in the namespace or its history")
        if any(command not in commands for command in _commands(container)):
            raise RefusedError(f"container {container['name']} would run a command that the namespace has never run")


def _templates(evidence: Evidence) -> Iterator[Json]:
    for workload in evidence.view.workloads:
        yield workload["spec"]["template"]
        yield from (revision.template for revision in revisions_of(evidence.view, workload))
        yield from (
            dig(former.obj, "spec", "template", default={}) for former in formers_of(workload, evidence.snapshot)
        )


def _containers(template: Json) -> list[Json]:
    return containers_of(dig(template, "spec", default={}))


def _commands(container: Json) -> list[list[list[str]]]:
    """Every command that a container runs, each with its arguments: two harmless halves can make a harmful whole."""
    hooks = [*(container.get(probe) for probe in PROBES), *container.get("lifecycle", {}).values()]
    main = [container.get("command", []), container.get("args", [])]
    return [
        *([main] if any(main) else []),
        *([command, []] for hook in hooks if (command := dig(hook, "exec", "command"))),
    ]
