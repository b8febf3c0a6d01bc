"""A real service account that lacks a right: Pawl says so before anyone is asked, and still gives the repair."""

import pytest

from tests.support import apps, mcp_client
from tests.support.accounts import grant, kubeconfig_for, new_account

READ = [
    ("get list watch", "", "pods pods/log services services/proxy configmaps events"),
    ("get list watch", "apps", "*"),
    ("get list watch", "batch", "*"),
]
PATCH = ("patch", "", "services")
LEASES = ("create get patch delete", "coordination.k8s.io", "leases")


@pytest.fixture
def limit(lab, pawl):
    """Makes Pawl a service account with just the given rules, in its namespace."""
    token = new_account(lab, pawl.namespace, "pawl")
    pawl.environment["KUBECONFIG"] = kubeconfig_for(lab, pawl.directory / "limited", {"token": token})
    return lambda *rules: grant(lab, pawl.namespace, "pawl", *rules)


def assert_handed_over(report, words):
    assert words in report["reason"]
    assert report["change"]["diff"][0]["changes"][0]["new"] == 7000
    assert "patch service" in report["change"]["kubectl"][0]


def test_without_a_right_on_leases_nobody_is_asked_and_the_repair_is_given(lab, pawl, limit):
    apps.site_with_wrong_port(lab, pawl.namespace)
    limit(*READ, PATCH)
    lacks = f"not allowed to create or get or patch or delete leases.coordination.k8s.io in {pawl.namespace} (to lock)"

    run = pawl.run()
    assert_handed_over(run.json, lacks)
    assert (run.status, run.json["causes"][0]["kind"]) == (3, "Service")
    assert not pawl.sql("SELECT 1 FROM proposals")
    assert not apps.writes_by_pawl(lab, pawl.namespace)


@pytest.mark.thorough
def test_every_interface_names_the_missing_right(lab, pawl, limit, serve):
    apps.site_with_wrong_port(lab, pawl.namespace)
    limit(*READ, PATCH, ("create get patch", *LEASES[1:]))
    lacks = "not allowed to delete leases.coordination.k8s.io"

    assert_handed_over(pawl("run", "-n", pawl.namespace, "--dry-run", "--json").json, lacks)
    with mcp_client.connected(pawl) as agent:
        refusal = agent.refusal(mcp_client.action("k8s.service_port_set", "svc/site", port=80, target_port=7000))
    assert (lacks in refusal, "patch service" in refusal) == (True, True)
    service = serve(watch=True)
    [incident] = service.until(lambda: service.items("incidents?outcome=escalated"), "the incident")
    assert_handed_over(pawl("show", incident["id"], "--json").json, lacks)
    service.stop()
    assert_handed_over(pawl.act("k8s.service_port_set", "svc/site", "port=80", "target_port=7000").json, lacks)
    assert not pawl.sql("SELECT 1 FROM proposals")


@pytest.mark.thorough
def test_the_clusters_lease_and_a_target_that_may_only_be_listed_are_named_together(lab, pawl, limit):
    apps.site_with_wrong_port(lab, pawl.namespace)
    limit(("list", "", "pods services"), ("get", "", "services/proxy"), ("list", "apps", "*"), LEASES)
    pawl.config["writes"]["lease_namespace"] = "default"

    report = pawl("run", "-n", pawl.namespace, "--dry-run", "--json").json
    assert_handed_over(report, f"get or patch services in {pawl.namespace} (to write), nor to create")
    assert "in default (to lock)" in report["reason"]
    assert "lock_scope: namespace" in report["reason"]


@pytest.mark.thorough
def test_an_object_that_the_undo_could_not_delete_is_not_created(lab, pawl, limit):
    apps.deploy(lab, pawl.namespace, apps.workload(**apps.mounting("files")), apps.configmap("files", page="text"))
    limit(*READ, ("create", "", "configmaps"), LEASES)
    assert pawl.run().json["outcome"] == "healthy"
    lab.kubectl("delete", "configmap", "files", "-n", pawl.namespace)

    reason = pawl.act("k8s.recreate", "configmap/files").json["reason"]
    assert f"not allowed to delete configmaps in {pawl.namespace} (to undo)" in reason
    assert not apps.writes_by_pawl(lab, pawl.namespace)


@pytest.mark.thorough
def test_a_lease_namespace_that_does_not_exist_shows_before_the_approval(lab, pawl):
    apps.site_with_wrong_port(lab, pawl.namespace)
    pawl.config["writes"]["lease_namespace"] = "no-such-place"

    assert_handed_over(pawl.run().json, "has to keep a Lease in no-such-place")
    assert not pawl.sql("SELECT 1 FROM proposals")
