"""A stand-in for kube-state-metrics, with the series that the stock profile's alerts read.

It runs in a pod, as a single file. It keeps no watch: each scrape lists the objects from the API server's cache.
"""

import json
import os
import ssl
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import TCPServer
from typing import Any
from urllib.request import Request, urlopen

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

Json = dict[str, Any]
Samples = Iterator[tuple[str, dict[str, str], float]]

ADDRESS = ("127.0.0.1", 9180)
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TIMEOUT = 8
PHASES = ("Pending", "Running", "Succeeded", "Failed", "Unknown")
STATUSES = ("True", "False", "Unknown")


def _pod(pod: Json) -> Samples:
    status, uid = pod["status"], {"uid": pod["metadata"]["uid"]}
    for phase in PHASES:
        yield "status_phase", {**uid, "phase": phase}, status.get("phase") == phase
    for owner in pod["metadata"].get("ownerReferences") or [{"kind": "", "name": ""}]:
        yield "owner", {**uid, "owner_kind": owner["kind"], "owner_name": owner["name"]}, 1
    for container in status.get("containerStatuses", []):
        labels = {**uid, "container": container["name"]}
        yield "container_status_restarts_total", labels, container["restartCount"]
        if reason := container["state"].get("waiting", {}).get("reason"):
            yield "container_status_waiting_reason", {**labels, "reason": reason}, 1


def _conditions(obj: Json) -> Samples:
    for condition in obj["status"].get("conditions", []):
        for status in STATUSES:
            labels = {"condition": condition["type"], "status": status.lower()}
            yield "status_condition", labels, condition["status"] == status


def _workload(workload: Json) -> Samples:
    status = workload["status"]
    yield "metadata_generation", {}, workload["metadata"]["generation"]
    yield "status_observed_generation", {}, status.get("observedGeneration", 0)
    yield "status_replicas", {}, status.get("replicas", 0)
    for state in ("available", "ready", "updated"):
        yield f"status_replicas_{state}", {}, status.get(f"{state}Replicas", 0)


def _deployment(deployment: Json) -> Samples:
    yield "spec_replicas", {}, deployment["spec"]["replicas"]
    yield from _workload(deployment)
    yield from _conditions(deployment)


def _daemonset(daemonset: Json) -> Samples:
    for count in ("desired", "current"):
        yield f"status_{count}_number_scheduled", {}, daemonset["status"].get(f"{count}NumberScheduled", 0)


def _job(job: Json) -> Samples:
    for condition in job["status"].get("conditions", []):
        if condition["type"] == "Failed":
            for status in STATUSES:
                yield "failed", {"condition": status.lower()}, condition["status"] == status


def _autoscaler(autoscaler: Json) -> Samples:
    yield "spec_max_replicas", {}, autoscaler["spec"]["maxReplicas"]
    yield "status_current_replicas", {}, autoscaler["status"].get("currentReplicas", 0)


# By kind: the API that lists it, the label that holds an object's name, and its samples.
KINDS: dict[str, tuple[str, str, Callable[[Json], Samples]]] = {
    "pod": ("/api/v1", "pod", _pod),
    "node": ("/api/v1", "node", _conditions),
    "deployment": ("/apis/apps/v1", "deployment", _deployment),
    "statefulset": ("/apis/apps/v1", "statefulset", _workload),
    "daemonset": ("/apis/apps/v1", "daemonset", _daemonset),
    "job": ("/apis/batch/v1", "job_name", _job),
    "horizontalpodautoscaler": ("/apis/autoscaling/v2", "horizontalpodautoscaler", _autoscaler),
}


class StateMetricsCollector(Collector):
    def __init__(self, read: Callable[[str], Json]) -> None:
        self._read = read

    def collect(self) -> list[Metric]:
        families: dict[str, Metric] = {}
        for kind, (api, name_label, samples_of) in KINDS.items():
            for obj in self._read(f"{api}/{kind}s?resourceVersion=0")["items"]:
                metadata = obj["metadata"]
                identity = {name_label: metadata["name"], "namespace": metadata.get("namespace", "")}
                for suffix, labels, value in samples_of(obj):
                    name = f"kube_{kind}_{suffix}"
                    if name not in families:
                        families[name] = GaugeMetricFamily(name, "From a stand-in for kube-state-metrics.")
                    families[name].add_sample(name, identity | labels, float(value))
        return list(families.values())


def exposition(read: Callable[[str], Json]) -> bytes:
    registry = CollectorRegistry()
    registry.register(StateMetricsCollector(read))
    return generate_latest(registry)


def _read_in_cluster(path: str) -> Json:
    server = f"https://{os.environ['KUBERNETES_SERVICE_HOST']}:{os.environ['KUBERNETES_SERVICE_PORT']}"
    request = Request(server + path, headers={"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"})
    with urlopen(request, timeout=TIMEOUT, context=ssl.create_default_context(cafile=ACCOUNT / "ca.crt")) as response:
        return dict(json.load(response))


class Scrape(BaseHTTPRequestHandler):
    timeout = TIMEOUT

    def do_GET(self) -> None:
        body = exposition(_read_in_cluster)  # An error closes the connection, and Prometheus counts the target down.
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    TCPServer.allow_reuse_address = True
    TCPServer(ADDRESS, Scrape).serve_forever(poll_interval=60)
