"""Erases what a cluster remembers of earlier versions, so that a cold agent has only the present to go by."""

from pawl.domain.objects import Json
from pawl.drills.field.steps import LAST_APPLIED
from pawl.drills.mutants.api import Api
from pawl.drills.mutants.edits import Manifests

REVISION = "deployment.kubernetes.io/revision"
REVISION_HASH = "controller-revision-hash"
ROLLOUT_EVENTS = ("ScalingReplicaSet", "SuccessfulCreate", "SuccessfulDelete", "Killing")


def erase_history(api: Api, release: Manifests) -> None:
    """Removes old revisions and their pods, old Jobs, Helm's releases, last-applied manifests and managed fields.

    What is left of the past is the age of objects and pods, their logs, Prometheus's series and the warnings.
    """

    def listed(version: str, kind: str) -> list[Json]:
        return api.like([{"apiVersion": version, "kind": kind}])

    owners = {obj["metadata"]["uid"]: obj for obj in api.like(release.values())}
    revisions = [*listed("apps/v1", "ReplicaSet"), *listed("apps/v1", "ControllerRevision")]
    runs = [job for job in listed("batch/v1", "Job") if _owner(job) in owners]
    doomed = [
        *_superseded(revisions),
        *_superseded(runs),
        *(pod for pod in listed("v1", "Pod") if _is_outdated(pod, owners.get(_owner(pod), {}))),
        *(secret for secret in listed("v1", "Secret") if secret["type"] == "helm.sh/release.v1"),
    ]
    for obj in doomed:
        api.delete(obj)
    for obj in owners.values():
        # A list of one empty entry clears the managed fields, and the API server then keeps none.
        api.merge(obj, {"metadata": {"annotations": {LAST_APPLIED: None}, "managedFields": [{}]}}, "lab")

    def have_gone() -> bool:
        gone = {obj["metadata"]["uid"] for obj in doomed}
        return not any(gone & {pod["metadata"]["uid"], _owner(pod)} for pod in listed("v1", "Pod"))

    api.fixture.wait(have_gone, "the pods of earlier revisions to go")
    present = {obj["metadata"]["uid"] for obj in (*owners.values(), *listed("v1", "Pod"), *revisions, *runs)}
    present -= {obj["metadata"]["uid"] for obj in doomed}
    for event in listed("v1", "Event"):
        if event.get("reason") in ROLLOUT_EVENTS or event["involvedObject"].get("uid") not in present:
            api.delete(event)


def _owner(obj: Json) -> str:
    return str(next((owner["uid"] for owner in obj["metadata"].get("ownerReferences", [])), ""))


def _superseded(objects: list[Json]) -> list[Json]:
    """All but the latest of each owner's revisions or Jobs."""

    def order(obj: Json) -> tuple[int, str]:
        number = obj.get("revision") or obj["metadata"].get("annotations", {}).get(REVISION, 0)
        return int(number), obj["metadata"]["creationTimestamp"]

    latest = {_owner(obj): obj for obj in sorted(objects, key=order)}
    return [obj for obj in objects if obj is not latest[_owner(obj)]]


def _is_outdated(pod: Json, owner: Json) -> bool:
    wanted = owner.get("status", {}).get("updateRevision")
    return bool(wanted) and pod["metadata"]["labels"].get(REVISION_HASH) != wanted
