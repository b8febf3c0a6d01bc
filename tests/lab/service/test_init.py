"""`pawl init`, against the lab and against a real Prometheus that scrapes a stand-in for each family's exporter."""

import shlex
import time
from contextlib import ExitStack
from http.server import ThreadingHTTPServer

import pytest
import yaml

from pawl.config import Config, PrometheusConfig, load
from pawl.domain.errors import UsageError
from pawl.drills.faults import FAULTS
from pawl.drills.lab import wait_until
from pawl.service.doctor.telemetry import check_prometheus
from pawl.service.init import draft as drafting
from pawl.service.init.slos import draft_slos
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from pawl.tools.prometheus import Prometheus
from tests.support import apps
from tests.support.accounts import kubeconfig_for, new_account
from tests.support.loopback import Handler, serving
from tests.support.metering import OwnPrometheus
from tests.support.tls import TENANT, TOKEN, gateway_to

HTTP, CALLER = ("200", "503"), 'reporter="source",destination_service_namespace'
# For each namespace: the counter, the label before its name, the outcome's label, and a good and a bad outcome.
EXPORTED = {
    "nginx": ("nginx_ingress_controller_requests", "namespace", "status", HTTP),
    "istio": ("istio_requests_total", CALLER, "response_code", HTTP),
    "callee": ("istio_requests_total", 'reporter="destination",destination_workload_namespace', "response_code", HTTP),
    "linkerd": ("response_total", 'direction="inbound",namespace', "classification", ("success", "failure")),
    "otel": ("http_server_request_duration_seconds_count", "k8s_namespace_name", "http_response_status_code", HTTP),
    "old-otel": ("http_server_duration_milliseconds_count", "k8s_namespace_name", "http_status_code", HTTP),
    "spring": ("http_server_requests_seconds_count", "namespace", "status", HTTP),
    "fastapi": ("http_requests_total", "namespace", "status", ("2xx", "5xx")),
    "express": ("http_request_duration_seconds_count", "namespace", "status_code", HTTP),
    "flask": ("flask_http_request_total", "namespace", "status", HTTP),
    "django": ("django_http_responses_total_by_status_total", "namespace", "status", HTTP),
    "grpc": ("grpc_server_handled_total", "namespace", "grpc_code", ("NotFound", "Unavailable")),
    "caller": ("http_client_requests_total", "namespace", "code", ("404", "0")),
}
ODD = {
    'http_requests_total{code="200"}': 1000,
    'http_requests_total{namespace="idle",code="200"}': 0,
    'http_requests_total{namespace="statusless"}': 1000,
    'http_requests_total{namespace="fleet",cluster="east",code="200"}': 1000,
    'http_requests_total{namespace="fleet",cluster="west",code="200"}': 1000,
    'kube_node_info{cluster="east"}': 1,
    'kube_node_info{cluster="west"}': 1,
    'http_requests_total{namespace="uneven",service="busy",code="200"}': 1000,
    'http_requests_total{namespace="uneven",service="small",code="500"}': 5,
    'http_server_requests_seconds_count{namespace="spring",uri="/actuator/health",status="200"}': 5000,
    **{
        f'istio_request_duration_milliseconds_bucket{{{CALLER}="istio",le="{bound}"}}': rate
        for bound, rate in ((100, 0), (400, 950), (5000, 1000), ("+Inf", 1000))
    },
    **{f'http_request_duration_seconds_bucket{{namespace="express",le="{bound}"}}': 1000 for bound in (0.1, "+Inf")},
}
RATES = ODD | {
    f'{counter}{{{before}="{namespace}",{label}="{outcome}"}}': rate
    for namespace, (counter, before, label, outcomes) in EXPORTED.items()
    for outcome, rate in zip(outcomes, (750, 250), strict=True)
}


class Exporter(Handler):
    began = time.time()

    def do_GET(self):
        age = time.time() - self.began
        self.reply(200, "".join(f"{series} {rate * age}\n" for series, rate in RATES.items()).encode())


@pytest.fixture
def scraping(tmp_path):
    """Starts it, with the exporter in the given namespace."""
    with serving(ThreadingHTTPServer(("127.0.0.1", 0), Exporter)) as exporter, ExitStack() as stack:

        def start(namespace):
            prometheus = OwnPrometheus(tmp_path, namespace, exporter)
            prometheus.start()
            stack.callback(prometheus.stop)
            prometheus.await_series("sum_over_time(up[20s]) >= 3")
            return prometheus.url

        yield start


def test_each_family_gives_an_slo_that_measures_its_failures(scraping):
    harvest = draft_slos(Prometheus(PrometheusConfig(url=scraping("exporter")), None), lambda namespace: True, {})
    errors = {each.slo.namespace: each.value for each in harvest.slos if each.slo.name.endswith("-errors")}
    assert errors == pytest.approx(dict.fromkeys(EXPORTED, 0.25) | {"exporter": 0, "uneven": 0}, abs=0.02)
    small = [(each.slo.name, each.value) for each in harvest.slos if "-errors-of-" in each.slo.name]
    assert small == [("http-errors-of-small", 1)]
    [latency] = [each for each in harvest.slos if each.slo.name.endswith("-latency")]
    assert (latency.slo.namespace, latency.value, latency.slo.max) == ("istio", pytest.approx(0.4, abs=0.01), 1.2)
    fleet, idle = harvest.notes
    assert (fleet.split()[0], "`cluster`" in fleet, idle.split()[0], "under 10" in idle) == (
        "fleet",
        True,
        "idle",
        True,
    )


@pytest.mark.thorough
def test_a_draft_behind_a_gateway_passes_the_doctor(pawl, scraping, tmp_path, monkeypatch):
    for of_a_fleet in [series for series in RATES if "cluster=" in series]:
        monkeypatch.delitem(RATES, of_a_fleet)
    with gateway_to(scraping(pawl.namespace), tmp_path) as gateway:
        file, access = str(tmp_path / "pawl.yaml"), ["--prometheus", gateway.url, "--header", f"X-Scope-OrgID={TENANT}"]
        access += ["--ca-file", str(gateway.ca_file)]
        assert (pawl("init", "-o", file, *access).status, (tmp_path / "pawl.yaml").exists()) == (1, False)
        drafted = pawl("init", "-o", file, "--json", *access, "--token-file", str(gateway.token_file))
        checked = pawl("doctor", "--config", file, "--json")
    assert [(slo["namespace"], slo["value"]) for slo in drafted.json["slos"]] == [(pawl.namespace, 0)]
    statuses = {check["name"]: check["status"] for check in checked.json["checks"]}
    assert (checked.status, statuses[f"SLO {pawl.namespace}/http-errors"]) == (0, "ok")
    assert TOKEN not in (tmp_path / "pawl.yaml").read_text() + drafted.stdout + checked.stdout
    assert (tmp_path / "pawl.yaml").stat().st_mode & 0o077 == 0


@pytest.mark.thorough
def test_among_several_clusters_this_one_is_known_by_its_pods(lab, namespace, scraping, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(lab.kubeconfig))
    apps.deploy(lab, namespace, apps.workload())
    [pod] = apps.pods(lab, namespace)
    monkeypatch.setitem(RATES, f'kube_pod_info{{cluster="west",pod="{pod["metadata"]["name"]}"}}', 1)
    for cluster, code in (("west", "OK"), ("east", "Internal")):
        labels = f'k8s_namespace_name="{namespace}",cluster="{cluster}",grpc_code="{code}"'
        monkeypatch.setitem(RATES, f"grpc_server_handled_total{{{labels}}}", 100)
    url, kube = scraping("exporter"), KubeReader(load_credentials(None))
    made = drafting.draft(None, [namespace], PrometheusConfig(url=url), search=False)
    assert yaml.safe_load(made.text)["prometheus"]["labels"] == {"cluster": "west"}
    assert [(each.slo.name, each.value) for each in made.slos] == [("grpc-errors", 0)]

    def verdict(slos=(), **labels):
        checks = check_prometheus(Config(prometheus={"url": url, "labels": labels}, slos=slos), kube, [namespace])
        return next((check.status, "cluster: west" in check.fix) for check in checks if "labels" in check.name)

    assert [verdict(), verdict(cluster="east"), verdict(cluster="wset")] == [("failed", True)] * 3
    drafted = made.slos[0].slo
    assert verdict([drafted], cluster="west") == ("ok", False)
    assert verdict([drafted.model_copy(update={"query": "sum(up)"})], cluster="west") == ("ok", False)


def test_it_drafts_the_checks_that_pass_and_the_doctor_names_a_missing_right(lab, pawl, tmp_path):
    namespace, probe = pawl.namespace, {"httpGet": {"path": "/?ready", "port": "web"}, "timeoutSeconds": 5}
    wrong_port = apps.service(target=7001, metadata={"name": "wrong-port"})
    apps.deploy(lab, namespace, apps.workload(readinessProbe=probe), apps.service(), wrong_port)
    apps.await_answer(lab, namespace)
    file = str(tmp_path / "drafted.yaml")
    drafted = pawl("init", "-o", file, "-n", namespace, "--no-prometheus", "--json").json
    assert [(check.proxy_name, check.path) for check in load(tmp_path / "drafted.yaml").checks] == [
        ("site:80", "/?ready")
    ]
    assert any("wrong-port gets no check" in note for note in drafted["notes"])

    def doctor():
        return {check["name"]: check for check in pawl("doctor", "--config", file, "--json").json["checks"]}

    assert doctor()[f"check {namespace}/site"]["status"] == "ok"
    token = new_account(lab, namespace, "nobody")
    pawl.environment["KUBECONFIG"] = kubeconfig_for(lab, tmp_path / "kubeconfig", {"token": token})
    refused = doctor()
    assert refused[f"check {namespace}/site"]["status"] == "failed"
    for command in refused[f"rights to send checks in {namespace}"]["commands"]:
        lab.kubectl(*shlex.split(command)[1:])
    assert doctor()[f"check {namespace}/site"]["status"] == "ok"


def test_it_finds_prometheus_and_overwrites_nothing_unasked(lab, pawl, tmp_path):
    apps.apply(lab, pawl.namespace, apps.service("prometheus"), apps.service("prometheus-node-exporter"))
    file = tmp_path / "pawl.yaml"
    file.write_text("mine")
    arguments = ("init", "-o", str(file), "-n", pawl.namespace, "-n", "kube-system")
    assert (pawl(*arguments).status, file.read_text()) == (2, "mine")
    assert pawl(*arguments, "--force", "--json").json["prometheus"] == "monitoring/prometheus:9090"
    config = load(file)
    assert (config.prometheus.service, config.writes.namespaces) == ("monitoring/prometheus:9090", [pawl.namespace])
    assert config.service.namespaces == [pawl.namespace, "kube-system"]


@pytest.mark.thorough
def test_with_no_rights_and_no_prometheus_it_says_what_that_costs(lab, namespace, tmp_path, monkeypatch):
    token = new_account(lab, namespace, "nobody")
    monkeypatch.setenv("KUBECONFIG", kubeconfig_for(lab, tmp_path / "kubeconfig", {"token": token}))
    made = drafting.draft(None, [], None, search=True)
    assert (made.prometheus, yaml.safe_load(made.text)["slos"]) == (None, [])
    assert all(words in made.text for words in ("but not failing or slow requests", "Services may not be listed"))
    (tmp_path / "late.yaml").write_text("written meanwhile")
    with pytest.raises(UsageError, match="File exists"):
        drafting.save(made, tmp_path / "late.yaml", replace=False)


@pytest.mark.thorough
def test_the_drafted_slos_see_a_fault_and_verify_its_repair(lab, shop_pawl):
    pawl, namespace = shop_pawl, shop_pawl.namespace
    drafted = yaml.safe_load(pawl("init", "-o", "-", "-n", namespace).stdout)
    assert {"http-errors", "client-errors"} <= {slo["name"] for slo in drafted["slos"]}
    # On a busy machine, latency says more about the other tests than about this shop.
    drafted["slos"] = [slo for slo in drafted["slos"] if slo["name"].endswith("-errors")]
    pawl.config |= drafted
    assert pawl("doctor", "--json").json["counts"]["failed"] == 0
    FAULTS["target-port"].inject(lab, namespace)
    wait_until(lambda: lab.query(f"{drafted['slos'][0]['query']} > 0.1"), "the drafted SLO to show the fault")
    run = pawl.run()
    assert (run.json["outcome"], [state for _, state in run.endings]) == ("resolved", ["committed"])
