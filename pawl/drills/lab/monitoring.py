"""Puts Prometheus and Alertmanager in the cluster, the same way on every provider."""

from collections.abc import Iterable
from pathlib import Path
from string import Template

import yaml

from pawl.domain.objects import Json
from pawl.drills.lab import images
from pawl.drills.lab.client import Lab
from pawl.drills.lab.profiles import QUICK, STOCK, retimed
from pawl.drills.lab.provider import CONFIG
from pawl.drills.lab.waiting import wait_until

NAMESPACE = "monitoring"
DRILLS = CONFIG.parent.parent
STAND_IN = Path(__file__).with_name("state_metrics_stand_in.py")


def install(lab: Lab) -> None:
    lab.kubectl("create", "namespace", NAMESPACE)
    lab.kubectl("create", "-n", NAMESPACE, "-f", "-", stdin=yaml.safe_dump_all(manifests(lab.profile)))


def await_state_metrics(lab: Lab) -> None:
    """Waits for the kube-state-metrics series.

    Without them the stock profile's alerts would stay silent, and a run would pass for the wrong reason.
    """
    if lab.profile == STOCK:
        wait_until(lambda: lab.query("kube_node_status_condition"), "the stand-in for kube-state-metrics", interval=1)


def manifests(profile: str) -> list[Json]:
    folder = CONFIG / profile
    rules = {name: retimed(text, profile) for name, text in _contents(DRILLS.glob("*/rules/*.yaml")).items()}
    files = {
        "prometheus": _contents([folder / "prometheus.yaml"]),
        "prometheus-rules": rules,
        "alertmanager": _contents([folder / "alertmanager.yaml"]),
    }
    templates = [CONFIG / "monitoring.yaml"]
    if profile == STOCK:
        rules |= _contents([folder / "kubernetes-alerts.yaml"])
        files["kube-state-metrics-stand-in"] = _contents([STAND_IN])
        templates.append(folder / "state-metrics-stand-in.yaml")
    values = {
        "prometheus_image": images.PROMETHEUS,
        "alertmanager_image": images.alertmanager_reference(),
        "python_image": images.SHOP,
        "resend_delay": "5s" if profile == QUICK else "1m",
    }
    configmaps = [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}
        for name, data in files.items()
    ]
    texts = [Template(template.read_text()).substitute(values) for template in templates]
    return [*configmaps, *(manifest for text in texts for manifest in yaml.safe_load_all(text))]


def _contents(paths: Iterable[Path]) -> dict[str, str]:
    return {path.name: path.read_text("utf-8") for path in sorted(paths)}
