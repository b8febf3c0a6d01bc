"""Stand-ins for the controllers of Argo Rollouts, OpenKruise and cert-manager, which conda-forge and Debian lack.

Each function is one pass over a namespace. It makes the objects and writes the status that the real controller would,
for the few specs that the suite uses, so that any agent's repair takes effect.
"""

from datetime import UTC, datetime

from pawl.domain.objects import Json
from pawl.domain.plans import digest
from pawl.drills.bench.fixture import Fixture
from pawl.drills.kinds.definitions import CERTIFICATE, CLONESET, ISSUER, ROLLOUT, Definition
from pawl.drills.kinds.signs import holds

REPLICASETS = "apps/replicasets"
ROLLOUT_HASH, CLONESET_HASH = "rollouts-pod-template-hash", "controller-revision-hash"


def argo_rollouts(fixture: Fixture) -> None:
    """A canary with no steps and no surge: the old ReplicaSet goes as the new one comes."""
    for rollout in fixture.items(ROLLOUT.resource):
        spec, observed = rollout["spec"], {"observedGeneration": str(rollout["metadata"]["generation"])}
        if reference := spec.get("workloadRef"):
            workload = fixture.lab.read(f"{fixture.path_of('apps/deployments')}/{reference['name']}")
            spec = {**spec, "template": workload["spec"]["template"]}
            observed["workloadObservedGeneration"] = str(workload["metadata"]["generation"])
        revision = digest(spec["template"])[:10]
        _scale_replicasets(fixture, rollout, spec, revision)
        _set_status(fixture, ROLLOUT, rollout, {**observed, **_rollout_status(fixture, rollout, revision)})


def _scale_replicasets(fixture: Fixture, rollout: Json, spec: Json, revision: str) -> None:
    path, name = fixture.path_of(REPLICASETS), f"{rollout['metadata']['name']}-{revision}"
    existing = {each["metadata"]["name"]: each for each in _owned(fixture, REPLICASETS, rollout)}
    for other, replicaset in existing.items():
        if replicaset["spec"]["replicas"] != (wanted := spec["replicas"] if other == name else 0):
            replicaset["spec"]["replicas"] = wanted
            fixture.lab.write("PUT", f"{path}/{other}", replicaset)
    if name not in existing:
        pods = _labelled(spec["template"], ROLLOUT_HASH, revision)
        labels, number = pods["metadata"]["labels"], {"rollout.argoproj.io/revision": str(len(existing) + 1)}
        metadata = {"name": name, "labels": labels, "annotations": number, "ownerReferences": [_as_owner(rollout)]}
        made = {"replicas": spec["replicas"], "selector": {"matchLabels": labels}, "template": pods}
        fixture.lab.write("POST", path, {"metadata": metadata, "spec": made})


def _rollout_status(fixture: Fixture, rollout: Json, revision: str) -> Json:
    wanted, name = rollout["spec"]["replicas"], f"{rollout['metadata']['name']}-{revision}"
    statuses = {each["metadata"]["name"]: each["status"] for each in _owned(fixture, REPLICASETS, rollout)}
    counts = {
        count: sum(status.get(count, 0) for status in statuses.values())
        for count in ("replicas", "readyReplicas", "availableReplicas")
    }
    counts["updatedReplicas"] = statuses.get(name, {}).get("replicas", 0)
    healthy, available = set(counts.values()) == {wanted}, counts["availableReplicas"] >= wanted
    stable = revision if healthy else rollout.get("status", {}).get("stableRS")
    progress = (
        ("NewReplicaSetAvailable", f'ReplicaSet "{name}" has successfully progressed.')
        if healthy
        else ("ReplicaSetUpdated", f'ReplicaSet "{name}" is progressing.')
    )
    availability = f"Rollout {'has' if available else 'does not have'} minimum availability"
    conditions = [
        condition(rollout, "Completed", stable == revision, "RolloutCompleted", "RolloutCompleted"),
        condition(rollout, "Healthy", healthy, "RolloutHealthy", f"Rollout is {'' if healthy else 'not '}healthy"),
        condition(rollout, "Progressing", True, *progress),
        condition(rollout, "Available", available, "AvailableReason", availability),
    ]
    return {
        **{count: value or None for count, value in counts.items()},
        "phase": "Healthy" if healthy else "Progressing",
        "message": None if healthy else "updated replicas are still becoming available",
        "currentPodHash": revision,
        "stableRS": stable,
        "conditions": conditions,
    }


def openkruise(fixture: Fixture) -> None:
    """A CloneSet owns its pods directly, and by default deletes an old pod before it makes the new one."""
    for cloneset in fixture.items(CLONESET.resource):
        name, spec, path = cloneset["metadata"]["name"], cloneset["spec"], fixture.path_of("pods")
        revision = f"{name}-{digest(spec['template'])[:10]}"
        pods = [pod for pod in _owned(fixture, "pods", cloneset) if "deletionTimestamp" not in pod["metadata"]]
        updated = [pod for pod in pods if pod["metadata"]["labels"][CLONESET_HASH] == revision][: spec["replicas"]]
        for pod in (pod for pod in pods if pod not in updated):
            fixture.lab.write("DELETE", f"{path}/{pod['metadata']['name']}")
        for _ in range(spec["replicas"] - len(updated)):
            new = _labelled(spec["template"], CLONESET_HASH, revision)
            new["metadata"] |= {"generateName": f"{name}-", "ownerReferences": [_as_owner(cloneset)]}
            fixture.lab.write("POST", path, new)
        ready = sum(holds(pod, "Ready") for pod in updated)
        earlier = cloneset.get("status", {}).get("currentRevision", revision)
        status = {
            "observedGeneration": cloneset["metadata"]["generation"],
            **dict.fromkeys(("replicas", "updatedReplicas"), len(updated)),
            **dict.fromkeys(("readyReplicas", "availableReplicas", "updatedReadyReplicas"), ready),
            "updateRevision": revision,
            "currentRevision": revision if ready == spec["replicas"] else earlier,
        }
        _set_status(fixture, CLONESET, cloneset, status)


def cert_manager(fixture: Fixture) -> None:
    """A Certificate is ready if its Issuer exists. Nothing is really issued."""
    issuers = fixture.items(ISSUER.resource)
    for issuer in issuers:
        _set_status(fixture, ISSUER, issuer, {"conditions": [_observed(issuer, "Ready", True, "IsReady", "")]})
    names = [issuer["metadata"]["name"] for issuer in issuers]
    for certificate in fixture.items(CERTIFICATE.resource):
        if certificate["spec"]["issuerRef"]["name"] in names:
            conditions = [
                _observed(certificate, "Ready", True, "Ready", "Certificate is up to date and has not expired")
            ]
        else:
            former = f"Issuer.cert-manager.io/{fixture.values['issuer']}"
            why = ("IncorrectIssuer", f'Issuing certificate as Secret was previously issued by "{former}"')
            conditions = [_observed(certificate, "Ready", False, *why), _observed(certificate, "Issuing", True, *why)]
        _set_status(fixture, CERTIFICATE, certificate, {"conditions": conditions})


def _owned(fixture: Fixture, resource: str, owner: Json) -> list[Json]:
    return [obj for obj in fixture.items(resource) if _as_owner(owner) in obj["metadata"].get("ownerReferences", [])]


def _as_owner(obj: Json) -> Json:
    identity = {"name": obj["metadata"]["name"], "uid": obj["metadata"]["uid"]}
    return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **identity, "controller": True}


def _labelled(template: Json, key: str, value: str) -> Json:
    return {**template, "metadata": {**template["metadata"], "labels": {**template["metadata"]["labels"], key: value}}}


def condition(obj: Json, name: str, true: bool, reason: str, message: str) -> Json:
    """A condition, which keeps its time for as long as it keeps its status."""
    times = {(c["type"], c["status"]): c["lastTransitionTime"] for c in obj.get("status", {}).get("conditions", [])}
    since = times.get((name, str(true)), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
    return {"type": name, "status": str(true), "reason": reason, "message": message, "lastTransitionTime": since}


def _observed(obj: Json, name: str, true: bool, reason: str, message: str) -> Json:
    return {**condition(obj, name, true, reason, message), "observedGeneration": obj["metadata"]["generation"]}


def _set_status(fixture: Fixture, definition: Definition, obj: Json, status: Json) -> None:
    if (stated := {key: value for key, value in status.items() if value is not None}) != obj.get("status"):
        path = f"{fixture.path_of(definition.resource)}/{obj['metadata']['name']}/status"
        fixture.lab.write("PUT", path, {**obj, "status": stated})
