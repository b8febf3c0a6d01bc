"""Measures `pawl serve` against the lab's shop. It takes about nine minutes.

python -m benchmarks.service [--output FILE]
"""

import argparse
import json
from pathlib import Path

from benchmarks.service import clicks, history, latency, storm, takeover
from benchmarks.service.process import served
from pawl.domain.objects import Json
from pawl.drills import lab as labs
from pawl.drills import shop
from pawl.drills.bench.provenance import provenance
from pawl.drills.faults import FAULTS

NAMESPACES = ["storm-a", "storm-b"]
ALERTS = 10_000
PER_REQUEST = (100, 10, 1)
HISTORIES = (1_000, 10_000)
SAMPLES = 15
TAKEOVERS = 3


def break_shop(lab: labs.Lab, namespace: str) -> None:
    FAULTS["target-port"].inject(lab, namespace)
    labs.wait_until(lambda: lab.query(f'ALERTS{{namespace="{namespace}", alertstate="firing"}}'), "an alert to fire")


def config_for(lab: labs.Lab, namespaces: list[str], watch: bool) -> Json:
    slos = [slo for namespace in namespaces for slo in shop.pawl_config(lab, namespace)["slos"]]
    service = {"namespaces": namespaces, "watcher": {"enabled": watch}}
    return {"prometheus": {"url": lab.prometheus_url}, "slos": slos, "service": service}


def storms(lab: labs.Lab) -> list[Json]:
    results = []
    for per_request in PER_REQUEST:
        with served(lab, config_for(lab, NAMESPACES, watch=True)) as service:
            result = storm.send_storm(service, NAMESPACES, ALERTS, per_request)
        results.append({**result, "peak_mb": max(service.peaks)})
        print(json.dumps(results[-1]), flush=True)
    return results


def latencies(lab: labs.Lab, namespace: str) -> list[Json]:
    results = []
    with served(lab, config_for(lab, [namespace], watch=False)) as service:
        proposal, _ = latency.proposal_for(service, namespace, 0)
        service.post(f"proposals/{proposal}/approve", {})
        service.await_quiet()
        if not service.database.rows("SELECT 1 FROM incidents WHERE outcome = 'resolved'"):
            raise labs.LabError("the incident that the history is copied from was not resolved")
        history.keep_as_model(service.database)
        break_shop(lab, namespace)
        for first, last in zip((0, *HISTORIES), HISTORIES, strict=False):
            history.add_copies(service.database, first + 1, last)
            results.append(latency.timed(service, namespace, SAMPLES))
            print(json.dumps(results[-1]), flush=True)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path)
    options, lab = parser.parse_args(), labs.up()
    try:
        for namespace in NAMESPACES:
            shop.deploy(lab, namespace)
            break_shop(lab, namespace)
        results = {**provenance(lab.provider), "storms": storms(lab)}
        shop.remove(lab, NAMESPACES[1], wait=True)
        results["slack_acknowledgement"] = clicks.timed(lab, config_for(lab, NAMESPACES[:1], watch=True), NAMESPACES[0])
        with served(lab, config_for(lab, NAMESPACES[:1], watch=False)) as service:
            results["takeovers"] = takeover.timed(service, NAMESPACES[0], TAKEOVERS)
        results["alert_to_proposal"] = latencies(lab, NAMESPACES[0])
    finally:
        for namespace in NAMESPACES:
            shop.remove(lab, namespace)
    if options.output:
        options.output.write_text(json.dumps(results, indent=2) + "\n")


if __name__ == "__main__":
    main()
