"""The service as a process: how it starts, outlasts PostgreSQL, and shows that it is alive."""

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tests.support.service import Service, alert, inbox


def test_without_postgresql_it_asks_for_alerts_again_and_its_heartbeat_stops(pawl, database_url):
    name = conninfo_to_dict(database_url)["dbname"]
    with inbox() as monitor, psycopg.connect(make_conninfo(database_url, dbname="postgres"), autocommit=True) as admin:
        service = Service(pawl, heartbeat={"url": monitor.url, "interval": 0.2})
        service.until(lambda: monitor.accepted, "a heartbeat")
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name])
        sent = {"alerts": [alert("elsewhere")]}
        assert service.request("POST", "alerts", json=sent).status_code == 503
        assert [service.request("GET", path, None).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        assert "pawl_ledger_up 0.0" in service.request("GET", "/metrics").text
        service.until(lambda: any("withheld" in line["message"] for line in service.log), "the heartbeat to stop")
        beats = len(monitor.accepted)

        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
        service.until(lambda: service.request("POST", "alerts", json=sent).ok, "the alert to be taken")
        service.until(lambda: len(monitor.accepted) > beats, "the heartbeat to return")
    assert service.stop().status == 0


def test_a_cluster_that_never_answers_is_owned_up_to_and_gets_not_one_heartbeat(pawl):
    with inbox() as monitor:
        watching = {"namespaces": ["*"], "watcher": {"interval": 0.1}}
        service = Service(pawl, heartbeat={"url": monitor.url, "interval": 0.2}, **watching)
        [notice] = service.await_event("blind")
        assert ("cannot tell how the cluster is" in notice["detail"], monitor.accepted) == (True, [])


def test_a_backlog_that_cannot_be_read_gets_503(pawl):
    service = Service(pawl, max_backlog=2)
    statuses = [
        service.request("POST", "alerts", json={"alerts": [alert("library", name)]}).status_code for name in "abc"
    ]
    assert statuses == [200, 200, 503]


def test_the_webhook_gets_its_token_and_its_address_stays_out_of_the_log(pawl):
    with inbox() as hook:
        hook.status = 429
        pawl.environment |= {"HOOK": f"{hook.url}/planted-in-the-path", "KEY": "planted-key"}
        service = Service(pawl, webhook={"url": {"env": "HOOK"}, "token": {"env": "KEY"}})
        service.post("stop", reason="a test")
        service.until(lambda: hook.refused, "a first try")
        hook.status = 200
        [notice] = service.until(lambda: hook.accepted, "the notice")
    assert (notice["id"], notice["event"], hook.keys) == (
        hook.refused[0]["id"],
        "writes stopped",
        {"Bearer planted-key"},
    )
    assert "planted" not in service.process.stderr


@pytest.mark.parametrize(
    ("secret", "says"),
    [
        ("planted-in-the-file", "does not belong in this file"),
        ({"env": "UNSET"}, "$UNSET is empty or not set"),
        ({"env": "SHORT"}, "shorter than 16"),
        ({"file": "/nonexistent"}, "cannot read /nonexistent"),
    ],
)
def test_a_token_that_cannot_be_used_stops_the_start(pawl, secret, says):
    pawl.config["service"] = {"tokens": [{"name": "ada", "roles": ["viewer"], "secret": secret}]}
    run = pawl("serve", "--port", "0", SHORT="planted")
    assert (run.status, says in run.stderr, "planted" in run.stderr) == (2, True, False)
