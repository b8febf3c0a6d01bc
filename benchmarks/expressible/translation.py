"""Translates a reference repair from kubectl into the registry's actions, and checks that both have the same result."""

from collections.abc import Iterator
from dataclasses import replace

from pawl.actions.action import ActionContext
from pawl.actions.registry import action_for
from pawl.config import Timing
from pawl.domain.diff import Change, apply, diff
from pawl.domain.errors import RefusedError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig
from pawl.domain.plans import ActionCall, Cause
from pawl.evidence.changes import SNAPSHOT, changes_between
from pawl.evidence.evidence import Evidence
from pawl.transaction.write_policy import check_code, check_write

WRITABLE = (*WORKLOAD_KINDS, "ConfigMap", "Node", "PersistentVolume", "Service")
FOLLOWS = ("PersistentVolumeClaim",)
"""The kinds that Kubernetes itself changes once the repair is made."""


class InexpressibleError(Exception):
    pass


def calls_for(evidence: Evidence, repaired: list[Json], findings: list[Cause]) -> list[ActionCall]:
    """The action calls that reproduce the repair.

    A change inside the application, or to a kind that Pawl never writes, needs a runbook for that symptom.
    """
    calls = [call for obj in repaired if obj["kind"] in WRITABLE for call in _calls(evidence, obj)]
    beyond = [str(Ref.of(obj)) for obj in repaired if obj["kind"] not in (*WRITABLE, *FOLLOWS)]
    if calls and not beyond:
        return calls
    runbooks = [c for cause in findings for plan in cause.repairs for c in plan.calls if c.action == "k8s.runbook"]
    if not runbooks:
        raise InexpressibleError(f"no action or runbook reaches {', '.join(beyond) or 'inside the application'}")
    return [*calls, runbooks[0]]


def shortfall(evidence: Evidence, calls: list[ActionCall], repaired: list[Json]) -> str:
    """Why the calls do not leave the objects as the reference did, or would be refused. Empty if all is well."""
    view = evidence.view
    for call in calls:
        action = action_for(call)
        for write in action.step(ActionContext(replace(evidence, view=view), Timing()), call.target).writes:
            after = write.body or apply(view.objects[write.target], write.changes)
            try:
                check_write(action, write)
                check_code(evidence, after, by_person=False)
            except RefusedError as error:
                return str(error)
            view = view.including([after])
    # Volumes are not compared: one that has been freed is bound again at once, to a new uid.
    compared = [obj for obj in repaired if obj["kind"] in WRITABLE and obj["kind"] != "PersistentVolume"]
    left = [f"{Ref.of(obj)} {c.field}" for obj in compared for c in _differing(view.objects[Ref.of(obj)], obj)]
    return f"the actions leave a difference in {', '.join(left)}" if left else ""


def _calls(evidence: Evidence, wanted: Json) -> Iterator[ActionCall]:
    ref = Ref.of(wanted)
    present = evidence.view.objects.get(ref)
    if present is None or ref.kind in ("Node", "PersistentVolume"):
        action = {"Node": "uncordon", "PersistentVolume": "volume_release"}.get(ref.kind, "recreate")
        yield ActionCall(action=f"k8s.{action}", target=ref)
        return
    changes = _differing(present, wanted)
    good = dig(evidence.history.last_good(ref), "spec", "template")
    undoing = (
        [c.inverse().model_dump(exclude={"index"}) for c in changes_between(good, present["spec"]["template"])]
        if good
        else []
    )
    restored = [change for change in changes if change.model_dump(exclude={"index"}) in undoing]
    if restored:
        params = {"source": SNAPSHOT, "fields": [change.field for change in restored]}
        yield ActionCall(action="k8s.template_restore", target=ref, params=params)
    said = [_setting(wanted, change) for change in changes if change not in restored]
    for place, (action, params) in enumerate(said):
        if (action, params) not in said[:place]:
            yield ActionCall(action=f"k8s.{action}", target=ref, params=params)
    if not changes:
        yield ActionCall(action="k8s.restart", target=ref)


def _setting(wanted: Json, change: Change) -> tuple[str, Json]:
    match [part.partition("=")[2].removesuffix("]") or part for part in change.path]:
        case ["data", key]:
            return "configmap_flag_set", {"key": key, "value": change.new, "restart": False}
        case ["spec", "replicas"]:
            return "scale", {"replicas": change.new}
        case ["spec", "selector", *_]:
            return "service_selector_set", {"selector": wanted["spec"]["selector"]}
        case ["spec", "ports", port, "targetPort"]:
            return "service_port_set", {"port": port, "target_port": change.new}
        case ["spec", "template", "spec", "enableServiceLinks"]:
            return "injection_set", {"service_links": change.new}
        case ["spec", "template", "spec", _, container, "image"]:
            return "image_set", {"container": container, "image": change.new}
        case ["spec", "template", "spec", _, container, "env", name, *_]:
            value = dig(change.new, "value") if isinstance(change.new, dict) else change.new
            return "env_set", {"container": container, "name": name, "value": value}
    raise InexpressibleError(f"no action sets {change.field} of {Ref.of(wanted)}")


def _differing(present: Json, wanted: Json) -> list[Change]:
    """The differing fields, ignoring a restart's timestamp, a new Service's address and a cordon's taint."""
    changes = [
        c for c in diff(present, wanted) if not c.field.startswith(("spec.template", "spec.clusterIP", "spec.taints"))
    ]
    templates = [dig(each, "spec", "template") for each in (present, wanted)]
    return [*changes, *(changes_between(*templates) if all(templates) else [])]
