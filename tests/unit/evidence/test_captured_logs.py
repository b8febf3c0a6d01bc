"""The real output of third-party servers. `captured_logs/README.md` says where each file came from."""

from pathlib import Path

import pytest

from pawl.evidence.logs.events import events_in
from tests.support.logs import logs_of
from tests.support.objects import ref

OWNER = ref("Deployment", "index")
FAULTS = {
    "gunicorn-loses-redis": "Error 111 connecting to redis:6379",
    "nginx-loses-its-back-end": "connect() failed (111: Connection refused) while connecting to upstream",
    "haproxy-loses-its-back-end": " 502 ",
}


def captured(name):
    return (Path(__file__).with_name("captured_logs") / f"{name}.txt").read_text()


def at_its_end(log, later=0.1, **more):
    return logs_of(log, now=events_in(log)[-1].at + later, **more)


@pytest.mark.parametrize(
    ("server", "why"),
    [
        ("gunicorn", "KeyError: 'REDIS_URL'"),
        ("nginx", 'host not found in upstream "backend"'),
        ("postgres", "must be less than max_connections (2)"),
        ("redis", 'maxmemory-policy "lru"'),
        ("node", "RangeError: Invalid currency code : EURO"),
        ("jvm", "java.net.BindException: Address already in use"),
    ],
)
def test_a_crashed_server_s_own_words_say_why(server, why):
    assert why in at_its_end(captured(f"{server}-crash"), later=200, crashed=True).own_words(OWNER).text


@pytest.mark.parametrize("name", ["postgres-probed", "redis-healthy", "node-healthy", "jvm-healthy"])
def test_a_healthy_server_has_no_failing_calls(name):
    logs = at_its_end(captured(name))
    assert (logs.read, logs.failing, logs.in_doubt) == ([OWNER], {}, [])


def test_postgresql_s_fatal_for_a_probe_is_not_blamed_for_a_later_fault():
    log = captured("postgres-probed")
    assert [each.is_new for each in at_its_end(log, onset=-2).log_patterns] == [False]


@pytest.mark.parametrize(("name", "why"), FAULTS.items())
def test_failing_requests_are_found_with_their_reason(name, why):
    logs = at_its_end(captured(name))
    assert list(logs.failing) == [OWNER]
    assert why in logs.own_words(OWNER).text
    assert logs.own_words(OWNER).is_new


@pytest.mark.parametrize("name", FAULTS)
def test_the_same_servers_are_healthy_before_the_fault_and_once_it_has_ended(name):
    log = captured(name)
    before = logs_of(log, now=next(event.at for event in events_in(log) if event.is_failure) - 0.1)
    assert (before.log_patterns, before.failing, at_its_end(log, later=15).failing) == ([], {}, {})


def test_a_request_that_logs_a_traceback_and_a_status_counts_once():
    log = captured("gunicorn-loses-redis")
    assert at_its_end(log).failing[OWNER].totals.failed == log.count('" 500 ') == log.count("ERROR in app")
