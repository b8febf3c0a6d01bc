"""Runs a real `pawl serve`, with a database of its own."""

import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import requests
import yaml

from benchmarks.proof.crashes.ledgers import empty_ledger
from pawl.domain.objects import Json
from pawl.drills.lab import Lab, wait_until
from pawl.ledger.database import Database


def alert(namespace: str, number: int) -> Json:
    """An alert as kube-state-metrics raises it: `pod` and `service` name the exporter."""
    labels = {
        "alertname": "KubeDeploymentReplicasMismatch",
        "severity": "warning",
        "namespace": namespace,
        "deployment": "cart",
        "job": "kube-state-metrics",
        "service": "kube-state-metrics",
        "pod": "kube-state-metrics-7d9c5b6f4-x2x8q",
        "instance": f"10.1.{number // 250}.{number % 250}:8443",
    }
    return {
        "status": "firing",
        "labels": labels,
        "annotations": {"description": f"Deployment {namespace}/cart has not had the replicas it asks for."},
        "startsAt": datetime.now(UTC).isoformat(),
        "endsAt": "0001-01-01T00:00:00Z",
    }


@dataclass
class Served:
    url: str
    database: Database
    environment: dict[str, str]
    log: Path
    peaks: list[float] = field(default_factory=list)
    """The most memory that each process held, in MB."""

    def start(self) -> None:
        command = [sys.executable, "-m", "pawl", "serve", "--port", self.url.rpartition(":")[2]]
        with self.log.open("a") as log:
            self._process = subprocess.Popen(command, env={**os.environ, **self.environment}, stderr=log)
        wait_until(self._is_ready, "the service", 60, 0.05)

    def kill(self) -> None:
        status = Path(f"/proc/{self._process.pid}/status").read_text()
        self.peaks.append(round(int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6, 1))
        self._process.kill()
        self._process.wait()

    @property
    def pid(self) -> int:
        return self._process.pid

    def replica(self) -> "Served":
        """Another replica on the same database, not yet started."""
        return Served(_free_url(), self.database, self.environment, self.log)

    def session(self) -> requests.Session:
        session = requests.Session()
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {self.environment['PAWL_API_TOKEN']}"
        return session

    def post(self, path: str, body: Json) -> None:
        with self.session() as session:
            session.post(f"{self.url}/api/v1/{path}", json=body, timeout=30).raise_for_status()

    def await_quiet(self) -> None:
        busy = "SELECT 1 FROM alerts WHERE state IN ('received', 'queued') UNION ALL SELECT 1 FROM jobs LIMIT 1"
        wait_until(lambda: not self.database.rows(busy), "the queue to empty", 300, 0.1)

    def _is_ready(self) -> bool:
        try:
            return requests.get(f"{self.url}/readyz", timeout=5).ok
        except requests.ConnectionError:
            return False


@contextmanager
def served(lab: Lab, config: Json) -> Iterator[Served]:
    with empty_ledger() as ledger, closing(Database(ledger)) as database, TemporaryDirectory() as directory:
        Path(directory, "pawl.yaml").write_text(yaml.safe_dump(config))
        environment = {
            "KUBECONFIG": str(lab.kubeconfig),
            "PAWL_CONFIG": f"{directory}/pawl.yaml",
            "PAWL_DATABASE_URL": ledger,
            "PAWL_API_TOKEN": secrets.token_hex(16),
        }
        service = Served(_free_url(), database, environment, Path(directory, "log"))
        service.start()
        try:
            yield service
        finally:
            service.kill()


def _free_url() -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"http://127.0.0.1:{free.getsockname()[1]}"
