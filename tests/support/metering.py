"""A real Prometheus of a test's own, which it may stop or starve, fed by real requests to the small site."""

import socket
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import ThreadingHTTPServer

import requests
import yaml

from pawl.domain.errors import TelemetryError
from pawl.drills.lab import LabError, wait_until
from pawl.tools import conda
from tests.support import apps
from tests.support.loopback import Handler, serving

BACKLOG = {"alert": "QueueBacklog", "expr": "queue_depth > 100"}
PENDING = {"alert": "QueueGrowing", "expr": "queue_growth > 0", "for": "10m"}


class Meter(ThreadingHTTPServer):
    """Calls the site steadily while `calling`. `extra` is further exposition text."""

    def __init__(self, lab, namespace):
        super().__init__(("127.0.0.1", 0), _Exposition)
        self.counts = {"200": 0, "503": 0}
        self.calling, self.pause, self.extra = True, 0.25, ""
        self.closed = threading.Event()
        threading.Thread(target=self._call, args=(lab, namespace), daemon=True).start()

    def _call(self, lab, namespace):
        while not self.closed.wait(self.pause):
            if self.calling:
                self.counts["200" if apps.site_answers(lab, namespace) else "503"] += 1


class OwnPrometheus:
    def __init__(self, directory, namespace, meter):
        self._directory, self._namespace, self.meter = directory, namespace, meter
        self._program = conda.provide("prometheus", ["prometheus=2"]) / "bin/prometheus"
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self._address = f"127.0.0.1:{free.getsockname()[1]}"
        self.url = f"http://{self._address}"

    def start(self, scraping=True, scrape=2, rules=(BACKLOG, PENDING), **job):
        """Always with empty storage."""
        target = {"targets": [f"127.0.0.1:{self.meter.server_port}"], "labels": {"namespace": self._namespace}}
        config = {
            "global": {"scrape_interval": f"{scrape}s", "evaluation_interval": "1s"},
            "rule_files": ["rules.yaml"],
            "scrape_configs": [{"job_name": "meter", "static_configs": [target] if scraping else [], **job}],
        }
        (self._directory / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "all", "rules": list(rules)}]}))
        (self._directory / "prometheus.yml").write_text(yaml.safe_dump(config))
        flags = [
            f"--web.listen-address={self._address}",
            f"--storage.tsdb.path={tempfile.mkdtemp(dir=self._directory)}",
        ]
        self._process = subprocess.Popen([self._program, *flags], cwd=self._directory, stderr=subprocess.DEVNULL)
        self.await_series("vector(1)")

    def stop(self):
        self._process.kill()
        self._process.wait()

    def await_series(self, query):
        def exists():
            try:
                answer = requests.get(f"{self.url}/api/v1/query", {"query": query}, timeout=60)
            except requests.ConnectionError:
                return False
            return answer.ok and answer.json()["data"]["result"]

        wait_until(exists, query)


def await_reading(read, expected):
    """On a busy machine a scrape or a query can miss its timeout, and the next one makes up for it."""
    readings = [None]

    def matches():
        with suppress(TelemetryError):
            readings.append(read())
        return readings[-1] == expected

    with suppress(LabError):
        wait_until(matches, "the reading", 60)
    assert readings[-1] == expected, readings[-1]


def error_ratio(window="10s"):
    return f'sum(rate(calls_total{{code=~"5.."}}[{window}])) / sum(rate(calls_total[{window}]))'


@contextmanager
def metered(lab, pawl, window="10s", scrape=2):
    """Gives Pawl this Prometheus, and an SLO on the site's errors."""
    with serving(Meter(lab, pawl.namespace)) as meter:
        prometheus = OwnPrometheus(pawl.directory, pawl.namespace, meter)
        prometheus.start(scrape=scrape)
        try:
            slo = {"name": "errors", "namespace": pawl.namespace, "query": error_ratio(window), "max": 0.01}
            pawl.config |= {"prometheus": {"url": prometheus.url}, "slos": [slo]}
            prometheus.await_series("count_over_time(up[1m]) >= 4")
            yield prometheus
        finally:
            meter.closed.set()
            prometheus.stop()


class _Exposition(Handler):
    def do_GET(self):
        counters = "".join(f'calls_total{{code="{code}"}} {count}\n' for code, count in self.server.counts.items())
        self.reply(200, f"{counters}{self.server.extra}\n".encode())
