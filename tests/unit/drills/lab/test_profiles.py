"""What each profile puts in the cluster."""

import json
from pathlib import Path

import promql_parser
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from pawl.domain.errors import UsageError
from pawl.drills import bystanders, lab
from pawl.drills.courier import COURIER
from pawl.drills.lab import kind, lifecycle, monitoring, profiles, state_metrics_stand_in
from pawl.drills.lab.provider import Ports
from pawl.drills.shop import SHOP
from pawl.drills.shop.application import USUAL

QUICKENERS = {"syncFrequency", "crashLoopBackOff", "featureGates"}


def files_of(profile, configmap):
    [data] = [m["data"] for m in monitoring.manifests(profile) if "data" in m and m["metadata"]["name"] == configmap]
    return {name: yaml.safe_load(text) for name, text in data.items()}


def rules_of(profile):
    groups = [group for file in files_of(profile, "prometheus-rules").values() for group in file["groups"]]
    return {rule.get("alert") or rule["record"]: rule for group in groups for rule in group["rules"]}


def series_in(query):
    names = set()

    def note(node):
        selector = getattr(node, "vector_selector", node)
        if isinstance(selector, promql_parser.VectorSelector):
            names.add(selector.name)
        for child in [getattr(node, part, None) for part in ("expr", "lhs", "rhs")] + getattr(node, "args", []):
            if child is not None:
                note(child)

    note(promql_parser.parse(query))
    return names


@pytest.mark.parametrize(("profile", "changed"), [("quick", QUICKENERS), ("stock", set())])
def test_only_the_quick_profile_changes_the_timings_of_kinds_kubelet(profile, changed):
    config = kind.cluster_config(Ports(1, 2, 3), Path("policy.yaml"), profiles.kubelet_settings(profile))
    patches = map(yaml.safe_load, config["kubeadmConfigPatches"])
    [kubelet] = [patch for patch in patches if patch["kind"] == "KubeletConfiguration"]
    assert set(kubelet) == {"kind", "maxPods", "failCgroupV1", *changed}


def test_the_stock_profile_scrapes_each_pod_once_at_30_or_60_s():
    config = files_of("stock", "prometheus")["prometheus.yaml"]
    usual, slow = (job for job in config["scrape_configs"] if "kubernetes_sd_configs" in job)
    assert (usual.get("scrape_interval", config["global"]["scrape_interval"]), slow["scrape_interval"]) == (
        "30s",
        "60s",
    )
    chooser, *rest = usual["relabel_configs"]
    assert chooser["action"] == "drop"
    assert slow["relabel_configs"] == [chooser | {"action": "keep"}, *rest]


def test_the_shop_mixes_intervals_until_a_run_forces_60_s():
    def intervals():
        templates = [m["spec"]["template"] for m in manifests if "template" in m.get("spec", {})]
        return {t["metadata"].get("annotations", {}).get(profiles.SCRAPE_INTERVAL) for t in templates}

    manifests = SHOP.render(USUAL, "shop")
    assert intervals() == {None, "60s"}
    lab.scrape_every_minute(manifests)
    assert intervals() == {"60s"}


def test_the_stock_alerts_wait_as_long_as_kube_prometheuss():
    waits = {name: rule.get("for") for name, rule in rules_of("stock").items() if name not in rules_of("quick")}
    expected = {"Watchdog": None, "TargetDown": "10m", "KubeContainerWaiting": "1h", "KubePodNotReady": "15m"}
    assert waits.items() >= expected.items()
    assert not [name for name in rules_of("quick") if name.startswith("Kube")]


def test_applications_get_windows_and_waits_of_minutes_on_stock_only():
    stock, quick = rules_of("stock"), rules_of("quick")
    assert (quick["PurchasesFailing"]["for"], stock["PurchasesFailing"]["for"]) == ("2s", "2m")
    assert stock["PurchasesSlow"]["for"] == "15m"
    assert "10s" not in json.dumps(stock)
    recorded = {name for rule in stock.values() for name in series_in(rule["expr"]) if ":" in name}
    assert recorded | series_in(profiles.retimed(SHOP.slo_query, "stock")) <= set(stock)
    assert profiles.retimed(COURIER.slo_query, "stock").count("[5m]") == 2
    assert profiles.retimed(COURIER.slo_query, "quick") == COURIER.slo_query


def test_a_namespace_that_looks_like_a_window_keeps_its_name():
    query = 'rate(errors{namespace="team_10s", app="x10s"}[10s])'
    assert profiles.retimed(query, "stock") == query.replace("[10s]", "[5m]")


def test_the_stand_in_exports_every_series_that_the_stock_alerts_read():
    waiting = {"name": "app", "restartCount": 4, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    obj = {
        "metadata": {"name": "a", "namespace": "shop", "uid": "1", "generation": 2},
        "spec": {"replicas": 3, "maxReplicas": 3},
        "status": {
            "phase": "Pending",
            "containerStatuses": [waiting],
            "conditions": [{"type": "Failed", "status": "True"}, {"type": "Progressing", "status": "False"}],
        },
    }
    text = state_metrics_stand_in.exposition(lambda _: {"items": [obj]}).decode()
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    read = {name for rule in rules_of("stock").values() for name in series_in(rule["expr"]) if name.startswith("kube_")}
    assert len(read) > 15
    assert read <= {sample.name for sample in samples}

    def true_of(name):
        return [sample.labels for sample in samples if sample.name == name and sample.value]

    assert true_of("kube_pod_status_phase") == [{"namespace": "shop", "pod": "a", "uid": "1", "phase": "Pending"}]
    assert true_of("kube_job_failed") == [{"namespace": "shop", "job_name": "a", "condition": "true"}]
    stuck = {"namespace": "shop", "deployment": "a", "condition": "Progressing", "status": "false"}
    assert stuck in true_of("kube_deployment_status_condition")


@pytest.fixture
def quick_lab(tmp_path, monkeypatch):
    """As recorded by release 0.1.0, which named no profile."""
    monkeypatch.setenv("PAWL_HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    record = dict.fromkeys(("directory", "api_url", "prometheus_url", "alertmanager_url", "image", "kubectl_path"), "x")
    found = lifecycle.RECORD.validate_python({"provider": "native", **record})
    monkeypatch.setattr(lifecycle, "running", lambda: found)
    return found


@pytest.mark.parametrize(
    ("profile", "message"), [("stock", "running with the quick profile.*--profile stock"), ("slow", "quick or stock")]
)
def test_another_profile_than_the_running_one_is_refused(quick_lab, profile, message):
    with pytest.raises(UsageError, match=message):
        lab.up(profile=profile)


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [(["hail"], {}, "no bystander 'hail'"), (["random-errors"], {"error_share": 3}, "between 0 and 1")],
)
def test_wrong_bystanders_are_refused_before_any_starts(quick_lab, names, options, message):
    with pytest.raises(UsageError, match=message), bystanders.running(quick_lab, "shop", names, 1, **options):
        pass
