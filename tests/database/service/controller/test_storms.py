"""What halts a cluster and what does not, with a stand-in for the API server's lists."""

import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pawl.config import Config
from pawl.domain.alerts import Alert
from pawl.service.controller.alerts import triage
from pawl.service.controller.context import ControllerContext
from pawl.service.controller.storms import detect_storm, waits_for_a_node
from pawl.service.options import Options
from tests.support.objects import NAMESPACE, resource, stamp, workload
from tests.support.past import CLUSTER

NAMES = [f"app-{number}" for number in range(10)]


def nodes(failed, total):
    def node(number):
        ready = {"type": "Ready", "status": "Unknown" if number < failed else "True"}
        status = {"conditions": [{**ready, "lastTransitionTime": stamp(time.time())}]}
        return resource("Node", f"node-{number}", created=0, status=status)

    return list(map(node, range(total)))


def apps(unready_on=None, containers_ready="True"):
    objects = [each for name in NAMES for each in workload(name, replicas=1)]
    for pod in (each for each in objects if each["kind"] == "Pod" and unready_on):
        pod["spec"] = {**pod["spec"], "nodeName": unready_on}
        pod["status"]["conditions"] = [
            {"type": "Ready", "status": "False"},
            {"type": "ContainersReady", "status": containers_ready},
        ]
    return objects


def station_of(ledger, objects, **config):
    kube = SimpleNamespace(
        list_all=lambda kind, namespace="": [each for each in objects if each["kind"] == kind],
        get=lambda ref: resource(ref.kind, ref.name),
    )
    return ControllerContext(Options(), Config(**config), CLUSTER, kube, None, ledger, ledger)


def read_an_alert_about_each(controller, **labels):
    common = {"alertname": "Failing", "namespace": NAMESPACE, **labels}
    sent = [Alert(status="firing", labels={**common, "deployment": n}, starts_at=datetime.now(UTC)) for n in NAMES]
    controller.ledger.alerts.store(CLUSTER, sent, "alertmanager", 100)
    triage(controller)
    return {alert.state for alert in controller.ledger.alerts.recent(100, None, None)}


@pytest.mark.parametrize(("failed", "total", "halts"), [(1, 4, False), (3, 50, False), (1, 3, True), (17, 50, True)])
def test_writes_stop_only_when_a_third_of_the_nodes_fail(ledger, failed, total, halts):
    detect_storm(station_of(ledger, nodes(failed, total)))
    assert bool(ledger.halts.all()) == halts


def test_the_workloads_of_one_failed_node_are_no_storm_and_are_told_of_once(ledger):
    controller = station_of(ledger, [*nodes(1, 10), *apps(unready_on="node-0")])
    read_an_alert_about_each(controller, severity="critical")
    assert [waits_for_a_node(controller, NAMESPACE) for _ in range(2)] == [True, True]
    assert [(each.subject, each.event) for each in ledger.audit.without_an_incident(9)] == [
        ("node/node-0", "node failed")
    ]


@pytest.mark.parametrize(("node", "containers_ready"), [("node-1", "True"), ("node-0", "False")])
def test_a_failed_node_does_not_explain_a_pods_own_trouble(ledger, node, containers_ready):
    controller = station_of(ledger, [*nodes(1, 10), *apps(node, containers_ready)])
    read_an_alert_about_each(controller, severity="warning")
    assert (waits_for_a_node(controller, NAMESPACE), len(ledger.halts.all())) == (False, 1)


@pytest.mark.parametrize(
    ("labels", "ours", "state", "halts"),
    [
        ({"severity": "critical"}, {}, "queued", True),
        ({"severity": "warning"}, {}, "queued", False),
        ({"severity": "info"}, {}, "ignored", False),
        ({"severity": "critical", "cluster": "west"}, {}, "queued", False),
        ({"severity": "critical", "cluster": "east"}, {"cluster": "east"}, "queued", True),
        ({"severity": "critical", "region": "west"}, {"region": "east"}, "ignored", False),
    ],
)
def test_alerts_about_workloads_that_serve_halt_only_if_grave_and_this_clusters(ledger, labels, ours, state, halts):
    controller = station_of(ledger, apps(), prometheus={"url": "http://127.0.0.1:9", "labels": ours})
    assert (read_an_alert_about_each(controller, **labels), bool(ledger.halts.all())) == ({state}, halts)
