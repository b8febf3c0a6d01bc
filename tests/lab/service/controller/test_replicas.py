"""Several services on one database."""

import secrets
from copy import deepcopy

import pytest

from pawl.drills import shop
from tests.support import apps
from tests.support.pawl import LONG_LEASE, Pawl
from tests.support.service import Service, alert, inbox


@pytest.fixture
def neighbour(lab, database_url, tmp_path_factory):
    """Pawl for a second namespace, on the same ledger."""
    name = f"t-{secrets.token_hex(4)}"
    lab.kubectl("create", "namespace", name)
    runner = Pawl(tmp_path_factory.mktemp("neighbour"), lab.kubeconfig, database_url, name)
    yield runner
    runner.kill_leftovers()
    shop.remove(lab, name)


def at_work_on(pawl, namespace, replicas):
    [lock] = pawl.sql("SELECT holder FROM locks WHERE scope = %s", f"runs/{namespace}")
    return next(each for each in replicas if f":{each.process.popen.pid} " in lock["holder"])


def test_replicas_share_the_work_and_a_busy_one_settles_what_a_killed_one_left(lab, pawl, broken_site, neighbour):
    namespaces = [pawl.namespace, neighbour.namespace]
    apps.site_with_wrong_port(lab, neighbour.namespace)
    pawl.config["timing"] |= {"hold": 120, "lease": LONG_LEASE}
    pawl.config["lock_scope"] = "namespace"
    replicas = [Service(pawl, namespaces=namespaces, workers=1) for _ in range(2)]
    for replica in replicas:
        replica.send(*(alert(namespace) for namespace in namespaces))
    for proposal in replicas[0].await_proposals(2):
        replicas[1].post(f"proposals/{proposal['id']}/approve")
    replicas[0].until(lambda: {apps.target_port(lab, each) for each in namespaces} == {7000}, "both writes")
    victim, survivor = (at_work_on(pawl, namespace, replicas) for namespace in namespaces)
    assert (victim is survivor, len(pawl.sql("SELECT 1 FROM proposals"))) == (False, 2)

    victim.kill()
    pawl.sql("UPDATE locks SET expires_at = now() WHERE holder LIKE %s", f"%:{victim.process.popen.pid} %")

    states = "SELECT state FROM transactions ORDER BY namespace = %s"
    survivor.await_event("undone")
    assert [row["state"] for row in pawl.sql(states, pawl.namespace)] == ["open", "undone"]
    assert survivor.await_proposal()["namespace"] == pawl.namespace
    assert apps.target_port(lab, pawl.namespace) == 7001
    assert survivor.stop().status == 0


@pytest.mark.thorough
def test_two_clusters_share_one_ledger_and_either_service_answers_for_both(lab, pawl, neighbour):
    """Two identities on the lab's one API server stand in for two clusters."""
    with inbox() as east_hook, inbox() as west_hook:
        services = {}
        for name, runner, hook in (("east", pawl, east_hook), ("west", neighbour, west_hook)):
            apps.site_with_wrong_port(lab, runner.namespace)
            runner.config = deepcopy(runner.config) | {"cluster_id": name}
            services[name] = Service(runner, webhook={"url": hook.url})
            services[name].send(alert(runner.namespace))
        east = services["east"]
        [theirs] = [each for each in east.await_proposals(2) if each["namespace"] == neighbour.namespace]

        east.post(f"proposals/{theirs['id']}/approve")

        assert east.await_outcome(theirs["incident"], "resolved")["cluster"] == "west"
        assert [apps.target_port(lab, each.namespace) for each in (pawl, neighbour)] == [7001, 7000]
        assert [line for line in east.log if line.get("namespace") == neighbour.namespace] == []
        east.until(lambda: "resolved" in west_hook.events, "the west's notice")
        assert {notice["incident"]["cluster"] for notice in east_hook.accepted} == {"east"}
