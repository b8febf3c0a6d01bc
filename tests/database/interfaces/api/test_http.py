import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.past import HELPED, opened, played, proposed
from tests.support.service import TOKEN, alert

NEEDS = {
    "sender": {"send_alerts"},
    "viewer": {"fork"},
    "admin": {"resume", "reset_breaker", "grant", "revoke", "begin_drill", "end_drill"},
}
ALLOWED = {"sender": {"sender", "admin"}, "viewer": {"viewer", "approver", "admin"}, "approver": {"approver", "admin"}}


def test_every_route_needs_its_role_and_only_the_probes_are_open(service):
    paths = service.get("/openapi.json")["paths"]
    assert len(paths) > 20
    for path, method, name in [(p, m, about["operationId"]) for p in paths for m, about in paths[p].items()]:
        needed = next((role for role in NEEDS if name in NEEDS[role]), "viewer" if method == "get" else "approver")
        statuses = {
            role: service.request(method, re.sub(r"\{\w+\}", "x", path), token).status_code
            for role, token in {**service.tokens, "nobody": None, "a stranger": "secret-of-the-"}.items()
        }
        if path in ("/healthz", "/readyz"):
            assert set(statuses.values()) == {200}
        else:
            assert (statuses["nobody"], statuses["a stranger"]) == (401, 401), name
            assert {role for role, status in statuses.items() if status not in (401, 403)} == ALLOWED.get(
                needed, {"admin"}
            ), name
    for path in ("/", "/docs", "/openapi.json", "/slack/events", "/healthz/"):
        assert service.request("GET", path, None).status_code == 401
    assert service.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("path", "body", "status", "says"),
    [
        ("alerts", b"[" * 200_000, 400, "deeper than the limit of 16"),
        ("alerts", b'{"alerts": [], "x": ' + b"[" * 16 + b"]" * 16 + b"}", 400, "deeper"),
        ("alerts", b'{"alerts": [], "x": ' + b"[" * 15 + b"]" * 15 + b"}", 200, ""),
        ("alerts", b"[" + b"0," * 600_000 + b"0]", 413, "500,000 values"),
        ("alerts", b'{"alerts": [' + b"1," * 490_000 + b"1]}", 422, "limit of 30,000"),
        ("alerts", b'{"alerts": [1, 1]}', 422, 'to extract fields from"}'),
        ("alerts", json.dumps({"alerts": [{"labels": dict.fromkeys(range(200_000))}]}), 422, "limit of 1,000"),
        ("alerts", b"\xff{", 400, "not JSON"),
        ("alerts", b'{"alerts": [{"labels": 1}]}', 422, "alerts.0.labels"),
        ("alerts", b'{"alerts": [{"labels": {}, "startsAt": 0}]}', 422, "alerts.0.startsAt"),
        ("alerts", b'\xef\xbb\xbf{"alerts": []}\r\n', 200, ""),
        ("stop", b" " * 64_001, 413, "64,000 bytes"),
        ("stop", iter([b" " * 40_000] * 2), 413, "64,000 bytes"),
        ("namespaces/a/snooze", b'{"seconds": NaN}', 422, "seconds"),
        ("namespaces/a/snooze", b'{"minutes": 5}', 422, "minutes"),
    ],
    ids=range(15),
)
def test_a_bad_body_gets_a_refusal_that_names_the_cause(service, path, body, status, says):
    answer = service.request("POST", path, data=body)
    assert (answer.status_code, says in answer.text) == (status, True)


def head_of(size):
    lines = ["POST /api/v1/alerts HTTP/1.1", "Host: pawl", f"Authorization: Bearer {TOKEN}", f"Content-Length: {size}"]
    return "\r\n".join([*lines, "", ""]).encode()


def test_a_large_body_is_refused_unread_and_too_many_at_once_get_503(service):
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as sender:
        sender.sendall(head_of(8_000_001))
        assert b" 413 " in sender.recv(100)
    with (
        socket.create_connection(("127.0.0.1", service.port)) as one,
        socket.create_connection(("127.0.0.1", service.port)) as two,
    ):
        one.sendall(head_of(8_000_000))
        two.sendall(head_of(4_000_000))
        service.until(lambda: service.request("POST", "alerts", json={"alerts": []}).status_code == 503, "no room")
    service.until(lambda: service.request("POST", "alerts", json={"alerts": []}).ok, "room again")


def test_alerts_of_every_real_shape_are_stored_and_shown_without_credentials(service):
    odd = alert("odd", pod="a\x00b\ud800") | {"annotations": {"description": "postgres://app:hunter2@db/x"}}
    alerts = [
        odd | {"startsAt": "2030-01-01T09:00:00.123456789+02:00", "fingerprint": "1", "values": None},
        alert("odd", "NoStart") | {"startsAt": "0001-01-01T00:00:00+05:00", "annotations": None},
        {"labels": {"namespace": "odd"}},
    ]
    assert service.post("alerts", version="1", orgId=1, truncatedAlerts=3, alerts=alerts) == {"received": 3, "new": 3}
    first = service.get("alerts?namespace=odd&limit=2")
    stored = [*first["items"], *service.items(f"alerts?namespace=odd&before={first['next']}")]
    assert len({each["id"] for each in stored}) == 3
    assert "hunter2" not in json.dumps(stored)


def test_an_answer_is_on_record_under_the_tokens_name(service):
    proposal = proposed(service.ledger, opened(service.ledger)[0]).id
    reject = f"proposals/{proposal}/reject"
    rejected = service.request("POST", reject, service.tokens["approver"], json={"reason": "a\x00 migration"}).json()
    assert (rejected["state"], rejected["decided_by"]) == ("rejected", "approver (API)")
    late = service.request("POST", f"proposals/{proposal}/approve")
    assert (late.status_code, "already rejected by approver (API)" in late.text) == (409, True)
    assert service.request("GET", "incidents/inc-0").status_code == 404


def test_metrics_and_logs_are_machine_readable_and_hold_no_token(service):
    service.send(alert("library"))
    service.until(lambda: any("triage failed" in line["message"] for line in service.log), "the cluster to be missed")

    def triage_alone_is_down():
        families = text_string_to_metric_families(service.request("GET", "/metrics").text)
        samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
        return (samples["pawl_chore_up", "triage"], samples["pawl_chore_up", "housekeeping"]) == (0, 1) and samples

    assert service.until(triage_alone_is_down, "the metrics to show it")[("pawl_alerts_backlog",)] >= 1
    assert all({"time", "level", "message"} <= set(line) for line in service.log)
    assert "secret-of-the" not in service.process.stderr


def test_schemathesis_finds_nothing(service, tmp_path):
    """A well-formed request may name an action or a kind that does not exist, so a 400 for one is no finding."""
    played(service.ledger, HELPED)
    proposed(service.ledger, opened(service.ledger, "deployment/desk")[0])
    checks = ["--checks", "all", "--exclude-checks", "positive_data_acceptance"]
    effort = [
        "--max-examples",
        os.environ.get("PAWL_TEST_EXAMPLES", "10"),
        "--seed",
        "1",
        "--suppress-health-check",
        "all",
    ]
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{service.url}/openapi.json", *checks, *effort]
    phases = ["--phases", os.environ.get("PAWL_TEST_PHASES", "coverage,fuzzing"), "--request-timeout", "60"]
    run = subprocess.run(
        [*command, *phases, "-H", f"Authorization: Bearer {TOKEN}"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    print(run.stdout[-6000:], run.stderr)
    assert run.returncode == 0
    assert not [line for line in service.log if "exc_info" in line]
