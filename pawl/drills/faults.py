"""The demo's faults, each injected into the shop as a person would cause it.

An injector returns once its symptom shows.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pawl.drills import shop
from pawl.drills.lab import Lab, wait_until
from pawl.drills.shop.deployment import await_rollouts

# Well above the SLO's limit, so that the symptom does not depend on one sample.
VISIBLE_ERROR_RATIO = 0.2
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff")
# On the stock profile a ConfigMap, a scrape and a rule each take up to a minute or more.
TIMEOUT = 300


@dataclass(frozen=True)
class Fault:
    """One way to break the shop. `kind` and `name` identify the object that a right diagnosis blames."""

    description: str
    kind: str
    name: str
    inject: Callable[[Lab, str], None]


def await_failing_purchases(lab: Lab, namespace: str) -> None:
    wait_until(lambda: shop.probe(lab, namespace, requests=3) == 0, "purchases to fail", TIMEOUT)
    wait_until(
        lambda: (shop.error_ratio(lab, namespace) or 0) > VISIBLE_ERROR_RATIO,
        "Prometheus to show the failures",
        TIMEOUT,
    )


def _target_port(lab: Lab, namespace: str) -> None:
    lab.patch("service", "cart", namespace, {"spec": {"ports": [{"port": 80, "targetPort": 9090}]}})
    await_failing_purchases(lab, namespace)


def _scaled_to_zero(lab: Lab, namespace: str) -> None:
    lab.kubectl("scale", "deployment/payment", "--replicas=0", "-n", namespace)
    await_failing_purchases(lab, namespace)


def _bad_image(lab: Lab, namespace: str) -> None:
    never_built = f"{lab.image.rpartition(':')[0]}:1.1.0"
    lab.kubectl("set", "image", "deployment/checkout", f"checkout={never_built}", "-n", namespace)

    def pull_fails() -> bool:
        pods = lab.read(f"/api/v1/namespaces/{namespace}/pods?labelSelector=app=checkout")["items"]
        states = [container["state"] for pod in pods for container in pod["status"].get("containerStatuses", [])]
        return any(state.get("waiting", {}).get("reason") in PULL_FAILURES for state in states)

    wait_until(pull_fails, "the new pod's image pull to fail")


def _config_flag(lab: Lab, namespace: str) -> None:
    lab.patch("configmap", "payment-flags", namespace, {"data": {"minor_units": "true"}})
    # The innocent change comes last, so whoever blames the latest change is wrong.
    lab.kubectl("set", "env", "deployment/catalog", "LOG_LEVEL=WARNING", "-n", namespace)
    await_rollouts(lab, namespace)
    await_failing_purchases(lab, namespace)


FAULTS = {
    "target-port": Fault("Service cart targets a port that its pods don't serve", "Service", "cart", _target_port),
    "scaled-to-zero": Fault("Deployment payment is scaled to zero", "Deployment", "payment", _scaled_to_zero),
    "bad-image": Fault(
        "Deployment checkout is stuck rolling out an image that doesn't exist, while its old pod serves",
        "Deployment",
        "checkout",
        _bad_image,
    ),
    "config-flag": Fault(
        "A flag in ConfigMap payment-flags breaks payments, just before a harmless rollout of catalog",
        "ConfigMap",
        "payment-flags",
        _config_flag,
    ),
}
