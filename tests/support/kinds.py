"""Jobs, routes, claims and custom resources as the API server returns them, to go with `objects.py`."""

from tests.support.objects import LONG_AGO, NOW, container, pod_spec, resource, stamp

GATEWAY_API = "gateway.networking.k8s.io/v1"


def condition(kind, status, reason="", message="", at=NOW - 300):
    return {"type": kind, "status": str(status), "reason": reason, "message": message, "lastTransitionTime": stamp(at)}


def custom(kind, name, *conditions, api="example.test/v1", spec=None, owner=None, created=LONG_AGO, **status):
    found = resource(kind, name, owner=owner, created=created, spec=spec or {}, status=status)
    found["status"]["conditions"] = list(conditions)
    return found | {"apiVersion": api}


def pod(name, state="serving", owner=None, spec=None, app=None, created=NOW - 600):
    """`state` is serving, crashing, unschedulable, Succeeded or Failed."""
    ended = {"reason": "Error", "exitCode": 1, "startedAt": stamp(created + 1), "finishedAt": stamp(created + 2)}
    main = {
        "crashing": {"state": {"waiting": {"reason": "CrashLoopBackOff"}}, "lastState": {"terminated": ended}},
        "Failed": {"state": {"terminated": ended}},
        "Succeeded": {"state": {"terminated": ended | {"reason": "Completed", "exitCode": 0}}},
    }.get(state, {"state": {"running": {}}, "ready": True})
    has_ended = state in ("Succeeded", "Failed")
    status = {
        "phase": state if has_ended else "Running",
        "conditions": [condition("Ready", state == "serving", at=created)],
        "containerStatuses": [{"name": "main", **main}],
    }
    if state == "unschedulable":
        why = condition("PodScheduled", False, "Unschedulable", "0/1 nodes are available: 1 Insufficient cpu.")
        status = {"phase": "Pending", "conditions": [why]}
    spec = {"restartPolicy": "Never" if has_ended else "Always", **(spec or pod_spec())}
    return resource("Pod", name, {"labels": {"app": app or name}}, owner, created, spec=spec, status=status)


def job(name, ending, at=NOW - 600, owner=None, spec=None):
    """A Job that is Complete or Failed, and its pod."""
    spec = {**(spec or pod_spec(container(args=[name]))), "restartPolicy": "Never"}
    why = ("BackoffLimitExceeded", "Job has reached the specified backoff limit") if ending == "Failed" else ()
    status = {"conditions": [condition(ending, True, *why, at=at + 5)]}
    made = resource("Job", name, owner=owner, created=at, spec={"template": {"spec": spec}}, status=status)
    return [made, pod(f"{name}-x", "Failed" if ending == "Failed" else "Succeeded", made, spec, created=at)]


def cronjob(name, *endings, spec=None, **more):
    """A CronJob, and a Job for each of its runs, oldest first."""
    template = {"spec": {"template": {"spec": spec or pod_spec()}}}
    top = resource("CronJob", name, spec={"schedule": "* * * * *", "jobTemplate": template, **more})
    runs = (job(f"{name}-{n}", ending, NOW - 900 + 60 * n, top, spec) for n, ending in enumerate(endings))
    return [top, *(obj for run in runs for obj in run)]


def rollout(name, *states, spec=None, phase="Healthy"):
    """An Argo Rollout, its ReplicaSet, and a pod in each of the states."""
    spec = spec or pod_spec(container(ports={8080: "http"}))
    wanted = {"replicas": len(states), "template": {"metadata": {"labels": {"app": name}}, "spec": spec}}
    top = custom("Rollout", name, api="argoproj.io/v1alpha1", spec=wanted, phase=phase)
    replica_set = resource("ReplicaSet", f"{name}-r1", owner=top, spec=wanted)
    replica_set["metadata"]["ownerReferences"][0]["apiVersion"] = top["apiVersion"]
    return [top, replica_set, *(pod(f"{name}-{n}", each, replica_set, spec, name) for n, each in enumerate(states))]


def ingress(name, backend, port=80):
    target = {"service": {"name": backend, "port": {"name" if isinstance(port, str) else "number": port}}}
    return resource("Ingress", name, spec={"rules": [{"http": {"paths": [{"path": "/", "backend": target}]}}]})


def route(name, *backends, conditions=()):
    rules = [{"backendRefs": [{"kind": "Service", "group": "", "port": 80} | each for each in backends]}]
    return custom("HTTPRoute", name, api=GATEWAY_API, spec={"rules": rules}, parents=[{"conditions": [*conditions]}])


def claim(name, storage_class, phase="Pending"):
    return resource("PersistentVolumeClaim", name, spec={"storageClassName": storage_class}, status={"phase": phase})


def storage_class(name, binding):
    found = resource("StorageClass", name, volumeBindingMode=binding)
    del found["metadata"]["namespace"]
    return found
