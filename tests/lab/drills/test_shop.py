"""The shop, healthy and broken."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from pawl.config import Config
from pawl.drills import shop
from pawl.drills.faults import FAULTS
from pawl.drills.lab import wait_until
from pawl.drills.shop.deployment import await_rollouts

SERVICES = ["cart", "catalog", "checkout", "frontend", "loadgen", "payment"]


def logs(lab, namespace, app):
    return lab.kubectl("logs", f"deployment/{app}", "-n", namespace)


def pods(lab, namespace, app):
    found = lab.read(f"/api/v1/namespaces/{namespace}/pods?labelSelector=app={app}")["items"]
    return {pod["metadata"]["uid"] for pod in found}


@pytest.mark.thorough
def test_a_new_shop_is_healthy_and_stays_so_through_a_rolling_update(lab, shop_namespace):
    [slo] = Config.model_validate(shop.pawl_config(lab, shop_namespace)).slos
    assert lab.query(slo.query) == [0]
    for app in SERVICES:
        wait_until(lambda app=app: lab.query(f'up{{namespace="{shop_namespace}", app="{app}", pod!=""}}') == [1], app)
    for workload in lab.get("deployments,statefulsets,services", namespace=shop_namespace)["items"]:
        assert "kubectl.kubernetes.io/last-applied-configuration" in workload["metadata"]["annotations"]

    old = pods(lab, shop_namespace, "frontend")
    lab.kubectl("rollout", "restart", "deployment", "-n", shop_namespace, "-l", "app in (frontend, checkout, payment)")
    with ThreadPoolExecutor() as pool:
        rollout = pool.submit(await_rollouts, lab, shop_namespace)
        while not rollout.done():
            assert shop.probe(lab, shop_namespace, requests=1) == 1
        rollout.result()
    assert not old & pods(lab, shop_namespace, "frontend")
    assert "ERROR" not in logs(lab, shop_namespace, "loadgen")


@pytest.mark.thorough
def test_the_store_enforces_rights_and_a_new_deployment_forgets_everything(lab, shop_namespace):
    admin = ("valkey-cli", "--user", "admin", "--pass", "admin-lab-only")
    lab.kubectl("exec", "store-0", "-n", shop_namespace, "--", *admin, "acl", "setuser", "cart", "-@write")
    lab.kubectl("create", "configmap", "stray", "-n", shop_namespace)
    assert shop.probe(lab, shop_namespace) == 0
    assert "no permissions" in logs(lab, shop_namespace, "cart")

    shop.deploy(lab, shop_namespace)
    assert shop.probe(lab, shop_namespace) == 1
    assert "stray" not in lab.kubectl("get", "configmaps", "-n", shop_namespace)


@pytest.mark.parametrize(("fault", "upstream"), [("target-port", "cart"), ("scaled-to-zero", "payment")])
@pytest.mark.thorough
def test_a_lost_upstream_fails_purchases_and_reaches_alertmanager(lab, shop_namespace, fault, upstream):
    FAULTS[fault].inject(lab, shop_namespace)
    assert FAULTS[fault].name == upstream
    assert shop.probe(lab, shop_namespace) == 0
    assert f"failed: POST http://{upstream}:80/" in logs(lab, shop_namespace, "checkout")

    def alerts():
        matchers = {"filter": [f'namespace="{shop_namespace}"', 'alertname="PurchasesFailing"']}
        return requests.get(f"{lab.alertmanager_url}/api/v2/alerts", params=matchers, timeout=10).json()

    wait_until(alerts, "the alert to reach Alertmanager")


@pytest.mark.thorough
def test_a_bad_image_and_a_bad_flag(lab, shop_namespace):
    FAULTS["bad-image"].inject(lab, shop_namespace)
    status = lab.get("deployment", "checkout", shop_namespace)["status"]
    assert (status["replicas"], status["readyReplicas"]) == (2, 1)
    assert shop.probe(lab, shop_namespace) == 1
    lab.kubectl("rollout", "undo", "deployment/checkout", "-n", shop_namespace)

    payment, catalog = pods(lab, shop_namespace, "payment"), pods(lab, shop_namespace, "catalog")
    FAULTS["config-flag"].inject(lab, shop_namespace)
    assert shop.probe(lab, shop_namespace) == 0
    assert not catalog & pods(lab, shop_namespace, "catalog")
    lab.patch("configmap", "payment-flags", shop_namespace, {"data": {"minor_units": "false"}})
    wait_until(lambda: shop.probe(lab, shop_namespace) == 1, "the flag to be read again")
    assert pods(lab, shop_namespace, "payment") == payment
