"""Measures what `pawl serve` costs while nothing happens, and while three incidents wait."""

import os
import socket
import time

import psutil

from benchmarks.scale.population import Layout, break_three
from benchmarks.service.process import served
from pawl.domain.objects import Json, Ref
from pawl.drills.lab import Lab, LabError, wait_until

WINDOW = 45
"""Seconds to measure for: three sweeps, and one renewal of every watch."""


def watch(lab: Lab, layout: Layout, prometheus: str) -> tuple[Json, list[Ref]]:
    """Measures the service before and after breaking three applications. Returns the figures and the causes."""
    namespaces = [layout.place(number * layout.applications)[0] for number in range(layout.namespaces)]
    # The first namespace has no SLO: it will get the wrong port, which is no fault where an SLO is met.
    slos = [{"name": "errors", "namespace": name, "query": "vector(0)", "max": 0.01} for name in namespaces[1:]]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))  # A webhook makes the service poll its outbox too.
        service = {"webhook": {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}}
        config = {"prometheus": {"url": prometheus}, "slos": slos, "service": service}
        with served(lab, config) as pawl:
            [process] = [child for child in psutil.Process().children() if "serve" in child.cmdline()]
            began, cpu = time.monotonic(), _cpu(process)
            rows = pawl.database.rows
            wait_until(lambda: len(rows("SELECT 1 FROM sightings")) >= len(namespaces), "the first sweep", 1200, 1)
            first_sweep = {"wall_s": round(time.monotonic() - began, 1), "cpu_s": round(_cpu(process) - cpu, 1)}
            idle = _share_of_a_core(process)
            if rows("SELECT 1 FROM incidents"):
                raise LabError("the watcher opened an incident in a healthy cluster")
            causes = break_three(lab, layout)
            began = time.monotonic()
            diagnosed = "SELECT namespace FROM incidents WHERE outcome IN ('awaiting_approval', 'escalated')"
            wait_until(lambda: len(rows(diagnosed)) >= len(causes), "three incidents", 600)
            found_after = round(time.monotonic() - began, 1)
            pawl.await_quiet()
            waiting = _share_of_a_core(process)
            if sorted(row["namespace"] for row in rows(diagnosed)) != sorted(cause.namespace for cause in causes):
                raise LabError(f"the incidents are in {rows(diagnosed)}, and the causes are {causes}")
    return {
        "pods": layout.pods,
        "slos": len(slos),
        "first_sweep": first_sweep,
        "idle": idle,
        "faults_diagnosed_after_s": found_after,
        "with_three_incidents": waiting,
        "peak_mb": max(pawl.peaks),
    }, causes


def _share_of_a_core(process: psutil.Process) -> Json:
    began, cpu = time.monotonic(), _cpu(process)
    time.sleep(WINDOW)
    return {
        "percent_of_a_core": round(100 * (_cpu(process) - cpu) / (time.monotonic() - began), 1),
        "memory_mb": round(process.memory_info().rss / 1e6),
        "load": round(os.getloadavg()[0], 1),
    }


def _cpu(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system
