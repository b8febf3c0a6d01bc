"""Turns edits that are to be taken back, and deleted objects, into repairs.

A repair uses the narrowest named action that can make it, so that a rule or a grant for that action covers it.
"""

from collections.abc import Iterable, Sequence

from pawl.actions.action import BaseAction
from pawl.actions.k8s.configmaps import ConfigMapFlagSet
from pawl.actions.k8s.jobs import JobRerun
from pawl.actions.k8s.missing_objects import LEFT_IN_PLACE, Create, Recreate
from pawl.actions.k8s.patch import MAX_EDITS, Patch
from pawl.actions.k8s.workloads import RolloutUndo, Scale, TemplateRestore
from pawl.agents.analysers.differences import inverses_of, without
from pawl.agents.analysers.presets import preset_for
from pawl.agents.analysers.suspects import Record, Suspect, differences_in
from pawl.agents.candidates import Repair
from pawl.agents.context import DiagnosisContext, has_data
from pawl.domain.diff import Change, apply, full_diff, read
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, controller_of
from pawl.domain.plans import ActionCall
from pawl.evidence.changes import REPLICAS, TEMPLATE, changes_between, differ_only_in_release_labels, restored
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.health import health_of
from pawl.evidence.pods import condition_of, created_at
from pawl.evidence.runs import RUN_KINDS
from pawl.evidence.workloads import clean_template, live_pods_of

NEVER_PATCHED = ("Pod", "PersistentVolume", "PersistentVolumeClaim")
"""The kinds whose spec cannot be edited, or not without putting data at risk."""


def is_editable(obj: Json) -> bool:
    """Whether it can have a repair. An operator's object can: the dry run refuses that, and names the owner."""
    owner = (controller_of(obj) or {}).get("kind")
    return Ref.of(obj).group_kind not in NEVER_PATCHED and owner not in (*WORKLOAD_KINDS, *RUN_KINDS, "Service")


def reverting(context: DiagnosisContext, obj: Json, suspects: Sequence[Suspect], summary: str) -> list[Repair]:
    """The ways to take back these edits, which were made since one record."""
    edits, record = differences_in(suspects), suspects[0].record
    ref, changes = Ref.of(obj), full_diff(obj, without(obj, edits))
    mended = apply(obj, changes)
    if ref.group_kind == "ConfigMap" and changes and all(change.path[0] == "data" for change in changes):
        since = min(each.period.earliest if each.period else 0 for each in suspects)
        return _of_configmap(context, ref, changes, since, summary)
    calls = _of_template(obj, mended, record, changes) if ref.group_kind in WORKLOAD_KINDS else []
    if ref.group_kind == "Service" and all({"selector", "targetPort"} & {*change.path} for change in changes):
        presets = [preset_for(mended, change) for change in changes]
        calls = [each.on(ref) for each in presets if each] if all(presets) else []
    if calls:
        return [with_reruns(context, [ref], (summary, *calls))]
    return editing(context, obj, inverses_of(obj, edits), summary)


def editing(context: DiagnosisContext, obj: Json, changes: Sequence[Change], summary: str) -> list[Repair]:
    """The repair that makes these changes, if the object can be edited. A Job cannot, so it runs again with them."""
    ref = Ref.of(obj)
    if not (changes and is_editable(obj)):
        return []
    if ref.group_kind in WORKLOAD_KINDS and [change.path for change in changes] == [REPLICAS]:
        # Changing the size of a workload with data can lose some, unless it is at zero.
        return [] if has_data(obj) and changes[0].old else [(summary, Scale(replicas=changes[0].new).on(ref))]
    if len(changes) > MAX_EDITS // 4:
        return []
    patch = Patch.making(changes)
    if ref.group_kind == "Job":
        return [(f"{summary}, in a new run of it", JobRerun(edits=patch.edits).on(ref))]
    return [with_reruns(context, [ref], (summary, patch.on(ref)))]


def recreating(context: DiagnosisContext, ref: Ref) -> list[Repair]:
    """The repair that creates a deleted object again, if it is on record and would not come back without its data."""
    good = context.evidence.history.last_good(ref)
    if good is None or ref.group_kind in LEFT_IN_PLACE or has_data(good) or controller_of(good):
        return []
    action = Recreate() if ref.group_kind in Recreate.kinds else Create()
    return [with_reruns(context, [ref], (f"create {ref} again, from its known-good version", action.on(ref)))]


def _of_template(workload: Json, mended: Json, record: Record, changes: Sequence[Change]) -> list[ActionCall]:
    """The named actions that turn the workload into `mended`. Empty if that takes a general patch."""
    ref, present, wanted = Ref.of(workload), read(workload, TEMPLATE), read(mended, TEMPLATE)
    earlier = read(record.obj, TEMPLATE)
    if not changes or any(change.path[:2] != TEMPLATE for change in changes):
        return []
    if record.serves and differ_only_in_release_labels(clean_template(wanted), earlier):
        return [RolloutUndo(revision=record.key).on(ref)]  # A partial revert would replace the pods that serve.
    if all(change.path[5:] == ("image",) for change in changes):
        return [preset.on(ref) for each in changes if (preset := preset_for(mended, each))]
    fields = [change.field for change in changes_between(wanted, present)]
    if fields and record.key and restored(workload, earlier, fields) == wanted:
        return [TemplateRestore(source=record.key, fields=fields).on(ref)]
    return []


def _of_configmap(
    context: DiagnosisContext, ref: Ref, changes: Sequence[Change], since: float, summary: str
) -> list[Repair]:
    """Sets the keys back. The action itself restarts the readers that cannot see a new value.

    A program that mounts the file may read it only at its start. So if a pod has started since the edit, at `since`,
    the readers restart too. If the time of the edit is unknown, that is the second thing to try.
    """
    view, consumers = context.view, context.evidence.dependencies.consumers_of(ref.name)
    changes = sorted(changes, key=lambda change: sum(each.reads(change.path[1]) for each in consumers))
    keys = [change.path[1] for change in changes]
    readers = [each for each in consumers if any(map(each.reads, keys))]
    mounting = [view.objects[each.workload] for each in readers if each.live]
    pods = [pod for reader in mounting for pod in live_pods_of(view, reader)]

    def repair(restart: bool) -> Repair:
        option = {"restart": True} if restart else {}
        actions: list[BaseAction] = [Patch(edits=Patch.making(changes).edits, **option)]
        # The readers should restart once, after the last key. The named action can do that if they all read that key.
        if all(each.reads(keys[-1]) for each in readers):
            *others, last = changes
            actions = [ConfigMapFlagSet(key=each.path[1], value=each.new, restart=False) for each in others]
            actions.append(ConfigMapFlagSet(key=last.path[1], value=last.new, **option))
        described = f"{summary}, and restart its readers" if restart else summary
        return with_reruns(context, [ref], (described, *(action.on(ref) for action in actions)))

    if all(created_at(pod) < int(since) for pod in pods):
        return [repair(restart=False)]
    return [repair(restart=True)] if since else [repair(restart=False), repair(restart=True)]


def with_reruns(context: DiagnosisContext, refs: Iterable[Ref], *repairs: Repair) -> Repair:
    """Joins repairs, and then runs again each failed Job or CronJob among these objects and their direct users.

    A failed run stays failed, so only a new one can show that a repair has worked.
    """
    view, graph = context.view, context.evidence.dependencies
    calls = [call for repair in repairs for call in repair[1:]]
    users = {user for ref in refs for user in (ref, *graph.callers_of(ref)) if user.group_kind in RUN_KINDS}
    users -= {call.target for call in calls if call.action == JobRerun.action}
    runs = [view.objects[each] for each in sorted(users & view.objects.keys(), key=str)]
    ended = [Ref.of(run) for run in runs if _can_run_again(view, run)]
    summary = ", and ".join([*(each[0] for each in repairs), *(f"run {each} again" for each in ended)])
    calls = [call for at, call in enumerate(calls) if call not in calls[at + 1 :]]  # Of equal calls, the last stays.
    calls += [JobRerun().on(each) for each in ended]
    return summary, *calls


def _can_run_again(view: ClusterState, run: Json) -> bool:
    """Whether it has failed, and nothing of it is still active. A Job whose pods are refused is, with no pod."""
    health = health_of(view, run)
    if not health.is_degraded or health.broken or live_pods_of(view, run):
        return False
    jobs = view.owned_by(run, "Job") if run["kind"] == "CronJob" else [run]
    return all(any(condition_of(job, end).get("status") == "True" for end in ("Complete", "Failed")) for job in jobs)
