"""Runs many incidents at once in the lab. Each outcome is read from the cluster and the API server's audit log."""

import json
import os
import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

from benchmarks.service.process import Served, served
from pawl.domain.objects import Json
from pawl.drills.lab import Lab, wait_until

PORT, WRONG_PORT = 7000, 7001


def repair_all(lab: Lab, count: int, workers: int) -> Json:
    prefix = f"crowd-{secrets.token_hex(2)}"
    namespaces = [f"{prefix}-{number}" for number in range(count)]
    # This benchmark does not test the lab's node, which others may be draining.
    service = {"namespaces": [f"{prefix}-*"], "workers": workers, "storm": {"workloads": 2 * count, "nodes": False}}
    try:
        _apply(lab, [obj for namespace in namespaces for obj in _site(namespace, lab.image)])
        wait_until(lambda: all(_answers(lab, namespace) for namespace in namespaces), "every site", 600, 1)
        with served(lab, {"lock_scope": "namespace", "service": service}) as pawl:
            wait_until(
                lambda: (
                    len(pawl.database.rows("SELECT DISTINCT history FROM versions WHERE good_at IS NOT NULL")) == count
                ),
                "known-good versions",
                600,
            )
            _apply(lab, [_service(namespace, WRONG_PORT) for namespace in namespaces])
            began = time.monotonic()
            wait_until(lambda: not any(_answers(lab, namespace) for namespace in namespaces), "every site to fail")
            timings = _approve_together(pawl, count, began)
            audit = lab.audit_log(containing=prefix)
            wrong = {namespace: why for namespace in namespaces if (why := _wrongs(lab, pawl, audit, namespace))}
            errors = [line for line in pawl.log.read_text().splitlines() if '"ERROR"' in line]
    finally:
        lab.kubectl("delete", "namespace", *namespaces, "--wait=false", "--ignore-not-found", timeout=300)
    return {
        "incidents": count,
        "workers": workers,
        "ended_correctly": count - len(wrong),
        "wrong": wrong,
        "most_transactions_at_once": _most_at_once(audit),
        **timings,
        "errors_logged": errors,
        "peak_mb": max(pawl.peaks),
        "load": round(os.getloadavg()[0], 1),
    }


def _approve_together(pawl: Served, count: int, began: float) -> Json:
    rows, pending = pawl.database.rows, "SELECT id FROM proposals WHERE state = 'pending'"
    wait_until(lambda: len(rows(pending)) >= count, "every proposal", 600)
    proposed = time.monotonic()
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda row: pawl.post(f"proposals/{row['id']}/approve", {}), rows(pending)))
    wait_until(lambda: not rows("SELECT 1 FROM runs WHERE ended_at IS NULL"), "every run to end", 900)
    ended = time.monotonic()
    pawl.await_quiet()
    return {"all_proposed_after_s": round(proposed - began, 1), "all_ended_after_s": round(ended - proposed, 1)}


def _wrongs(lab: Lab, pawl: Served, audit: list[Json], namespace: str) -> list[str]:
    writes = [
        (event["verb"], event["objectRef"]["resource"], event["objectRef"].get("name"))
        for event in _accepted_from_pawl(audit)
        if event["objectRef"].get("namespace") == namespace and event["objectRef"]["resource"] != "leases"
    ]
    [port] = lab.read(f"/api/v1/namespaces/{namespace}/services/site")["spec"]["ports"]
    leases = lab.read(f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases")["items"]
    claims = pawl.database.rows(
        "SELECT outcome, state FROM incidents i LEFT JOIN transactions ON incident = i.id WHERE i.namespace = %s",
        namespace,
    )
    checks = {
        f"the Service targets port {port['targetPort']}": port["targetPort"] == PORT,
        "the site does not answer": _answers(lab, namespace),
        f"the audit log has the writes {writes}": writes == [("patch", "services", "site")],
        "a Lease is left": not leases,
        f"Pawl says {claims}": claims == [{"outcome": "resolved", "state": "committed"}],
    }
    return [what for what, holds in checks.items() if not holds]


def _accepted_from_pawl(audit: list[Json]) -> list[Json]:
    return [
        event
        for event in audit
        if event.get("userAgent", "").startswith("pawl")
        and "dryRun" not in event["requestURI"]
        and event["responseStatus"]["code"] < 300
    ]


def _most_at_once(audit: list[Json]) -> int:
    """The most transactions that were open at once. One is open for as long as its Lease exists."""
    leases = [event for event in _accepted_from_pawl(audit) if event["objectRef"]["resource"] == "leases"]
    return max(accumulate({"create": 1, "delete": -1}.get(event["verb"], 0) for event in leases), default=0)


def _answers(lab: Lab, namespace: str) -> bool:
    return lab.request(f"/api/v1/namespaces/{namespace}/services/site:80/proxy/", timeout=30).ok


def _apply(lab: Lab, items: list[Json]) -> None:
    lab.kubectl("apply", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}), timeout=300)


def _site(namespace: str, image: str) -> list[Json]:
    container = {
        "name": "main",
        "image": image,
        "command": ["python", "-m", "http.server", str(PORT), "--directory", "/tmp"],
        "ports": [{"containerPort": PORT}],
        "readinessProbe": {"tcpSocket": {"port": PORT}, "periodSeconds": 3, "timeoutSeconds": 5},
    }
    pod = {"containers": [container], "terminationGracePeriodSeconds": 0}
    spec = {
        "selector": {"matchLabels": {"role": "site"}},
        "template": {"metadata": {"labels": {"role": "site"}}, "spec": pod},
    }
    metadata = {"name": "site", "namespace": namespace}
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec},
        _service(namespace, PORT),
    ]


def _service(namespace: str, target: int) -> Json:
    spec = {"selector": {"role": "site"}, "ports": [{"port": 80, "targetPort": target}]}
    return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "site", "namespace": namespace}, "spec": spec}
