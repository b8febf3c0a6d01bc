"""The verdict, against real metrics."""

import pytest

from pawl.drills import shop
from pawl.drills.faults import FAULTS, await_failing_purchases
from pawl.drills.shop.deployment import await_rollouts
from tests.support import apps
from tests.support.metering import error_ratio, metered
from tests.support.witness import witnessed

pytestmark = pytest.mark.proof


def purchase(lab, namespace):
    return shop.probe(lab, namespace, requests=1)


@pytest.fixture
def backlog(lab, pawl, broken_site):
    """Beside the broken site, an alert fires on a worker that has nothing to do with it."""
    apps.deploy(lab, pawl.namespace, apps.workload("worker"))
    with metered(lab, pawl) as prometheus:
        prometheus.meter.extra = 'queue_depth{app="worker"} 500'
        prometheus.await_series("ALERTS")
        yield prometheus.meter


@pytest.mark.thorough
def test_a_right_fix_outlives_a_look_back_ten_times_the_hold_window(lab, pawl, broken_site):
    with metered(lab, pawl, window="30s") as prometheus:
        prometheus.await_series(f"{error_ratio('30s')} > 0.9")
        pawl.config["timing"]["hold"] = 3
        assert pawl.run().endings == [("recovered", "committed")]


@pytest.mark.thorough
def test_a_right_fix_outlives_the_dip_of_its_own_rollout(lab, shop_pawl):
    namespace = shop_pawl.namespace
    slow_start = {"name": "checkout", "readinessProbe": {"initialDelaySeconds": 8}}
    spec = {"strategy": {"type": "Recreate", "rollingUpdate": None}, "template": {"spec": {"containers": [slow_start]}}}
    lab.patch("deployment", "checkout", namespace, {"spec": spec})
    await_rollouts(lab, namespace)
    lab.kubectl("set", "env", "deployment/checkout", "PAYMENT_URL=http://127.0.0.1:1", "-n", namespace)
    await_rollouts(lab, namespace)
    await_failing_purchases(lab, namespace)

    with witnessed(lab, shop_pawl, probe=purchase):
        act = shop_pawl.act("k8s.rollout_undo", "deployment/checkout")
    assert act.endings == [("recovered", "committed")]
    assert act.json["attempts"][0]["severity_peak"] > act.json["attempts"][0]["severity_before"]


def test_scaling_a_broken_workload_to_zero_is_no_recovery(lab, pawl):
    apps.apply(lab, pawl.namespace, apps.workload(image=apps.MISSING_IMAGE), apps.service())
    apps.await_waiting(lab, pawl.namespace, "ErrImagePull", "ImagePullBackOff")
    with witnessed(lab, pawl):
        assert pawl.act("k8s.scale", "deployment/site", "replicas=0").endings == [("unchanged", "undone")]


@pytest.mark.thorough
def test_stopping_the_customers_is_no_recovery(lab, shop_pawl):
    FAULTS["target-port"].inject(lab, shop_pawl.namespace)
    with witnessed(lab, shop_pawl, probe=purchase):
        act = shop_pawl.act("k8s.scale", "deployment/loadgen", "replicas=0")
    assert act.json["attempts"][0]["verdict"] == "regressed"
    assert lab.get("deployment", "loadgen", shop_pawl.namespace)["spec"]["replicas"] == 1


@pytest.mark.thorough
def test_errors_that_end_because_traffic_dries_up_are_harm(lab, pawl, broken_site):
    with metered(lab, pawl) as prometheus:
        pawl.config["slos"][0]["query"] = 'sum(rate(calls_total{code=~"5.."}[10s]))'
        pawl.config["timing"]["hold"] = 10
        act = pawl.start_act("k8s.service_port_set", "service/site", "target_port=7002").until_it_says("then applied")
        prometheus.meter.calling = False
        assert act.wait().endings == [("regressed", "undone_degraded")]
    assert "traffic" in act.json["attempts"][0]["reason"]


@pytest.mark.thorough
def test_an_unrelated_alert_does_not_block_a_recovery(pawl, backlog):
    run = pawl.run()
    assert (run.json["outcome"], run.endings) == ("resolved", [("recovered", "committed")])
    assert "QueueBacklog" in run.json["reason"]


@pytest.mark.thorough
def test_an_unrelated_alert_that_ends_does_not_fake_one(pawl, backlog):
    act = pawl.start_act("k8s.service_port_set", "service/site", "target_port=7002").until_it_says("then applied")
    backlog.extra = 'queue_depth{app="worker"} 0'
    assert act.wait().endings == [("unchanged", "undone")]


def test_clear_harm_is_undone_without_waiting_for_the_hold_window(lab, shop_pawl):
    shop_pawl.config["timing"] |= {"hold": 3000, "deadline": 6000}
    shop_pawl.config["prometheus"] = {"service": "monitoring/prometheus:http"}
    with witnessed(lab, shop_pawl, probe=purchase):
        act = shop_pawl.act("k8s.configmap_flag_set", "cm/payment-flags", "key=minor_units", "value=true")
    assert act.endings == [("regressed", "undone")]
    apps.await_purchases(lab, shop_pawl.namespace)
