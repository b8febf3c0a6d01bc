"""Things that Pawl depends on fail in mid-transaction. Each ending has to tell the truth."""

import itertools

import pytest

from pawl.ledger.embedded import EmbeddedServer
from tests.support import apps
from tests.support.marks import thorough
from tests.support.metering import error_ratio, metered
from tests.support.proxy import HANG_UP, before_the_api, refusal
from tests.support.witness import witnessed

pytestmark = pytest.mark.proof


@pytest.fixture
def api(lab, pawl, broken_site):
    with before_the_api(lab, pawl) as proxy:
        yield proxy


def the_first(count, matches, answer):
    seen = itertools.count()
    return lambda request: answer(request) if matches(request) and next(seen) < count else None


def lose_the_answer(request):
    request.forward()
    return HANG_UP


def useless_change(pawl):
    return pawl.act("k8s.service_port_set", "service/site", "target_port=7002")


@pytest.mark.parametrize("status", [401, *thorough(403, 409, 429)])
def test_a_write_that_is_always_refused_was_not_applied(lab, pawl, api, status):
    api.interfere = lambda request: refusal(status) if request.is_write else None
    run = pawl.run()
    assert (run.status, run.endings) == (3, [(None, "not_applied")])
    assert str(status) in run.json["reason"]
    assert apps.target_port(lab, pawl.namespace) == 7001


@pytest.mark.parametrize("status", [409, *thorough(429, 503)])
def test_each_retry_of_a_write_is_journaled_again(pawl, api, status):
    pawl.config["timing"]["api_patience"] = 120
    api.interfere = the_first(2, lambda request: request.is_write, lambda _: refusal(status))
    assert pawl.run().endings == [("recovered", "committed")]
    states = [row["state"] for row in pawl.sql("SELECT state FROM journal ORDER BY position")]
    assert states == ["not_applied", "not_applied", "applied"]


def test_a_write_and_an_undo_whose_answers_are_lost_each_happen_once(lab, pawl, api):
    pawl.config["timing"]["api_patience"] = 120
    api.interfere = lambda request: lose_the_answer(request) if request.is_write or request.is_undo else None
    assert useless_change(pawl).endings == [("unchanged", "undone")]
    assert len(apps.writes_by_pawl(lab, pawl.namespace)) == 2


@pytest.mark.thorough
def test_a_write_that_times_out_after_it_was_applied_is_judged_as_applied(lab, pawl, api):
    def stall(request):
        request.forward()
        run.until_it_says("journaled, then applied")
        return HANG_UP

    api.interfere = lambda request: stall(request) if request.is_write else None
    run = pawl.start_run()
    assert run.wait().endings == [("recovered", "committed")]
    assert len(apps.writes_by_pawl(lab, pawl.namespace)) == 1


@pytest.mark.parametrize("status", [403, *thorough(401)])
def test_a_refused_undo_has_failed_and_stops_all_writes_until_a_person_acts(lab, pawl, api, status):
    api.interfere = lambda request: refusal(status) if request.is_undo else None
    act = useless_change(pawl)
    assert (act.status, act.endings) == (3, [("unchanged", "undo_failed")])
    assert apps.target_port(lab, pawl.namespace) == 7002

    api.interfere = lambda _: None
    halted = pawl.act("k8s.service_port_set", "service/site", "target_port=7000")
    assert halted.endings == [(None, "not_applied")]
    assert f"the undo of {act.json['attempts'][0]['transaction']} failed" in halted.json["reason"]
    assert pawl("undo", act.json["incident"]).status == 0
    assert apps.target_port(lab, pawl.namespace) == 7001


@pytest.mark.thorough
def test_with_the_cluster_gone_the_transaction_stays_open_until_recovery(lab, pawl, api):
    def go_dark(request):
        api.interfere = lambda _: HANG_UP
        return lose_the_answer(request)

    api.interfere = lambda request: go_dark(request) if request.is_write else None
    run = pawl.run()
    assert run.status == 1
    assert "pawl recover" in run.stderr
    assert [transaction["state"] for transaction in pawl("status", "--json").json["transactions"]] == ["open"]

    api.interfere = lambda _: None
    assert pawl("recover", "--json").json["transactions"][0]["state"] == "undone"
    assert apps.target_port(lab, pawl.namespace) == 7001


@pytest.mark.thorough
def test_a_create_that_arrives_after_it_was_given_up_is_found_and_removed(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(**apps.mounting("spare")), apps.configmap("spare", a="b"))
    pawl.run()
    lab.kubectl("delete", "configmap/spare", "-n", pawl.namespace)
    delayed = []
    with before_the_api(lab, pawl) as proxy:
        proxy.interfere = lambda request: delayed.append(request) or HANG_UP if request.is_write else None
        assert pawl.act("k8s.recreate", "configmap/spare").endings == [(None, "not_applied")]
        assert delayed[0].forward()[0] == 201
        assert pawl("recover", "--json").json["transactions"][0]["state"] == "undone"
    assert "spare" not in lab.kubectl("get", "configmaps", "-n", pawl.namespace)


def test_postgresql_restarts_in_mid_transaction(lab, pawl, tmp_path):
    apps.site_with_wrong_port(lab, pawl.namespace)
    server = EmbeddedServer(tmp_path)
    pawl.environment["PAWL_DATABASE_URL"] = server.start()

    def restart_before_the_answer(request):
        answer = request.forward()
        server.stop()
        server.start()
        return answer

    try:
        with witnessed(lab, pawl), before_the_api(lab, pawl) as proxy:
            proxy.interfere = lambda request: restart_before_the_answer(request) if request.is_write else None
            run = pawl.start_run().until_it_says("journaled, then applied")
            server.stop()
            server.start()
            assert run.wait().endings == [("recovered", "committed")]
    finally:
        server.stop()


@pytest.mark.parametrize("outage", thorough("down", "empty", "NaN"))
def test_a_right_fix_that_cannot_be_measured_is_undone(lab, pawl, api, outage):
    def fail_prometheus(_):
        if outage == "NaN":
            prometheus.meter.extra = "factor NaN"
            prometheus.await_series("factor != factor")
        else:
            prometheus.stop()
        if outage == "empty":
            prometheus.start(scraping=False)

    with metered(lab, pawl) as prometheus:
        prometheus.meter.extra = "factor 1"
        pawl.config["slos"][0]["query"] = query = f"{error_ratio()} * sum(factor)"
        pawl.config["timing"] |= {"deadline": 30, "hold": 2}
        prometheus.await_series(f"{query} > 0.5")
        api.interfere = the_first(1, lambda request: request.is_write, fail_prometheus)
        run = pawl.run()
    assert (run.status, run.endings) == (3, [("inconclusive", "undone")])
    assert run.json["attempts"][0]["severity_after"] is None
    assert apps.target_port(lab, pawl.namespace) == 7001
