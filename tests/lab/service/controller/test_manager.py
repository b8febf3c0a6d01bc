"""From an alert or the watcher's own find to a proposal, a repair and its record, through the running service."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from pawl.domain.alerts import fingerprint_of
from pawl.drills.faults import FAULTS
from pawl.drills.lab import wait_until
from pawl.ledger.embedded import EmbeddedServer
from tests.support import apps
from tests.support.marks import first_by_default
from tests.support.pawl import LONG_LEASE
from tests.support.proxy import before_the_api, refusal
from tests.support.service import TOKEN, Service, alert, inbox
from tests.support.tunnel import alertmanager_calling

EXPORTER = {
    "job": "kube-state-metrics",
    "service": "kube-state-metrics",
    "pod": "kube-state-metrics-5d9-x2",
    "container": "kube-rbac-proxy",
}


def test_alerts_make_one_proposal_whose_approval_outlives_a_kill(lab, pawl, broken_site, serve):
    namespace, [pod] = pawl.namespace, apps.pods(lab, pawl.namespace)
    with inbox() as hook:
        hook.status = 500
        service = serve(webhook={"url": hook.url})
        alerts = [
            alert(namespace, "KubeDeploymentReplicasMismatch", deployment="site", **EXPORTER),
            alert(namespace, pod=pod["metadata"]["name"]),
            alert("ingress", "Ingress5xx", exported_namespace=namespace, exported_service="site"),
            alert(namespace, "Watchdog"),
        ]
        assert [service.send(*alerts)["new"] for _ in range(2)] == [4, 0]
        proposal = service.await_proposal()
        service.await_quiet()
        service.send(alert(namespace, pod=pod["metadata"]["name"]), alert(namespace, "TargetDown", service="site"))
        service.await_quiet()
        fates = sorted(
            (each["state"], each["workload"], each["incident"]) for each in service.items("alerts") if each["workload"]
        )
        assert fates == [(state, "deployment/site", proposal["incident"]) for state in [*["attached"] * 4, "duplicate"]]
        assert (len(service.items("incidents")), len(service.items("proposals"))) == (1, 1)
        assert proposal["change"]["diff"][0]["changes"][0]["new"] == 7000
        assert proposal["causes"][0]["evidence"]
        assert pawl.sql("SELECT 1 FROM checkpoints WHERE checkpoint_id = %s", proposal["checkpoint"])
        assert not apps.writes_by_pawl(lab, namespace)

        service.until(lambda: hook.refused, "a delivery to fail")
        service.kill()
        hook.status = 200
        service.start()
        with ThreadPoolExecutor(4) as pool:
            answers = list(pool.map(lambda _: service.request("POST", f"proposals/{proposal['id']}/approve"), range(4)))
        assert sorted(answer.status_code for answer in answers) == [200, 409, 409, 409]
        story = service.await_outcome(proposal["incident"], "resolved")
        service.until(lambda: "resolved" in hook.events, "the last notice")

    assert len(apps.writes_by_pawl(lab, namespace)) == 1
    gates = [event["event"] for event in story["audit"] if " gate " in event["event"]]
    assert gates == [f"{gate} gate passed" for gate in ("idempotency", "breaker", "precondition", "dry run")]
    assert hook.events == [
        "opened",
        "proposed",
        "awaiting_approval",
        "approved",
        "transaction open",
        "committed",
        "resolved",
    ]
    shown = pawl("show", proposal["id"]).stdout
    for fact in ("by PAWL_API_TOKEN (API)", "Cause\n  spec.ports[port=80].targetPort of service", "is committed"):
        assert fact in shown
    assert "This run is a" not in shown


def test_the_labs_alertmanager_retries_through_an_outage_and_the_shop_is_repaired(lab, shop_pawl, namespace):
    service = Service(shop_pawl)
    service.kill()
    with alertmanager_calling(lab, namespace, shop_pawl.namespace, service.url, TOKEN) as statuses:
        FAULTS["target-port"].inject(lab, shop_pawl.namespace)
        wait_until(lambda: statuses, "Alertmanager to call", 120)
        service.start()
        proposal = service.await_proposal()
        assert (statuses[0], statuses[-1]) == (502, 200)
        [stored] = [each for each in service.items("alerts") if each["name"] == "PurchasesFailing"][-1:]
        [held] = [each for each in lab.alerts() if each["labels"] == stored["labels"]]
        assert stored["fingerprint"] == held["fingerprint"] == fingerprint_of({**held["labels"], "drill": "true"})

        approved = shop_pawl("approve", proposal["id"], "--json", KUBECONFIG="/nonexistent")
    assert (approved.status, approved.endings) == (0, [("recovered", "committed")])
    apps.await_purchases(lab, shop_pawl.namespace)


def test_the_watcher_finds_trouble_mends_it_from_its_snapshot_and_notices_a_revert(lab, pawl, serve):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service())
    service = serve(watch=True, repeat_every=1)
    service.until(lambda: pawl.sql("SELECT DISTINCT history FROM versions WHERE good_at IS NOT NULL"), "a snapshot")
    apps.set_target_port(lab, pawl.namespace, 7001)
    first = service.await_proposal()
    assert "known-good version" in first["change"]["summary"]
    service.post(f"proposals/{first['id']}/approve")
    service.await_outcome(first["incident"], "resolved")

    apps.set_target_port(lab, pawl.namespace, 7001, manager="some-operator")
    story = service.await_outcome(first["incident"], "escalated")
    assert [(each["state"], each["reverted_by"]) for each in story["attempts"]] == [
        ("reverted_by_controller", "some-operator")
    ]
    assert (story["episode"], len(story["proposals"])) == (2, 1)
    assert "did not hold" in story["past_cases"]["lessons"][0]
    service.await_event("still needs a person", 3)
    service.await_quiet()
    assert pawl("ack", first["incident"], "--json").json["items"]
    assert service.get("status")["calls"] == []

    apps.set_target_port(lab, pawl.namespace, 7000)
    service.await_outcome(first["incident"], "healthy")
    assert len(apps.writes_by_pawl(lab, pawl.namespace)) == 1


@pytest.mark.thorough
def test_unrelated_faults_get_a_proposal_each_and_a_rejected_one_stays_rejected(lab, pawl, serve):
    namespace = pawl.namespace
    apps.deploy(lab, namespace, apps.workload(), apps.service(), apps.workload("blog"), apps.workload("wiki"))
    apps.set_target_port(lab, namespace, 7001)
    for name in ("blog", "wiki"):
        apps.break_image(lab, namespace, f"deployment/{name}")
    service = serve()
    service.send(*(alert(namespace, deployment=name) for name in ("site", "blog", "wiki")))
    proposals = {each["change"]["actions"][0]["target"]["name"]: each for each in service.await_proposals(3)}
    service.await_quiet()
    homes = {each["labels"]["deployment"]: each["incident"] for each in service.items("alerts")}
    assert homes == {name: each["incident"] for name, each in proposals.items()}

    service.post(f"proposals/{proposals['wiki']['id']}/reject", reason="that image is on its way")
    for name in ("site", "blog"):
        service.post(f"proposals/{proposals[name]['id']}/approve")
    for name in ("site", "blog"):
        service.await_outcome(proposals[name]["incident"], "resolved")
    assert service.get("status")["calls"] == []
    service.post(f"incidents/{proposals['wiki']['incident']}/look")
    assert [call["incident"] for call in service.await_event("needs a person")] == [proposals["wiki"]["incident"]]
    assert sorted(each["state"] for each in service.items("proposals")) == ["rejected", "used", "used"]
    assert service.get(f"incidents/{proposals['wiki']['incident']}")["outcome"] == "escalated"


def test_a_proposal_that_nobody_sees_reminds_expires_and_calls_a_person(lab, pawl, serve):
    apps.site_with_wrong_port(lab, pawl.namespace)
    service = serve()
    service.send(alert(pawl.namespace))
    service.await_event("awaiting_approval")
    pawl.sql("UPDATE proposals SET created_at = now() - interval '1 hour', expires_at = now() + interval '4 minutes'")
    service.await_event("expiring")
    pawl.sql("UPDATE proposals SET expires_at = now()")
    [call] = service.await_event("needs a person")
    [expired] = service.items("proposals")
    late = service.request("POST", f"proposals/{expired['id']}/approve")
    assert (late.status_code, "has expired" in late.json()["detail"]) == (409, True)
    assert (len(service.events("expiring")), service.get("status")["expired_unseen"]) == (1, 1)
    assert "pawl_proposals_expired_unseen 1.0" in service.request("GET", "/metrics").text

    service.send(alert(pawl.namespace, "Another"))
    service.await_quiet()
    assert len(service.items("proposals")) == 1
    service.post(f"incidents/{call['incident']}/look")
    assert (
        service.until(lambda: service.items("proposals")[:-1], "a second proposal")[0]["incident"] == call["incident"]
    )
    assert not apps.writes_by_pawl(lab, pawl.namespace)


@pytest.mark.parametrize("how", first_by_default(["SIGTERM", "take over", "SIGKILL"]))
def test_an_open_change_is_undone_and_proposed_anew(lab, pawl, broken_site, serve, how):
    pawl.config["timing"]["hold"] = 100
    service = serve()
    service.send(alert(pawl.namespace))
    first = service.await_proposal()
    service.post(f"proposals/{first['id']}/approve")
    service.until(lambda: apps.target_port(lab, pawl.namespace) == 7000, "the write")
    if how == "take over":
        assert pawl("snooze", first["incident"], "--for", "1h 30m").status == 0
        service.await_outcome(first["incident"], "escalated")
        service.send(alert(pawl.namespace, "Another"))
        apps.deploy(lab, pawl.namespace, apps.configmap("any-edit-has-the-watcher-look-again"))
        service.await_event("escalated", 2)
        assert (len(service.items("proposals")), service.get("status")["calls"]) == (1, [])
        assert pawl("snooze", first["incident"], "--end").status == 0
    elif how == "SIGTERM":
        assert (service.stop().status, apps.target_port(lab, pawl.namespace)) == (0, 7001)
        assert not pawl.sql("SELECT 1 FROM locks WHERE holder IS NOT NULL")
        service.start()
    else:
        service.kill()
        service.start()
    second = service.await_proposal()
    assert (second["incident"], apps.target_port(lab, pawl.namespace)) == (first["incident"], 7001)
    assert [each["state"] for each in service.get(f"incidents/{first['incident']}")["attempts"]] == ["undone"]


@pytest.mark.thorough
def test_namespaces_that_cannot_be_read_hold_up_no_other_and_are_owned_up_to(lab, pawl, serve):
    failures = {"default": refusal(500), "kube-public": (200, b"{}")}
    with before_the_api(lab, pawl) as proxy:
        proxy.interfere = lambda request: next((failures[n] for n in failures if f"/{n}/pods" in request.path), None)
        service = serve(namespaces=[*failures, pawl.namespace], watcher={"interval": 0.5})
        service.send(*map(alert, [*failures, pawl.namespace]))
        assert service.await_event("alert unconfirmed")[0]["subject"] == f"namespace/{pawl.namespace}"
        assert "cannot tell how default, kube-public is" in service.await_event("blind")[0]["detail"]
        stuck = {f"namespace/{name}" for name in failures}
        service.until(lambda: {each["subject"] for each in service.events("stuck")} == stuck, "both to be stuck")
        healthy = "SELECT namespace FROM sightings WHERE sighting->>'healthy_since' IS NOT NULL"
        assert service.until(lambda: pawl.sql(healthy), "the watcher") == [{"namespace": pawl.namespace}]


def test_a_storm_stops_writes_and_is_told_once(lab, pawl, serve):
    namespace, names = pawl.namespace, ("a", "b", "c")
    pawl.config["autonomy"] = {"default": "auto"}
    pawl.config["timing"]["lease"] = LONG_LEASE
    stuck = [apps.workload(name, pod={"nodeSelector": {"pool": "lost"}}) for name in names]
    apps.site_with_wrong_port(lab, namespace)
    apps.apply(lab, namespace, *stuck)
    service = serve(storm={"workloads": 3, "window": 20, "nodes": False})
    for name in ("First", "Second"):
        service.send(*(alert(namespace, name, deployment=each) for each in names))
    [halt] = service.await_event("writes stopped")
    assert "3 workloads began to fail" in halt["detail"]
    refused = pawl.act("k8s.scale", "deployment/site", "replicas=2")
    assert refused.endings == [(None, "not_applied")]
    assert [each["key"] for each in service.items("incidents")] == [
        f"by hand: {refused.json['attempts'][0]['summary']}"
    ]

    lab.kubectl("delete", "deployment", *names, "-n", namespace)
    pawl.sql("UPDATE storms SET raged_at = raged_at - interval '15 seconds'")
    service.await_event("storm over")
    assert service.await_proposal()["change"]["actions"][0]["target"]["name"] == "site"
    assert len(service.events("writes stopped")) == 1


@pytest.mark.thorough
def test_the_failure_of_one_node_of_two_stops_writes(lab, pawl, serve):
    """A Node with no kubelet, which the real node controller gives up on."""
    service = serve(storm={"nodes": True})
    try:
        apps.apply(lab, pawl.namespace, {"apiVersion": "v1", "kind": "Node", "metadata": {"name": pawl.namespace}})
        [halt] = service.await_event("writes stopped")
    finally:
        lab.kubectl("delete", "node", pawl.namespace)
    assert f"node {pawl.namespace} failed" in halt["detail"]


@pytest.mark.thorough
def test_the_failure_of_one_node_of_many_holds_up_only_the_namespace_with_its_pods(lab, pawl, serve):
    """The real node controller gives up on a Node with no kubelet. The other nodes are copies of the lab's."""
    name = namespace = pawl.namespace

    def with_more_nodes(request):
        if request.path.partition("?")[0] == "/api/v1/nodes" and "watch=" not in request.path:
            listed = json.loads(request.forward()[1])
            listed["items"] += [each for each in listed["items"] if each["metadata"]["name"] != name] * 8
            return 200, json.dumps(listed).encode()
        return None

    def report(target, *conditions, **status):
        patch = {"status": {"conditions": [{"type": each, "status": "True"} for each in conditions], **status}}
        lab.kubectl("patch", target, "-n", namespace, "--subresource=status", "-p", json.dumps(patch))

    node = {"metadata": {"name": name}, "spec": {"taints": [{"key": "test", "effect": "NoSchedule"}]}}
    try:
        apps.apply(lab, namespace, {"apiVersion": "v1", "kind": "Node", **node})
        report(f"node/{name}", "Ready")
        apps.apply(lab, namespace, apps.workload(pod={"nodeName": name}))
        wait_until(lambda: apps.pods(lab, namespace), "the pod", 60)
        report(f"pod/{apps.pods(lab, namespace)[0]['metadata']['name']}", "Ready", "ContainersReady", phase="Running")
        with before_the_api(lab, pawl) as proxy:
            proxy.interfere = with_more_nodes
            service = serve(watch=True, storm={"nodes": True})
            [notice] = service.await_event("node failed")
            assert (notice["subject"], "deployment/site" in notice["detail"]) == (f"node/{name}", True)
            assert (service.get("status")["halts"], service.items("incidents")) == ([], [])
    finally:
        lab.kubectl("delete", "node", name)


@pytest.mark.thorough
def test_the_service_restarts_its_embedded_database_and_undoes_the_open_change(lab, pawl, serve, tmp_path_factory):
    home = tmp_path_factory.mktemp("h")
    apps.site_with_wrong_port(lab, pawl.namespace)
    pawl.environment |= {"PAWL_HOME": str(home), "PAWL_DATABASE_URL": ""}
    pawl.config["timing"]["hold"] = 100
    try:
        service = serve()
        service.send(alert(pawl.namespace))
        service.post(f"proposals/{service.await_proposal()['id']}/approve")
        service.until(lambda: apps.target_port(lab, pawl.namespace) == 7000, "the write")
        os.kill(int((home / "postgres/data/postmaster.pid").read_text().partition("\n")[0]), signal.SIGKILL)
        assert (service.stop().status, apps.target_port(lab, pawl.namespace)) == (0, 7001)
    finally:
        pawl.kill_leftovers()
        EmbeddedServer(home).stop()
