"""The client for a running lab: kubectl, the API server and its audit log, Prometheus and Alertmanager."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from pawl.drills.lab.commands import run
from pawl.drills.lab.errors import LabError
from pawl.drills.lab.profiles import QUICK, retimed
from pawl.drills.lab.provider_selection import PROVIDERS

HTTP_TIMEOUT = 10
CONNECTIONS = 64


@dataclass(frozen=True)
class Lab:
    provider: str
    directory: Path
    api_url: str
    prometheus_url: str
    alertmanager_url: str
    image: str
    kubectl_path: Path
    build: str = ""
    """Identifies the images and settings that it was started with."""
    profile: str = QUICK

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    def retimed(self, query: str) -> str:
        """An application's query, written for the quick profile, with the window that this lab's profile uses."""
        return retimed(query, self.profile)

    def audit_log(self, containing: str = "") -> list[dict[str, Any]]:
        """The API server's record of writes, oldest first."""
        # What follows the last newline is half written.
        lines = PROVIDERS[self.provider](self.directory).audit_log().split("\n")[:-1]
        return [json.loads(line) for line in lines if containing in line]

    def load_images(self, archive: Path) -> None:
        """Give the node the images in `archive`, unless it has been given them before."""
        loaded = self.directory / f"{archive.parent.name}.loaded"
        with FileLock(loaded.with_suffix(".lock")):  # Its holder ends within the provider's time limit.
            if not loaded.exists():
                PROVIDERS[self.provider](self.directory).load(archive)
                loaded.touch()

    def kubectl(self, *arguments: str | Path, stdin: str = "", timeout: float = 60) -> str:
        private = {"KUBECONFIG": str(self.kubeconfig), "KUBECACHEDIR": str(self.directory / "kubectl"), "KUBERC": "off"}
        return run(self.kubectl_path, *arguments, stdin=stdin, env=private, timeout=timeout)

    def get(self, kind: str, name: str | None = None, namespace: str = "default") -> dict[str, Any]:
        """One object with its managed fields or, with no name, a list of them under `items`."""
        names = [name] if name else []
        found: dict[str, Any] = json.loads(
            self.kubectl("get", kind, *names, "-n", namespace, "-o", "json", "--show-managed-fields")
        )
        return found

    def patch(self, kind: str, name: str, namespace: str, patch: Mapping[str, Any]) -> None:
        """Apply a strategic merge patch, as a person's `kubectl patch` does."""
        self.kubectl("patch", kind, name, "-n", namespace, "--patch", json.dumps(patch))

    def request(
        self, path: str, method: str = "GET", timeout: float = HTTP_TIMEOUT, body: Mapping[str, Any] | None = None
    ) -> requests.Response:
        """Call the API server as the administrator. It costs far less than kubectl, so polling uses it."""
        identity = (str(self.directory / "admin.crt"), str(self.directory / "admin.key"))
        authority = str(self.directory / "ca.crt")
        headers = {"Content-Type": "application/merge-patch+json"} if method == "PATCH" else {}
        return _send(method, self.api_url + path, timeout, cert=identity, verify=authority, json=body, headers=headers)

    def write(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> dict[str, Any]:
        return dict(_json(self.request(path, method, body=body)))

    def read(self, path: str) -> dict[str, Any]:
        return dict(_json(self.request(path)))

    def query(self, promql: str) -> list[float]:
        """The current value of each series that `promql` selects."""
        answer = _json(_send("GET", f"{self.prometheus_url}/api/v1/query", params={"query": promql}))
        return [float(series["value"][1]) for series in answer["data"]["result"]]

    def alerts(self) -> list[dict[str, Any]]:
        """The alerts that Alertmanager holds."""
        return list(_json(_send("GET", f"{self.alertmanager_url}/api/v2/alerts")))

    def health(self) -> dict[str, bool]:
        checks: dict[str, Callable[[], requests.Response]] = {
            "kubernetes": lambda: self.request("/readyz"),
            "prometheus": lambda: _send("GET", f"{self.prometheus_url}/-/ready"),
            "alertmanager": lambda: _send("GET", f"{self.alertmanager_url}/-/ready"),
        }
        health = {}
        for part, check in checks.items():
            try:
                health[part] = check().ok
            except LabError:
                health[part] = False
        return health


@cache
def _session(process: int) -> requests.Session:
    """A session that keeps its connections, since handshakes are costly. Each forked process needs its own."""
    session = requests.Session()
    session.trust_env = False  # The lab is on loopback: no proxy applies.
    # A kept connection may have been closed by the server since, so a read is tried twice.
    adapter = HTTPAdapter(pool_maxsize=CONNECTIONS, max_retries=Retry(1, allowed_methods=["GET", "DELETE"]))
    session.adapters.update({"http://": adapter, "https://": adapter})
    return session


def _send(method: str, url: str, timeout: float = HTTP_TIMEOUT, **options: Any) -> requests.Response:
    try:
        return _session(os.getpid()).request(method, url, timeout=timeout, **options)
    except OSError as error:
        raise LabError(f"no answer from {url}: {error}") from error


def _json(response: requests.Response) -> Any:
    if not response.ok:
        raise LabError(f"{response.url} answered {response.status_code}: {response.text.strip()[:300]}")
    return response.json()
