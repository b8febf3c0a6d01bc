"""Bystanders are busy beside the shop, and leave it as it was. The starved node would disturb other tests."""

from pawl.drills import bystanders, shop
from pawl.drills.lab import wait_until

NAMES = [name for name in bystanders.NAMES if name != "starved-node"]


def test_bystanders_move_and_then_leave_the_shop_as_it_was(lab, shop_namespace):
    def deployments(selector):
        path = f"/apis/apps/v1/namespaces/{shop_namespace}/deployments?labelSelector={selector}"
        return {each["metadata"]["name"]: each["metadata"]["generation"] for each in lab.read(path)["items"]}

    def rate():
        return max(lab.query(f'namespace:purchases:rate10s{{namespace="{shop_namespace}"}}'), default=0)

    own = deployments(f"!{bystanders.LABEL}")
    with bystanders.running(lab, shop_namespace, NAMES, seed=7, error_share=0.5, traffic_share=0.4, speed=10):
        lab.kubectl("create", "job", "now", "--from=cronjob/usage-export", "-n", shop_namespace)
        wait_until(lambda: (shop.error_ratio(lab, shop_namespace) or 0) > 0.2, "random errors")
        wait_until(lambda: 0 < rate() < 3, "thin traffic")
        wait_until(lambda: min(deployments(bystanders.LABEL).values()) > 1, "a release, and the autoscaler's move")
        job = f"/apis/batch/v1/namespaces/{shop_namespace}/jobs/now"
        wait_until(lambda: lab.read(job)["status"].get("succeeded"), "the CronJob's Job to succeed")
        pods = lab.read(f"/api/v1/namespaces/{shop_namespace}/pods?labelSelector={bystanders.LABEL}")["items"]
        assert {pod["metadata"]["labels"][bystanders.LABEL] for pod in pods} == {"autoscaler", "cronjob", "deploys"}
        assert shop.probe(lab, shop_namespace) == 1
    assert deployments(bystanders.LABEL) == {}
    assert deployments(f"!{bystanders.LABEL}") == own
    wait_until(lambda: rate() > 4 and shop.error_ratio(lab, shop_namespace) == 0, "the usual traffic")
