"""Puts the shop in a namespace, and takes it out."""

import json
from typing import Any

import yaml

from pawl.drills.lab import Lab, LabError, scrape_every_minute, wait_until
from pawl.drills.lab.profiles import QUICK
from pawl.drills.lab.waiting import is_settled
from pawl.drills.shop.application import NAMES, SHOP, USUAL
from pawl.drills.shop.measures import error_ratio, probe

OWNER_LABEL = "pawl-lab/shop"
TIMEOUT = 180
# Purchases a second, of the 5 that are sent. The rate is this high only once most of the SLO's window has traffic.
STEADY_RATE = 3


def deploy(lab: Lab, namespace: str, scraped_every_minute: bool = False) -> None:
    """Create the shop afresh, and wait until it is healthy by every measure."""
    install(lab, namespace, scraped_every_minute)
    wait_until(lambda: _slo_is_clean(lab, namespace), "Prometheus to show traffic with no errors", 2 * TIMEOUT)


def install(lab: Lab, namespace: str, scraped_every_minute: bool = False) -> None:
    """Create the shop afresh, and wait until it serves. Prometheus may not have seen it yet.

    A namespace that an earlier call made is deleted first, so that no fault, revision or data carries over.
    """
    existing = _namespace(lab, namespace)
    if existing and (OWNER_LABEL in existing["metadata"]["labels"] or "deletionTimestamp" in existing["metadata"]):
        remove(lab, namespace, wait=True)
        existing = None
    if not existing:
        metadata = {"name": namespace, "labels": {OWNER_LABEL: "true"}}
        lab.kubectl(
            "create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        )
    manifests = SHOP.render(USUAL, namespace)
    if scraped_every_minute:
        scrape_every_minute(manifests)
    lab.kubectl("apply", "-n", namespace, "-f", "-", stdin=yaml.safe_dump_all(manifests))
    await_rollouts(lab, namespace)
    wait_until(lambda: probe(lab, namespace, requests=3) == 1, "purchases to succeed", TIMEOUT)


def remove(lab: Lab, namespace: str, wait: bool = False) -> None:
    """Delete the namespace. Its pods end within seconds, and only `wait` holds the caller until it is gone."""
    lab.kubectl("delete", "namespace", namespace, "--ignore-not-found", "--wait=false")
    # The namespace controller starts 5 s later, and waits as long again if it then finds pods.
    lab.kubectl("delete", "pods", "--all", "-n", namespace, "--grace-period=1", "--wait=false")
    if wait:
        wait_until(lambda: not _namespace(lab, namespace), f"the namespace {namespace} to go", TIMEOUT)


def await_rollouts(lab: Lab, namespace: str) -> None:
    """Wait until each of the shop's workloads runs only its current pods, and all of them are ready."""
    shop = {*NAMES, SHOP.customers}

    def settled() -> bool:
        workloads = [
            workload
            for resource in ("deployments", "statefulsets")
            for workload in lab.read(f"/apis/apps/v1/namespaces/{namespace}/{resource}")["items"]
        ]
        waiting = {workload["metadata"]["name"] for workload in workloads if not is_settled(workload)}
        pods = lab.read(f"/api/v1/namespaces/{namespace}/pods?labelSelector=app")["items"]
        waiting |= {pod["metadata"]["labels"]["app"] for pod in pods if "deletionTimestamp" in pod["metadata"]}
        if waiting & shop:
            raise LabError(f"not ready: {', '.join(sorted(waiting & shop))}")
        return True

    wait_until(settled, f"the shop's pods in {namespace}", TIMEOUT, interval=0.5)


def _slo_is_clean(lab: Lab, namespace: str) -> bool:
    least = STEADY_RATE if lab.profile == QUICK else 0  # Filling the stock profile's window would take minutes.
    steady = lab.query(lab.retimed(f'namespace:purchases:rate10s{{namespace="{namespace}"}} > {least}'))
    alerts = lab.query(f'ALERTS{{namespace="{namespace}", alertname="PurchasesFailing"}}')
    return bool(steady) and not alerts and error_ratio(lab, namespace) == 0


def _namespace(lab: Lab, name: str) -> dict[str, Any] | None:
    return next(iter(lab.read(f"/api/v1/namespaces?fieldSelector=metadata.name={name}")["items"]), None)
