"""Times what a person waits for, as whole processes on the lab: `python -m benchmarks.speed`."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import yaml

from pawl.drills import lab, shop
from pawl.drills.application import MAX_ERROR_RATIO
from pawl.drills.faults import FAULTS

NAMESPACE = "speed"
REPEATS = 10
HARM_REPEATS = 3
PAWL = str(Path(sys.executable).with_name("pawl"))
HARMFUL = {
    "flag": ["k8s.configmap_flag_set", "cm/payment-flags", "--set", "key=minor_units", "--set", "value=true"],
    "port": ["k8s.service_port_set", "service/cart", "--set", "target_port=9090"],
    "scale": ["k8s.scale", "deployment/cart", "--set", "replicas=0"],
    "rollout": ["k8s.env_set", "deployment/checkout", "--set", "name=PAYMENT_URL", "--set", "value=http://127.0.0.1:1"],
}


def seconds_for(*arguments: str, status: int) -> float:
    started = time.monotonic()
    done = subprocess.run([PAWL, *arguments], capture_output=True, text=True, timeout=900, check=False)
    if done.returncode != status:
        raise SystemExit(f"pawl {' '.join(arguments)} exited with {done.returncode}:\n{done.stderr}")
    return time.monotonic() - started


def seconds_from_harm_to_undo(cluster: lab.Lab, change: list[str]) -> float:
    """Seconds from when the SLO's own query first shows harm until the undo arrives at the API server."""
    command, shown_at = [PAWL, "act", *change, "-n", NAMESPACE, "--yes", "--allow", "guarded"], None
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as act:
        started = time.time()
        while act.poll() is None:
            if shown_at is None and (shop.error_ratio(cluster, NAMESPACE) or 0) > MAX_ERROR_RATIO:
                shown_at = time.time()
            time.sleep(0.1)
    undos = [
        datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp()
        for event in cluster.audit_log()
        if event.get("userAgent", "").startswith("pawl-undo/") and event["objectRef"].get("namespace") == NAMESPACE
    ]
    if shown_at is None or not undos or undos[-1] < started:
        raise SystemExit(f"{change[0]} showed no harm, or was not undone")
    lab.wait_until(lambda: shop.error_ratio(cluster, NAMESPACE) == 0, "the shop to be well again")
    return undos[-1] - shown_at


def summary(seconds: list[float]) -> dict[str, float]:
    return {"median": round(statistics.median(seconds), 2), "max": round(max(seconds), 2), "runs": len(seconds)}


def measure(cluster: lab.Lab) -> dict[str, object]:
    diagnose = ("diagnose", "-n", NAMESPACE)
    figures: dict[str, object] = {
        "help": summary([seconds_for("--help", status=0) for _ in range(REPEATS)]),
        "diagnose_healthy": summary([seconds_for(*diagnose, status=0) for _ in range(REPEATS)]),
    }
    for name, change in HARMFUL.items():
        delays = [seconds_from_harm_to_undo(cluster, change) for _ in range(HARM_REPEATS)]
        figures[f"harm_to_undo_{name}"] = summary(delays)
    FAULTS["target-port"].inject(cluster, NAMESPACE)
    figures["diagnose_broken"] = summary([seconds_for(*diagnose, status=3) for _ in range(REPEATS)])
    for name, fault in FAULTS.items():
        shop.deploy(cluster, NAMESPACE)
        fault.inject(cluster, NAMESPACE)
        figures[f"repair_{name}"] = summary(
            [seconds_for("run", "-n", NAMESPACE, "--yes", "--allow", "guarded", status=0)]
        )
    return figures


def main() -> None:
    cluster = lab.up()
    shop.deploy(cluster, NAMESPACE)
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
        yaml.safe_dump(shop.pawl_config(cluster, NAMESPACE), config)
        os.environ |= {"KUBECONFIG": str(cluster.kubeconfig), "PAWL_CONFIG": config.name}
        try:
            print(json.dumps({"provider": cluster.provider, "cores": os.cpu_count(), **measure(cluster)}, indent=2))
        finally:
            shop.remove(cluster, NAMESPACE)


if __name__ == "__main__":
    main()
