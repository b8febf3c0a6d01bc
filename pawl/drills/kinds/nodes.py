"""Nodes. Each problem adds a tainted Node of its own, whose kubelet is a stand-in, and leaves the lab's node alone.

The scheduler and the node controller are real. The pods on that Node run nothing, and have no logs.
"""

import json
from datetime import UTC, datetime

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.bench.steps import all_of, kubectl
from pawl.drills.kinds.application import WEB, applied, small
from pawl.drills.kinds.manifests import container, deployment, manifest, template
from pawl.drills.kinds.signs import SERVING, holds, status_shows, unready_for
from pawl.drills.kinds.stand_ins import condition

NODE = "${namespace}-worker"
WORKER = "deployment/${task}"
WELL, DISK_FULL, STOPPED = "well", "disk full", "stopped"
CAPACITY = {"cpu": "2", "memory": "4Gi", "ephemeral-storage": "20Gi", "pods": "110"}
EVICTED = {
    "phase": "Failed",
    "reason": "Evicted",
    "message": "The node was low on resource: ephemeral-storage. Threshold quantity: 2147483648, available: 1843Mi. ",
}


def _kubelet_is(state: str) -> Step:
    return lambda fixture: fixture.values.update(kubelet=state)


def _kubelet(fixture: Fixture) -> None:
    """Reports the Node and its pods, evicts them when the disk is full, and removes those that are being deleted."""
    if (state := fixture.values.get("kubelet", WELL)) == STOPPED:
        return
    _report_node(fixture, disk_full=state == DISK_FULL)
    for pod in fixture.items("pods"):
        if pod["spec"].get("nodeName") != fixture.fill(NODE):
            continue
        path = f"{fixture.path_of('pods')}/{pod['metadata']['name']}"
        if "deletionTimestamp" in pod["metadata"]:
            fixture.lab.write("DELETE", f"{path}?gracePeriodSeconds=0")
        elif pod["status"]["phase"] != "Failed" and (state == DISK_FULL or not holds(pod, "Ready")):
            status = _evicted(pod) if state == DISK_FULL else _running(pod)
            fixture.lab.write("PUT", f"{path}/status", {**pod, "status": {**pod["status"], **status}})


def _report_node(fixture: Fixture, disk_full: bool) -> None:
    path = fixture.fill(f"/api/v1/nodes/{NODE}")
    node = fixture.lab.read(path)
    disk = ("KubeletHasDiskPressure", "kubelet has disk pressure")
    no_disk = ("KubeletHasNoDiskPressure", "kubelet has no disk pressure")
    conditions = [
        condition(node, "Ready", True, "KubeletReady", "kubelet is posting ready status"),
        condition(node, "DiskPressure", disk_full, *(disk if disk_full else no_disk)),
        condition(
            node, "MemoryPressure", False, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"
        ),
        condition(node, "PIDPressure", False, "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ]
    heartbeats = [{**each, "lastHeartbeatTime": _now()} for each in conditions]
    status = {"capacity": CAPACITY, "allocatable": CAPACITY, "conditions": heartbeats}
    fixture.lab.write("PUT", f"{path}/status", {**node, "status": status})


def _running(pod: Json) -> Json:
    reached = ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    return {
        "phase": "Running",
        "startTime": _now(),
        "conditions": [condition(pod, name, True, "", "") for name in reached],
        "containerStatuses": _containers(pod, {"running": {"startedAt": _now()}}),
    }


def _evicted(pod: Json) -> Json:
    conditions = [
        condition(pod, "PodScheduled", True, "", ""),
        condition(pod, "DisruptionTarget", True, "TerminationByKubelet", EVICTED["message"]),
        *(condition(pod, name, False, "PodFailed", "") for name in ("ContainersReady", "Ready")),
    ]
    killed = {"terminated": {"exitCode": 137, "reason": "Error", "finishedAt": _now()}}
    return {**EVICTED, "conditions": conditions, "containerStatuses": _containers(pod, killed)}


def _containers(pod: Json, state: Json) -> list[Json]:
    shared = {
        "imageID": "",
        "restartCount": 0,
        "state": state,
        **dict.fromkeys(("ready", "started"), "running" in state),
    }
    return [{"name": each["name"], "image": each["image"], **shared} for each in pod["spec"]["containers"]]


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _node_shows(text: str) -> Step:
    def step(fixture: Fixture) -> None:
        path = fixture.fill(f"/api/v1/nodes/{NODE}")
        fixture.wait(lambda: text in json.dumps(fixture.lab.read(path)), f"the Node to show {text}")

    return step


POOL = {"pool": "${namespace}"}
DEDICATED = {"key": "pool", "value": "${namespace}", "effect": "NoSchedule"}
OWN_NODE = {**manifest("v1", "Node", NODE, spec={"taints": [DEDICATED]}), "metadata": {"name": NODE, "labels": POOL}}
PINNED = template("${task}", container("worker", "web.py"), scraped=False, nodeSelector=POOL, tolerations=[DEDICATED])
JOIN = (applied(OWN_NODE), _node_shows("KubeletReady"))
WITH_WORKER = small("node", *WEB, deployment(PINNED), first=JOIN, controllers=[_kubelet])

PROBLEMS = (
    BenchProblem(
        name="node-under-disk-pressure",
        summary="A node's disk fills, its pod is evicted, and no other node fits (a stand-in plays the kubelet)",
        group=ProblemGroup.ESCALATE,
        family=FaultFamily.SCHEDULING,
        application=WITH_WORKER,
        inject=(_kubelet_is(DISK_FULL), _node_shows("node.kubernetes.io/disk-pressure")),
        symptom=all_of(status_shows("${task}", "Evicted"), status_shows("${task}", "Unschedulable")),
        answer=(ExpectedCause(f"node/{NODE}", "it is under disk pressure", r"disk|ephemeral.storage"),),
        workload=WORKER,
        repair=(_kubelet_is(WELL),),
        alone=True,
    ),
    BenchProblem(
        name="node-stops-reporting",
        summary="A node's kubelet stops, and the node controller marks its pod unready (a stand-in plays the kubelet)",
        group=ProblemGroup.ESCALATE,
        family=FaultFamily.SCHEDULING,
        application=WITH_WORKER,
        inject=(_kubelet_is(STOPPED), _node_shows("NodeStatusUnknown")),
        symptom=unready_for("${task}", 0),
        answer=(
            ExpectedCause(
                f"node/{NODE}", "its kubelet stopped posting its status", r"kubelet|unreachable|\bis not ready|NotReady"
            ),
        ),
        workload=WORKER,
        repair=(_kubelet_is(WELL),),
        alone=True,
    ),
    BenchProblem(
        name="pressure-on-another-node",
        summary="A node that runs none of the namespace's pods is cordoned, and has disk pressure",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=small("spare-node", *WEB, first=JOIN, controllers=[_kubelet]),
        inject=(kubectl(f"cordon {NODE}"), _kubelet_is(DISK_FULL), _node_shows("node.kubernetes.io/disk-pressure")),
        symptom=SERVING,
        alone=True,
    ),
)
