"""Measures what `pawl serve` costs while nothing happens, and while three incidents wait."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import psutil

from benchmarks.scale.population import Layout
from benchmarks.service.process import Served, served
from pawl.domain.objects import Json, Ref
from pawl.drills.lab import Lab, LabError, wait_until
from pawl.tools import conda

WINDOW = 45
"""Seconds to measure for: three sweeps, and one renewal of every watch."""


def watch(lab: Lab, layout: Layout, break_some: Callable[[], list[Ref]]) -> Json:
    """Measures the service before and after `break_some`, which returns the causes of its faults."""
    namespaces = [layout.place(number * layout.applications)[0] for number in range(layout.namespaces)]
    # The first namespace has no SLO: it will get the wrong port, which is no fault where an SLO is met.
    slos = [{"name": "errors", "namespace": name, "query": "vector(0)", "max": 0.01} for name in namespaces[1:]]
    with socket.socket() as deaf, _prometheus() as prometheus:
        deaf.bind(("127.0.0.1", 0))  # A webhook makes the service poll its outbox too.
        service = {"namespaces": ["team-*"], "webhook": {"url": f"http://127.0.0.1:{deaf.getsockname()[1]}"}}
        with served(lab, {"prometheus": {"url": prometheus}, "slos": slos, "service": service}) as pawl:
            process, rows = psutil.Process(pawl.pid), pawl.database.rows
            began, cpu = time.monotonic(), _cpu(process)
            wait_until(lambda: len(rows("SELECT 1 FROM sightings")) >= len(namespaces), "the first sweep", 300, 1)
            figures: Json = {
                "first_sweep": {"wall_s": round(time.monotonic() - began, 1), "cpu_s": round(_cpu(process) - cpu, 1)},
                "idle": _share_of_a_core(process),
                "versions_in_history": rows("SELECT count(*) AS count FROM versions")[0]["count"],
            }
            if false_alarms := rows("SELECT namespace FROM incidents"):
                figures["wrong"] = f"the watcher opened {len(false_alarms)} incidents in a healthy cluster"
            else:
                figures |= _with_incidents(pawl, process, break_some())
    return {"pods": layout.pods, "slos": len(slos), **figures, "peak_mb": max(pawl.peaks)}


@contextmanager
def _prometheus() -> Iterator[str]:
    """The URL of a real Prometheus on loopback, which scrapes nothing."""
    program = conda.provide("prometheus", ["prometheus=2"]) / "bin/prometheus"
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [str(program), "--config.file=/dev/null", f"--web.listen-address=127.0.0.1:{port}", "--log.level=error"]
    with TemporaryDirectory() as storage, subprocess.Popen(command, cwd=storage) as process:
        try:
            wait_until(lambda: psutil.Process(process.pid).net_connections(), "Prometheus to listen", 60)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


def _with_incidents(pawl: Served, process: psutil.Process, causes: list[Ref]) -> Json:
    def diagnosed() -> list[str]:
        query = "SELECT namespace FROM incidents WHERE outcome IN ('awaiting_approval', 'escalated')"
        return sorted(row["namespace"] for row in pawl.database.rows(query))

    began, broken = time.monotonic(), sorted(cause.namespace for cause in causes)
    try:
        wait_until(lambda: len(diagnosed()) >= len(causes), "an incident for each fault", 150)
    except LabError as error:
        return {"wrong": f"{error}: the incidents are in {diagnosed()}, and the faults in {broken}"}
    found_after = round(time.monotonic() - began, 1)
    pawl.await_quiet()
    figures = {"faults_diagnosed_after_s": found_after, "with_three_incidents": _share_of_a_core(process)}
    return figures if diagnosed() == broken else {**figures, "wrong": f"the incidents are in {diagnosed()}"}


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
