"""Puts Prometheus and Alertmanager in the cluster, the same way on every provider."""

from string import Template

from pawl.drills.lab import images
from pawl.drills.lab.model import Lab
from pawl.drills.lab.provider import CONFIG

NAMESPACE = "monitoring"


def install(lab: Lab) -> None:
    lab.kubectl("create", "namespace", NAMESPACE)
    settings = {
        "prometheus": [CONFIG / "prometheus.yaml"],
        "prometheus-rules": [images.SHOP_SOURCE / "rules", images.COURIER_SOURCE / "rules"],
        "alertmanager": [CONFIG / "alertmanager.yaml"],
    }
    for name, sources in settings.items():
        lab.kubectl("create", "configmap", name, "-n", NAMESPACE, *(f"--from-file={path}" for path in sources))
    manifests = Template((CONFIG / "monitoring.yaml").read_text()).substitute(
        prometheus_image=images.PROMETHEUS, alertmanager_image=images.alertmanager_reference()
    )
    lab.kubectl("create", "-n", NAMESPACE, "-f", "-", stdin=manifests)
