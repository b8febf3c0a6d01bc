"""Times `pawl diagnose` on the running shop, with Prometheus, in a cluster that has many custom kinds."""

import secrets
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from benchmarks.scale import definitions
from benchmarks.scale.diagnoses import diagnose
from pawl.domain.objects import Json, Ref
from pawl.drills import shop
from pawl.drills.lab import Lab, wait_until


def measure(lab: Lab, custom_kinds: int, rounds: int) -> Json:
    """Diagnoses the healthy shop, and then the shop whose payment service has been scaled to zero."""
    namespace = f"scale-{secrets.token_hex(3)}"
    payment = Ref(kind="Deployment", namespace=namespace, name="payment")
    try:
        shop.deploy(lab, namespace)
        with definitions.installed(lab, custom_kinds, namespace), TemporaryDirectory() as directory:
            config = Path(directory, "pawl.yaml")
            config.write_text(yaml.safe_dump(shop.pawl_config(lab, namespace)))
            arguments = ("-n", namespace, "--config", str(config))
            healthy = diagnose(lab, [], rounds, *arguments)
            lab.kubectl("scale", "deployment", payment.name, "--replicas=0", "-n", namespace)
            wait_until(lambda: (shop.error_ratio(lab, namespace) or 0) > 0.5, "purchases to fail", 180)
            faulty = diagnose(lab, [payment], rounds, *arguments)
    finally:
        shop.remove(lab, namespace)
    return {"custom_kinds": custom_kinds, "healthy": healthy, "faulty": faulty}
