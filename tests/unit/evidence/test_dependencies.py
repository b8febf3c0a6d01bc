"""Calls as a real Jaeger reports them."""

import secrets
import socket
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace

import pytest
import requests

from pawl.config import EndpointConfig
from pawl.domain.errors import TelemetryError
from pawl.drills.lab import wait_until
from pawl.evidence.dependencies import read_calls
from pawl.tools import conda
from pawl.tools.jaeger import Jaeger
from tests.support.objects import evidence, ref, service, workload

LISTENERS = (
    "query.http-server.host-port",
    "collector.zipkin.host-port",
    "query.grpc-server.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "admin.http.host-port",
)
THRIFT = ("jaeger-binary", "jaeger-compact", "zipkin-compact")


def free_addresses(count):
    with ExitStack() as held:
        return [
            f"127.0.0.1:{held.enter_context(socket.create_server(('127.0.0.1', 0))).getsockname()[1]}"
            for _ in range(count)
        ]


@pytest.fixture
def jaeger(monkeypatch):
    """The addresses of its query API and of its intake."""
    monkeypatch.setattr("pawl.tools.telemetry_client.TIMEOUT", 60)
    program = conda.provide("jaeger", ["jaeger-all-in-one=1.31"]) / "bin/jaeger-all-in-one"
    addresses = free_addresses(len(LISTENERS))
    flags = [f"--{flag}={address}" for flag, address in zip(LISTENERS, addresses, strict=True)]
    flags += [f"--processor.{protocol}.server-host-port=127.0.0.1:0" for protocol in THRIFT]
    with subprocess.Popen([program, *flags], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: answers(f"http://{addresses[-1]}/"), "Jaeger to start")
            yield [f"http://{address}" for address in addresses[:2]]
        finally:
            process.kill()


def answers(url):
    try:
        return requests.get(url, timeout=60).ok
    except requests.ConnectionError:
        return False


def send_trace(intake, *chain, namespace="library", last=None):
    """One span for each service, each the child of the one before. `last` is more tags for the last."""
    common, spans = {"traceId": secrets.token_hex(16), "timestamp": time.time_ns() // 1000 - 10**6, "duration": 9}, []
    for name in chain:
        parent = {"parentId": spans[-1]["id"]} if spans else {}
        tags = {"k8s.namespace.name": namespace, **(last if last and name == chain[-1] else {})}
        spans.append(
            {**common, **parent, "id": secrets.token_hex(8), "localEndpoint": {"serviceName": name}, "tags": tags}
        )
    requests.post(f"{intake}/api/v2/spans", json=spans, timeout=60).raise_for_status()


def test_traces_add_the_calls_that_no_setting_names(jaeger):
    query, intake = jaeger
    found = evidence(
        *map(workload, ("desk", "index", "mailer", "db")), service("index", (80, 1)), service("db", (5432, 1))
    )
    view, client = replace(found.view, taken_at=time.time()), Jaeger(EndpointConfig(url=query), None)
    send_trace(intake, "mailer", "index", namespace="annex")
    send_trace(intake, "desk", "index", last={"server.address": "db.library.svc", "error": "true"})
    wait_until(
        lambda: len(read_calls(client, view)[0]) >= 2 and "mailer" in client.services(), "the traces to be stored"
    )

    calls, gaps = read_calls(client, view)
    assert ({(c.caller.name, c.callee.name, c.failed) for c in calls}, gaps) == (
        {("desk", "index", 1), ("index", "db", 1)},
        [],
    )
    needs = [each.dependencies.needs(ref("Deployment", "desk")) for each in (found, replace(found, calls=calls))]
    assert [ref("Deployment", "db") in each for each in needs] == [False, True]


def test_a_jaeger_that_is_down_is_an_error_and_not_an_empty_graph():
    with pytest.raises(TelemetryError, match="cannot reach Jaeger"):
        Jaeger(EndpointConfig(url=f"http://{free_addresses(1)[0]}"), None).services()
