"""Small real workloads that have nothing in common with the shop but its image."""

import json

from pawl.drills import shop
from pawl.drills.lab import wait_until
from pawl.drills.lab.images import SHOP

SERVE = ["python", "-m", "http.server", "7000", "--directory", "/tmp"]
MISSING_IMAGE = "localhost/never-built:2"


def workload(name="site", kind="Deployment", replicas=1, pod=None, spec=None, metadata=None, **container):
    main = {
        "name": "main",
        "image": SHOP,
        "command": SERVE,
        "ports": [{"name": "web", "containerPort": 7000}],
        "readinessProbe": {"tcpSocket": {"port": 7000}, "periodSeconds": 1, "timeoutSeconds": 5},
        **container,
    }
    template = {
        "metadata": {"labels": {"role": name}},
        "spec": {"containers": [main], "terminationGracePeriodSeconds": 0, **(pod or {})},
    }
    count = {} if kind == "DaemonSet" else {"replicas": replicas}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, **(metadata or {})},
        "spec": {**count, "selector": {"matchLabels": {"role": name}}, "template": template, **(spec or {})},
    }


def service(name="site", target=7000, metadata=None):
    spec = {"selector": {"role": name}, "ports": [{"port": 80, "targetPort": target}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name, **(metadata or {})}, "spec": spec}


def configmap(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def mounting(name, path="/tmp"):
    """Keyword arguments for `workload`. The server offers each key of the ConfigMap as a file."""
    return {
        "pod": {"volumes": [{"name": "files", "configMap": {"name": name}}]},
        "volumeMounts": [{"name": "files", "mountPath": path}],
    }


def apply(lab, namespace, *objects, verb="apply"):
    lab.kubectl(
        verb, "-n", namespace, "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    )


def deploy(lab, namespace, *objects):
    apply(lab, namespace, *objects)
    for obj in objects:
        if "template" in obj.get("spec", {}):
            await_ready(lab, namespace, f"{obj['kind']}/{obj['metadata']['name']}")


def deploy_a_scrape_target(lab, namespace):
    """The lab's Prometheus scrapes only pods, so without this it has no data once the other tests' pods have gone."""
    exporter = workload("exporter", **mounting("metrics"))
    scraping = {"scrape": "true", "port": "7000", "path": "/metrics.txt"}
    exporter["spec"]["template"]["metadata"]["annotations"] = {f"prometheus.io/{k}": v for k, v in scraping.items()}
    deploy(lab, namespace, configmap("metrics", **{"metrics.txt": "exporter_info 1\n"}), exporter)
    wait_until(lambda: lab.query(f'up{{namespace="{namespace}"}}') == [1], "Prometheus to scrape the exporter")


def await_ready(lab, namespace, target):
    lab.kubectl("rollout", "status", target, "-n", namespace, "--timeout=150s", timeout=160)


def pods(lab, namespace, name="site"):
    found = lab.read(f"/api/v1/namespaces/{namespace}/pods?labelSelector=role={name}")["items"]
    return [pod for pod in found if "deletionTimestamp" not in pod["metadata"]]


def await_waiting(lab, namespace, *reasons, name="site"):
    def waits():
        statuses = [s for pod in pods(lab, namespace, name) for s in pod["status"].get("containerStatuses", [])]
        return any(status["state"].get("waiting", {}).get("reason") in reasons for status in statuses)

    wait_until(waits, f"a pod of {name} to wait with {reasons}")


def break_image(lab, namespace, target="deployment/site"):
    lab.kubectl("set", "image", target, f"main={MISSING_IMAGE}", "-n", namespace)
    await_waiting(lab, namespace, "ErrImagePull", "ImagePullBackOff", name=target.partition("/")[2])


def set_target_port(lab, namespace, port, manager="kubectl-patch"):
    patch = json.dumps({"spec": {"ports": [{"port": 80, "targetPort": port}]}})
    lab.kubectl("patch", "service", "site", "-n", namespace, "-p", patch, f"--field-manager={manager}")


def target_port(lab, namespace):
    return lab.read(f"/api/v1/namespaces/{namespace}/services/site")["spec"]["ports"][0]["targetPort"]


def site_with_wrong_port(lab, namespace, metadata=None):
    """The cheapest real fault: a Service that was moved from port 7000 to 7001."""
    deploy(lab, namespace, workload(), service(metadata=metadata))
    set_target_port(lab, namespace, 7001)


def site_answers(lab, namespace):
    return float(lab.request(f"/api/v1/namespaces/{namespace}/services/site:80/proxy/").ok)


def await_answer(lab, namespace):
    """Endpoints follow a change some moments later."""
    wait_until(lambda: site_answers(lab, namespace), "the site to answer")


def await_purchases(lab, namespace):
    wait_until(lambda: shop.probe(lab, namespace) == 1, "every purchase to succeed")


def writes_by_pawl(lab, namespace):
    """What the API server accepted from Pawl, other than dry runs and Leases."""
    return [
        event
        for event in lab.audit_log()
        if event.get("objectRef", {}).get("namespace") == namespace
        and event.get("userAgent", "").startswith(("pawl/txn", "pawl-undo/"))
        and event["responseStatus"]["code"] < 300
    ]
