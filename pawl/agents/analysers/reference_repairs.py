"""The repair of a reference that leads nowhere, in an object of any kind."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pawl.actions.k8s.pod_template import SourceSet
from pawl.agents.analysers.changes import differences, lately_changed, naming
from pawl.agents.analysers.matching import is_a_typo, only_meant, only_shorter_form, the_only
from pawl.agents.analysers.reverts import editing, recreating, reverting, suspects_in, without
from pawl.agents.context import DiagnosisContext, Repair, has_data
from pawl.domain.diff import Change, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig
from pawl.evidence.reference_fields import Reference, Resolution, with_part
from pawl.evidence.references import pod_spec_in, references_of

MAX_AT_ONCE = 3
HOLDS_DATA = ("PersistentVolume", "PersistentVolumeClaim")
NEVER_BY_LIKENESS = (*HOLDS_DATA, "Secret", "ServiceAccount", "Role", "ClusterRole", "Node")
"""One of these with a like name holds other data or other rights, or is another machine."""


def repairs_of(context: DiagnosisContext, broken: Sequence[Reference]) -> tuple[Ref, list[Repair]]:
    """The end of the first reference that is at fault, and its repairs.

    A route may serve only once all its references are whole, so its first repair mends all that can be mended.
    """
    at_fault, repairs = _repairs_of(context, broken[0])
    if repairs and not pod_spec_in(context.view.objects[broken[0].holder])[1]:
        firsts = [each for reference in broken[:MAX_AT_ONCE] for each in _repairs_of(context, reference)[1][:1]]
        if len(distinct := list({repr(each[1:]): each for each in firsts}.values())) > 1:
            calls = [call for each in distinct for call in each[1:]]
            repairs.insert(0, (", and ".join(each[0] for each in distinct), *calls))
    return at_fault, repairs


def _repairs_of(context: DiagnosisContext, broken: Reference) -> tuple[Ref, list[Repair]]:
    """Whichever end was changed goes back. If neither was, the field gets the one value that it could mean."""
    holder = context.view.objects.get(broken.holder)
    if holder is None or broken.stored_in:
        return broken.source, []
    if recorded := _holder_restored(context, holder, broken):
        return broken.holder, recorded
    if restored := _target_restored(context, broken):
        return broken.target, restored
    was_there = not broken.part and context.evidence.history.last_good(broken.target)
    if not was_there and (corrected := _corrected(context, holder, broken)):
        return broken.holder, corrected
    is_lost = not broken.part and broken.target.group_kind in ("ConfigMap", "Secret")
    return broken.target if is_lost else broken.holder, []


def _holder_restored(context: DiagnosisContext, holder: Json, broken: Reference) -> list[Repair]:
    if broken.holder.group_kind in WORKLOAD_KINDS:
        concern = naming(broken.wanted)
        found = differences(context, holder, concern) if lately_changed(context, holder, concern) else []
        return [each.restoring() for each in found]
    before = _broken_in(context, holder)
    for suspect in suspects_in(context, holder):
        # A claim that was left long ago holds stale data.
        is_stale = broken.target.kind in HOLDS_DATA and context.is_untimely(suspect.entry.latest or 0)
        mended = without(holder, [suspect])
        if mended and not is_stale and _broken_in(context, mended) <= before - {str(broken)}:
            return reverting(context, holder, [suspect], [])
    return []


def _broken_in(context: DiagnosisContext, obj: Json) -> set[str]:
    neighbours = {name: evidence.view for name, evidence in context.evidence.neighbours.items()}
    return {str(each) for each in references_of(obj, context.view, neighbours) if each.is_broken}


def _target_restored(context: DiagnosisContext, broken: Reference) -> list[Repair]:
    """Brings back the target, or the key or port that it has lost."""
    if not broken.part:
        return recreating(context, broken.target)
    target = context.view.objects.get(broken.target)
    if target is None or broken.part not in ("key", "port") or broken.target.group_kind in WORKLOAD_KINDS:
        return []
    for suspect in suspects_in(context, target):
        if (old := without(target, [suspect])) and _offers(old, broken):
            return reverting(context, target, [suspect], [])
    return []


def _offers(target: Json, broken: Reference) -> bool:
    whole = replace(broken, resolution=Resolution.RESOLVES)
    return with_part(whole, target, broken.part, broken.path, broken.wanted).resolution is Resolution.RESOLVES


def _corrected(context: DiagnosisContext, holder: Json, broken: Reference) -> list[Repair]:
    value, meant = read(holder, broken.path), _meant(context, broken)
    if meant is None:
        return []
    if str(value) == broken.wanted:
        new: object = int(meant) if isinstance(value, int) else meant
    elif isinstance(value, str) and not broken.part and value.count(broken.wanted) == 1:  # It is a host in an address.
        new = value.replace(broken.wanted, broken.wanted.replace(broken.target.name, meant, 1))
    else:
        return []
    summary = f"change {broken.wanted} to {meant} in {broken.field} of {broken.holder}, which is all that it can mean"
    if broken.holder.group_kind in WORKLOAD_KINDS and broken.target.group_kind == "ConfigMap" and not broken.part:
        return [(summary, SourceSet(kind="configmap", old=broken.wanted, new=meant).on(broken.holder))]
    return editing(context, holder, [Change(path=broken.path, old=value, new=new)], summary)


def _meant(context: DiagnosisContext, broken: Reference) -> str | None:
    view, wanted, candidates = context.view, broken.wanted, broken.candidates
    if broken.part == "selector" or (not broken.part and broken.target.kind in NEVER_BY_LIKENESS):
        return None
    if broken.part == "port":
        ports = dig(view.objects.get(broken.target), "spec", "ports", default=[])
        leading_there = [str(port["port"]) for port in ports if str(port.get("targetPort")) == wanted]
        of_its_form = [each for each in candidates if each.isdigit() == wanted.isdigit()]
        if meant := the_only(leading_there if wanted.isdigit() else ()) or the_only(
            of_its_form if len(ports) == 1 else ()
        ):
            return meant
    if broken.part or broken.target.group_kind != "Service":
        name = wanted if broken.part else broken.target.name
        if broken.target.group_kind == "ConfigMap" and not broken.part:  # One that is in use holds another's settings.
            candidates = tuple(each for each in candidates if not context.evidence.dependencies.consumers_of(each))
        return the_only(each for each in candidates if is_a_typo(name, each) or _letters(name) == _letters(each))
    behind = {name: view.workloads_behind(view.find("Service", name) or {"spec": {}}) for name in candidates}
    stateless = [name for name, workloads in behind.items() if workloads and not any(map(has_data, workloads))]
    return only_meant(broken.target.name, candidates) or only_shorter_form(broken.target.name, stateless)


def _letters(name: str) -> str:
    return re.sub(r"[-_.]", "", name.lower())
