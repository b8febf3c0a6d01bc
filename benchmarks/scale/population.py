"""Fills a control plane with copies of one application, and breaks some of them."""

import json
import re
from dataclasses import dataclass

from benchmarks.scale import application
from benchmarks.scale.control_plane import ControlPlane
from pawl.domain.objects import Ref
from pawl.drills.lab import Lab, wait_until

# A record is protobuf, which stores lengths, so each placeholder is as long as the text that replaces it.
MODEL_NAMESPACE, MODEL_NAME, MODEL_UPSTREAM, MODEL_ADDRESS = "team-9999", "app-9999", "app-9998", "10.96.250.250"
MODEL_NODE = "node-9999"
APPLICATIONS_ON_A_NODE = 10
UID = re.compile(rb"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-)[0-9a-f]{12}")


@dataclass(frozen=True)
class Layout:
    namespaces: int
    applications: int
    """The number of applications in each namespace. Each calls the next."""

    @property
    def pods(self) -> int:
        return self.namespaces * self.applications * application.PODS

    def place(self, number: int) -> tuple[str, str]:
        """The namespace and name of an application."""
        return f"team-{number // self.applications:04}", f"app-{number % self.applications:04}"


def fill(plane: ControlPlane, layout: Layout) -> None:
    """Creates one application through the API server, which validates and defaults it.

    Its copies go straight into etcd, which takes only seconds.
    """
    lab = plane.lab
    count = layout.namespaces * layout.applications
    nodes = [application.ready_node(name) for name in sorted(set(map(_node_of, range(count))))]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": nodes})
    lab.kubectl("create", "--validate=false", "-f", "-", stdin=listing, timeout=300)
    # Admission taints a new node, and no controller is here to find it ready.
    lab.kubectl("taint", "nodes", "--all", "node.kubernetes.io/not-ready-", timeout=300)
    lab.kubectl("create", "namespace", MODEL_NAMESPACE)
    application.create(lab, MODEL_NAMESPACE, MODEL_NAME, MODEL_UPSTREAM, MODEL_ADDRESS, MODEL_NODE)
    model = plane.stored(MODEL_NAMESPACE, MODEL_ADDRESS)
    plane.store(dict.fromkeys(model))
    copies: dict[bytes, bytes] = {}
    for number in range(count):
        namespace, name = layout.place(number)
        words = {
            MODEL_NAMESPACE: namespace,
            MODEL_NAME: name,
            MODEL_UPSTREAM: layout.place(number + 1)[1],
            MODEL_NODE: _node_of(number),
            MODEL_ADDRESS: f"10.96.{100 + number // 150}.{100 + number % 150}",
        }
        copies |= {_copy(key, words, number): _copy(value, words, number) for key, value in model.items()}
    plane.store(copies)
    wait_until(lambda: lab.kubectl("get", "service", name, "-n", namespace), "the last copy")


def break_three(lab: Lab, layout: Layout) -> list[Ref]:
    """Breaks three applications through the API server. Returns the causes. The first is the same in every layout."""
    count = layout.namespaces * layout.applications
    faults = (_wrong_port, _missing_image, _too_little_memory)
    return [fault(lab, *layout.place(index * count // len(faults))) for index, fault in enumerate(faults)]


def break_one(lab: Lab, layout: Layout) -> Ref:
    """Has the pods of the application in the middle killed for want of memory. Returns the cause."""
    return _too_little_memory(lab, *layout.place(layout.namespaces * layout.applications // 2))


def add_config_maps(lab: Lab, namespace: str, megabytes: int) -> None:
    """Adds ConfigMaps of 1 MB each that nothing mounts. Like dashboards, they are full of names and addresses."""
    for number in range(megabytes):
        lines = (
            f'{{"title": "Panel {number}-{n}", "url": "http://metrics-{n}:9090/api", "expr": "rate(calls_{n}[5m])"}},\n'
            for n in range(12_000)
        )
        body = {"metadata": {"name": f"dashboard-{number}"}, "data": {"panels.json": "".join(lines)[:1_000_000]}}
        lab.kubectl("create", "--raw", f"/api/v1/namespaces/{namespace}/configmaps", "-f", "-", stdin=json.dumps(body))


def _wrong_port(lab: Lab, namespace: str, name: str) -> Ref:
    lab.patch("service", name, namespace, {"spec": {"ports": [{"port": 80, "targetPort": 8081}]}})
    return Ref(kind="Service", namespace=namespace, name=name)


def _missing_image(lab: Lab, namespace: str, name: str) -> Ref:
    image = f"registry.example/platform/{name}:1.4.O"
    lab.kubectl("set", "image", f"deployment/{name}", f"main={image}", "-n", namespace)
    pod = application.roll_out(lab, namespace, lab.get("deployment", name, namespace), _node_of(0))
    waiting = {"reason": "ImagePullBackOff", "message": f'Back-off pulling image "{image}": not found'}
    application.report(lab, namespace, [(pod, application.pod_status(pod, state={"waiting": waiting}))], "kubelet")
    return Ref(kind="Deployment", namespace=namespace, name=name)


def _too_little_memory(lab: Lab, namespace: str, name: str) -> Ref:
    listing = lab.kubectl("get", "pods", "-n", namespace, "-l", f"app.kubernetes.io/name={name}", "-o", "json")
    crashing = {
        "restartCount": 7,
        "state": {"waiting": {"reason": "CrashLoopBackOff", "message": "back-off 5m0s restarting failed container"}},
        "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137, "finishedAt": application.now()}},
    }
    statuses = [(pod, application.pod_status(pod, **crashing)) for pod in json.loads(listing)["items"]]
    application.report(lab, namespace, statuses, "kubelet")
    return Ref(kind="Deployment", namespace=namespace, name=name)


def _node_of(number: int) -> str:
    return f"node-{number // APPLICATIONS_ON_A_NODE:04}"


def _copy(data: bytes, words: dict[str, str], number: int) -> bytes:
    for old, new in words.items():
        data = data.replace(old.encode(), new.encode())
    return UID.sub(rb"\g<1>%012x" % number, data)
