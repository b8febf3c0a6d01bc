"""The action that runs a failed Job again, as a new Job."""

from copy import deepcopy

from pawl.actions.action import ActionContext, BaseAction
from pawl.actions.k8s.missing_objects import creation
from pawl.actions.k8s.patch import Edits
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.objects import Json, Ref, annotations_of, command_of, controller_of, dig, epoch_seconds, name_of
from pawl.domain.plans import Step, digest
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.pods import created_at, has_condition

RERUN_OF = "pawl/rerun-of"
"""The annotation that names the first Job in a series of reruns."""
GENERATED_LABELS = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", "batch.kubernetes.io/job-name")


class JobRerun(BaseAction):
    """Run a failed Job again as a new Job, with `edits` as for k8s.patch. For a CronJob whose latest run failed, start
    one from its present template.
    """

    action = "k8s.job_rerun"
    kinds = ("Job", "CronJob")
    paths = ()
    reversible = False

    edits: Edits = []

    def step(self, context: ActionContext, target: Ref) -> Step:
        view, source = context.view, context.get(target)
        if not view.was_read("Job") or not view.was_read("Pod"):
            raise RefusedError(f"Pawl could not list Jobs and pods, so a run of {target} may be active")
        if target.kind == "Job" and (owner := controller_of(source)):
            raise RefusedError(
                f"{target} belongs to {owner['kind'].lower()}/{owner['name']}: run it again through that"
            )
        if target.kind == "CronJob" and source["spec"].get("suspend"):
            raise RefusedError(f"{target} is suspended, so someone wants no run of it")
        runs = _runs_of(view, source)
        _check_latest_has_failed(view, target, runs)
        job = _new_job(source, runs[-1])
        for edit in self.edits:
            if not edit.path.lstrip(".").startswith("spec."):
                raise UsageError("an edit of the new Job has to lie within its spec")
            edit.apply_to(job, context)
        step = creation(context, self.on(target), job)
        seconds = step.lands_in + _time_to_run(job, runs)
        return step.model_copy(update={"propagation": seconds, "lands_in": seconds})


def _runs_of(view: ClusterState, source: Json) -> list[Json]:
    """The Jobs that do the same work, oldest first: a CronJob's own, reruns, and those that run the same containers."""
    spec = dig(source, "spec", "jobTemplate", default=source)["spec"]

    def is_a_run(job: Json) -> bool:
        reruns_it = source["kind"] == "Job" and _series_of(job) == _series_of(source)
        return reruns_it or view.owner_of(job) == source or _what_it_runs(job["spec"]) == _what_it_runs(spec)

    # Creation times are whole seconds, and a rerun comes after the Job that it repeats.
    return sorted(filter(is_a_run, view.all("Job")), key=lambda job: (created_at(job), RERUN_OF in annotations_of(job)))


def _check_latest_has_failed(view: ClusterState, target: Ref, runs: list[Json]) -> None:
    for run in runs:
        has_pods = any(dig(pod, "status", "phase") not in ("Succeeded", "Failed") for pod in view.pods_of(run))
        if has_pods or not (has_condition(run, "Failed") or has_condition(run, "Complete")):
            raise RefusedError(f"{Ref.of(run)} is still active, and no second run may start beside it")
    if not runs:
        raise RefusedError(f"{target} has no run that has failed")
    if not has_condition(runs[-1], "Failed"):
        raise RefusedError(f"the latest run, {Ref.of(runs[-1])}, has not failed")
    passed = dig(view.objects[target], "status", "lastSuccessfulTime")
    if passed and epoch_seconds(passed) > created_at(runs[-1]):
        raise RefusedError(f"a run of {target} has passed since {Ref.of(runs[-1])} began")


def _new_job(source: Json, failed: Json) -> Json:
    """The Job for a rerun. Its name derives from the failed run, so that one failure can never get two reruns."""
    series = _series_of(source)
    metadata: Json = {
        "name": f"{series[:50].rstrip('-.')}-rerun-{digest(failed['metadata']['uid'])[:6]}",
        "namespace": source["metadata"]["namespace"],
        "annotations": {RERUN_OF: series},
    }
    spec = deepcopy(dig(source, "spec", "jobTemplate", default=source)["spec"])
    if source["kind"] == "CronJob":
        # As `kubectl create job --from` does it, so that the run counts as the CronJob's and is pruned with the others.
        owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": series, "uid": source["metadata"]["uid"]}
        metadata["ownerReferences"] = [{**owner, "controller": True}]
        metadata["annotations"]["cronjob.kubernetes.io/instantiate"] = "manual"
    for field in ("selector", "manualSelector"):
        spec.pop(field, None)
    for label in GENERATED_LABELS:
        dig(spec, "template", "metadata", "labels", default={}).pop(label, None)
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}


def _time_to_run(job: Json, runs: list[Json]) -> float:
    """As long as the slowest run that passed took, or else the Job's own deadline."""
    times = (run["status"] for run in runs if has_condition(run, "Complete") and "completionTime" in run["status"])
    taken = [epoch_seconds(status["completionTime"]) - epoch_seconds(status["startTime"]) for status in times]
    return float(max(taken, default=job["spec"].get("activeDeadlineSeconds", 0)))


def _series_of(job: Json) -> str:
    return annotations_of(job).get(RERUN_OF, name_of(job))


def _what_it_runs(spec: Json) -> list[object]:
    return [(each["image"], command_of(each), each.get("env")) for each in spec["template"]["spec"]["containers"]]
