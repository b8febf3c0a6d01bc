"""A real API server and etcd, isolated as the native lab is. It has no controllers, so objects stay as written."""

import fcntl
import subprocess
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import requests
import yaml

from pawl.domain.objects import Json
from pawl.drills.lab import Lab, LabError, wait_until
from pawl.drills.lab.native import programs
from pawl.drills.lab.native.components import NodeConfig
from pawl.drills.lab.native.provider import JOIN_AND_RUN, UNSHARE, NativeProvider
from pawl.tools import conda

WRITES_AT_ONCE = 64


class _Bare(NativeProvider):
    supervisor: subprocess.Popen[bytes]

    def _launch(self, config: NodeConfig) -> None:
        with (self.directory / "heartbeat").open("w") as heartbeat, config.log("node").open("w") as log:
            fcntl.flock(heartbeat, fcntl.LOCK_EX)
            node = [sys.executable, "-m", "benchmarks.scale.node", config.model_dump_json()]
            self.supervisor = subprocess.Popen(
                ["sh", "-c", JOIN_AND_RUN, self.directory / "cgroups", *UNSHARE, *node],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.directory,
                env={**programs.environment(config.links), "PYTHONPATH": str(Path(__file__).resolve().parents[2])},
                pass_fds=[heartbeat.fileno(), *config.listeners.values()],
                start_new_session=True,
            )


@dataclass(frozen=True)
class ControlPlane:
    lab: Lab
    etcd_url: str
    supervisor: int

    def api_server(self) -> psutil.Process:
        """The API server's process. If it ends, the node starts another a second later."""
        [found] = [p for p in psutil.Process(self.supervisor).children(recursive=True) if p.name() == "kube-apiserver"]
        return found

    def await_ready(self) -> None:
        wait_until(lambda: self.lab.kubectl("get", "--raw=/readyz"), "the API server", 300)

    def stored(self, *containing: str) -> dict[bytes, bytes]:
        """The records in etcd whose keys contain one of these words."""
        answer = self._etcd("range", {"key": _text(b"/registry/"), "range_end": _text(b"/registry0")})
        records = {b64decode(record["key"]): b64decode(record["value"]) for record in answer["kvs"]}
        return {key: value for key, value in records.items() if any(word.encode() in key for word in containing)}

    def store(self, records: Mapping[bytes, bytes | None]) -> None:
        """Writes straight to etcd.

        The API server sees that as another replica's writes. A value of None deletes its key.
        """
        writes = [
            {"requestPut": {"key": _text(key), "value": _text(value)}}
            if value
            else {"requestDeleteRange": {"key": _text(key)}}
            for key, value in records.items()
        ]
        for start in range(0, len(writes), WRITES_AT_ONCE):
            self._etcd("txn", {"success": writes[start : start + WRITES_AT_ONCE]})

    def _etcd(self, call: str, body: Json) -> Json:
        with requests.Session() as session:
            session.trust_env = False
            answer = session.post(f"{self.etcd_url}/v3/kv/{call}", json=body, timeout=120)
        if not answer.ok:
            raise LabError(f"etcd answered {answer.status_code}: {answer.text[:300]}")
        return dict(answer.json())


def obstacle() -> str | None:
    return _Bare(Path()).obstacle()


@contextmanager
def control_plane() -> Iterator[ControlPlane]:
    if why := obstacle():
        raise LabError(f"a bare control plane {why}, as the native lab does")
    with TemporaryDirectory(prefix="pawl-scale-") as directory:
        provider = _Bare(Path(directory).resolve())
        try:
            kubeconfig, ports = provider.start([], kubelet={})
            kubectl = conda.provide("kubectl", ["kubernetes-client=1.34"]) / "bin/kubectl"
            lab = Lab("native", provider.directory, f"https://127.0.0.1:{ports.api}", "", "", "", kubectl)
            config = yaml.safe_load(kubeconfig)
            config["clusters"][0]["cluster"]["server"] = lab.api_url
            lab.kubeconfig.write_text(yaml.safe_dump(config))
            yield ControlPlane(lab, f"http://127.0.0.1:{ports.prometheus}", provider.supervisor.pid)
        finally:
            provider.stop(print)
        provider.supervisor.wait()


def _text(data: bytes) -> str:
    return b64encode(data).decode()
