"""Everyday work under `pawl serve`. It should open no incident, and call nobody."""

import json
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path
from random import Random

from benchmarks.service.process import Served, served
from benchmarks.stock.trial import Setting
from pawl.domain.objects import Json
from pawl.drills import bystanders, shop
from pawl.drills.bystanders.activities import render
from pawl.drills.lab import Lab

PAUSE = 45
"""Seconds between two pieces of work."""
SLOW_START = 90
JOB = "old-migration"
JOB_AGE = timedelta(days=2)
TOLD = 6
"""How many of an incident's first events are kept, to show why it was opened."""
CALL = "needs a person"


def scale_up_or_down(lab: Lab, namespace: str) -> None:
    replicas = lab.get("deployment", "cart", namespace)["spec"]["replicas"]
    lab.kubectl("scale", "deployment/cart", f"--replicas={1 if replicas > 1 else 2}", "-n", namespace)


def delete_a_pod(lab: Lab, namespace: str) -> None:
    """Deletes one of the frontend's two pods."""
    pod = lab.kubectl("get", "pods", "-n", namespace, "-l", "app=frontend", "-o", "name").split()[0]
    lab.kubectl("delete", pod, "-n", namespace, "--wait=false")


def deploy(lab: Lab, namespace: str) -> None:
    lab.kubectl("set", "env", "deployment/checkout", f"RELEASE={int(time.time())}", "-n", namespace)


def deploy_with_slow_init(lab: Lab, namespace: str) -> None:
    """Rolls out a release with a slow init container. The old pod serves meanwhile."""
    release = [{"name": "RELEASE", "value": str(int(time.time()))}]
    init = {"name": "warm-up", "image": lab.image, "command": ["sleep", str(SLOW_START)], "env": release}
    lab.patch("deployment", "catalog", namespace, {"spec": {"template": {"spec": {"initContainers": [init]}}}})


WORK: list[Callable[[Lab, str], None]] = [scale_up_or_down, delete_a_pod, deploy, deploy_with_slow_init]


def _prepare(setting: Setting, namespace: str) -> None:
    """Adds an autoscaler at its maximum, and a Job that really fails, whose conditions are then backdated."""
    lab = setting.lab
    lab.kubectl("scale", "deployment/frontend", "deployment/cart", "--replicas=2", "-n", namespace)
    manifests = render(Path(__file__).with_name("harmless.yaml").read_text(), "harmless-work", lab.image)
    lab.kubectl(
        "create", "-n", namespace, "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": manifests})
    )

    def conditions() -> list[Json]:
        return list(lab.read(f"/apis/batch/v1/namespaces/{namespace}/jobs/{JOB}")["status"].get("conditions", []))

    setting.wait(lambda: any(condition["type"] == "Failed" for condition in conditions()), "the Job to fail")
    then = (datetime.now(UTC) - JOB_AGE).strftime("%Y-%m-%dT%H:%M:%SZ")
    dated = [condition | {"lastProbeTime": then, "lastTransitionTime": then} for condition in conditions()]
    patch = json.dumps({"status": {"conditions": dated}})
    lab.kubectl("patch", "job", JOB, "-n", namespace, "--subresource=status", "--type=merge", "--patch", patch)


def _get(service: Served, path: str) -> Json:
    with service.session() as session:
        response = session.get(f"{service.url}/api/v1/{path}", timeout=60)
    response.raise_for_status()
    return dict(response.json())


def _relay_alerts(lab: Lab, service: Served, namespace: str) -> None:
    """Delivers Alertmanager's alerts to the service, since the lab has no route to this machine."""
    alerts = [
        {key: alert[key] for key in ("labels", "annotations", "startsAt")}
        for alert in lab.alerts()
        if alert["labels"].get("namespace", namespace) == namespace
    ]
    if alerts:
        service.post("alerts", {"alerts": alerts})


def _disturbances(service: Served) -> Json:
    stories = [_get(service, f"incidents/{incident['id']}") for incident in _get(service, "incidents")["items"]]
    return {
        "incidents": len(stories),
        "calls": sum(event["event"] == CALL for story in stories for event in story["audit"]),
        "stories": [[f"{e['at']} {e['event']}: {e['detail']}" for e in story["audit"][:TOLD]] for story in stories],
        "alerts": Counter(f"{alert['name']}: {alert['state']}" for alert in _get(service, "alerts")["items"]),
        "other_events": Counter(event["event"] for event in _get(service, "audit")["items"]),
    }


def measure(setting: Setting, minutes: float) -> None:
    """Does everyday work for `minutes`.

    The row is rewritten after each task, so a stopped run says how long it lasted.
    """
    lab, names = setting.lab, setting.with_full_traffic
    work = cycle(Random(setting.seed).sample(WORK, len(WORK)))
    done: Counter[str] = Counter()
    shares, ratios = [], []
    with setting.namespace() as namespace:
        shop.install(lab, namespace)
        _prepare(setting, namespace)
        config = shop.pawl_config(lab, namespace) | {"service": {"namespaces": [namespace]}}
        with bystanders.running(lab, namespace, names, setting.seed), served(lab, config) as service:
            started = time.monotonic()
            while (left := started + 60 * minutes - time.monotonic()) > 0:
                with bystanders.node_unstarved(lab):
                    (piece := next(work))(lab, namespace)
                    _relay_alerts(lab, service, namespace)
                done[piece.__name__] += 1
                setting.pause(min(PAUSE, left))
                shares.append(setting.served_share(namespace))
                with bystanders.node_unstarved(lab):
                    ratios.append(shop.error_ratio(lab, namespace) or 0)
                row = {
                    "minutes": round((time.monotonic() - started) / 60, 1),
                    "bystanders": names,
                    "work": done,
                    # These two show whether the work really was harmless.
                    "lowest_served_share": min(shares),
                    "highest_error_ratio": max(ratios),
                }
                setting.record("harmless", 0, row | _disturbances(service))
