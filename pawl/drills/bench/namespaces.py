"""Gives each problem a namespace in the lab, and removes it afterwards.

File locks limit how many problems run at once, also across processes. The clean-up needs nothing of the problem, so
it also removes what a dead process left.
"""

import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pawl.domain.objects import Json, Value
from pawl.drills.bench.agent_env import AGENT_NAMESPACE
from pawl.drills.bench.fixture import StoppedError
from pawl.drills.bench.inventory import CLUSTER_WIDE
from pawl.drills.lab import Lab, LabError, wait_until

CLUSTER_BINDINGS = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"


class CleanupRecord(Value):
    """What to remove or restore after a problem. It is saved to a file, for the next process if this one dies."""

    namespace: str
    nodes: dict[str, Json] = {}
    """What to restore, where the problem or its agent may change nodes."""


def cleanup_record_of(lab: Lab, namespace: str, alone: bool) -> CleanupRecord:
    nodes = lab.read("/api/v1/nodes")["items"] if alone else []
    return CleanupRecord(namespace=namespace, nodes={node["metadata"]["name"]: _settings(node) for node in nodes})


def clear(lab: Lab, cleanup: CleanupRecord) -> None:
    """Deletes the namespace, the namespaces and cluster-wide objects named after it, and restores the nodes."""
    namespace = cleanup.namespace
    for path in (*CLUSTER_WIDE.values(), CLUSTER_BINDINGS):
        names = [item["metadata"]["name"] for item in lab.read(path)["items"]]
        for name in (name for name in names if name.startswith(f"{namespace}-")):
            _delete(lab, f"{path}/{name}")
    _remove_added_nodes(lab, namespace)
    _delete(lab, f"/api/v1/namespaces/{AGENT_NAMESPACE}/serviceaccounts/{namespace}")
    existing = [item["metadata"]["name"] for item in lab.read("/api/v1/namespaces")["items"]]
    own = [name for name in existing if name == namespace or name.startswith(f"{namespace}-")]
    for name in own:
        _delete(lab, f"/api/v1/namespaces/{name}")

    def is_empty(namespace: str) -> bool:
        pods = f"/api/v1/namespaces/{namespace}/pods"
        # The namespace controller would start deleting the pods only 5 s later.
        _delete(lab, f"{pods}?gracePeriodSeconds=1")
        left = [pod["metadata"] for pod in lab.read(pods)["items"]]
        for name in (metadata["name"] for metadata in left if metadata.get("finalizers")):
            lab.kubectl("patch", "pod", name, "-n", namespace, "--patch", '{"metadata": {"finalizers": null}}')
        return not left

    wait_until(lambda: all(list(map(is_empty, own))), f"the pods in {namespace} to go", interval=0.7)
    for node in lab.read("/api/v1/nodes")["items"]:
        name = node["metadata"]["name"]
        if (before := cleanup.nodes.get(name)) and before != _settings(node):
            change = [{"op": "add", "path": path, "value": value} for path, value in before.items()]
            lab.kubectl("patch", "node", name, "--type=json", "--patch", json.dumps(change))


def _remove_added_nodes(lab: Lab, namespace: str) -> None:
    """Deletes the Nodes named after the namespace, and their pods, whose end no kubelet would confirm."""
    names = [node["metadata"]["name"] for node in lab.read("/api/v1/nodes")["items"]]
    for name in (name for name in names if name.startswith(f"{namespace}-")):
        _delete(lab, f"/api/v1/nodes/{name}")
        for pod in (pod["metadata"] for pod in lab.read(f"/api/v1/pods?fieldSelector=spec.nodeName={name}")["items"]):
            _delete(lab, f"/api/v1/namespaces/{pod['namespace']}/pods/{pod['name']}?gracePeriodSeconds=0")


def _settings(node: Json) -> Json:
    return {
        "/metadata/labels": node["metadata"]["labels"],
        "/spec/taints": node["spec"].get("taints", []),
        "/spec/unschedulable": node["spec"].get("unschedulable", False),
    }


def _delete(lab: Lab, path: str) -> None:
    response = lab.request(path, "DELETE")
    if not response.ok and response.status_code not in (404, 409):  # It is gone, or terminating.
        raise LabError(f"could not delete {path}: {response.text.strip()[:200]}")


SLOTS = 4
SLOT_POLL_INTERVAL = 0.3


@contextmanager
def namespace_in(lab: Lab, alone: bool, stopping: threading.Event) -> Iterator[str]:
    """Waits for a free slot, or for all if `alone`, and yields a namespace name that gives no hint of the problem.

    Everything named after it is removed afterwards.
    """
    directory = lab.directory / "slots"
    directory.mkdir(exist_ok=True)
    with ExitStack() as held:
        records = _reserve(lab, directory, SLOTS if alone else 1, stopping, held)
        cleanup = cleanup_record_of(lab, f"team-{secrets.token_hex(3)}", alone)
        for record in records:
            record.with_suffix(".partial").write_text(cleanup.model_dump_json())
            record.with_suffix(".partial").replace(record)
        try:
            yield cleanup.namespace
        finally:
            _clear_recorded(lab, records[0])


def _reserve(lab: Lab, directory: Path, count: int, stopping: threading.Event, held: ExitStack) -> list[Path]:
    """Locks `count` slots, and returns the files for their clean-up records. It cleans up after dead holders too."""
    # A waiter holds this lock, so that nobody overtakes it. Otherwise a problem that needs every slot would starve.
    with ExitStack() as queue_lock:
        while not _try_lock(directory / "door.lock", queue_lock):
            _pause(stopping)
        records: list[Path] = []
        while True:
            for record in (directory / f"{slot}.json" for slot in range(SLOTS)):
                with ExitStack() as briefly:
                    if record not in records and _try_lock(record.with_suffix(".lock"), briefly):
                        _clear_recorded(lab, record)
                        if len(records) < count:
                            records.append(record)
                            held.push(briefly.pop_all())
            if len(records) == count:
                return records
            _pause(stopping)


def _clear_recorded(lab: Lab, record: Path) -> None:
    if record.exists():
        recorded = record.read_text()
        clear(lab, CleanupRecord.model_validate_json(recorded))
        for copy in record.parent.glob("*.json"):
            with suppress(FileNotFoundError):  # Another slot's holder has just finished.
                if copy.read_text() == recorded:
                    copy.unlink()


def _try_lock(path: Path, stack: ExitStack) -> bool:
    try:
        stack.enter_context(FileLock(path, timeout=0))
    except Timeout:
        return False
    return True


def _pause(stopping: threading.Event) -> None:
    if stopping.wait(SLOT_POLL_INTERVAL):
        raise StoppedError("interrupted")
