"""`pawl doctor` against the lab's real RBAC and Prometheus."""

import os
import subprocess
from types import SimpleNamespace

import pytest
import yaml

from pawl.config import Config
from pawl.service.doctor import rbac
from pawl.service.doctor.checklist import exit_code, run_checks
from pawl.service.doctor.cluster import check_runbooks, connect
from pawl.service.doctor.telemetry import check_prometheus
from pawl.service.options import Options
from tests.support import apps, manual
from tests.support.accounts import kubeconfig_for, new_account
from tests.support.metering import OwnPrometheus
from tests.support.proxy import before_the_api, refusal
from tests.support.tls import TOKEN, gateway_to

PROXIED = {"service": "monitoring/prometheus:9090"}


def by_name(checks):
    return {check.name: check for check in checks}


@pytest.fixture
def doctor(database_url, tmp_path, monkeypatch):
    monkeypatch.setenv("PAWL_DATABASE_URL", database_url)

    def run(config, *namespaces):
        (tmp_path / "pawl.yaml").write_text(yaml.safe_dump(config))
        return by_name(run_checks(Options(tmp_path / "pawl.yaml"), namespaces, {}))

    return run


@pytest.fixture
def as_nobody(lab, namespace, tmp_path, monkeypatch):
    path = kubeconfig_for(lab, tmp_path / "kubeconfig", {"token": new_account(lab, namespace, "nobody")})
    monkeypatch.setenv("KUBECONFIG", path)
    return path


@pytest.fixture
def administer(lab):
    """Runs a fix as it was printed, and removes whatever it made."""
    made = []

    def run(*checks):
        commands = [command for check in checks for command in check.commands]
        made.extend(command for command in commands if command.startswith("kubectl"))
        path = f"{lab.kubectl_path.parent}{os.pathsep}{os.environ['PATH']}"
        environment = {"PATH": path, "KUBECONFIG": str(lab.kubeconfig), "KUBECACHEDIR": str(lab.directory / "kubectl")}
        subprocess.run(["sh", "-ec", "\n".join(commands)], env=environment, check=True, timeout=280)

    yield run
    roles = {command.split()[3] for command in made}
    for kinds, place in (("clusterrole,clusterrolebinding", ()), ("role,rolebinding", ("-n", "monitoring"))):
        lab.kubectl("delete", kinds, *roles, *place, "--ignore-not-found", "--wait=false", timeout=200)


def test_missing_rights_are_named_and_nothing_is_written(lab, namespace, as_nobody, doctor):
    checks = doctor({"prometheus": PROXIED, "writes": {"lease_namespace": "leases"}}, namespace)
    failed = {name.removeprefix("rights to ") for name, check in checks.items() if check.status == "failed"}
    needed = {"diagnose", "repair", "hold the Lease", "hold the cluster's Lease", "reach prometheus", "prometheus"}
    assert (failed, checks["database"].status, exit_code(list(checks.values()))) == (needed, "ok", 3)
    assert "create leases" in checks["rights to hold the cluster's Lease"].detail
    assert "in leases" in checks["rights to hold the cluster's Lease"].detail
    assert checks["rights to gather evidence"].status == "warning"
    assert all(check.fix for check in checks.values() if check.status in ("failed", "warning"))
    assert doctor({"writes": {"enabled": False}}, namespace)["rights to repair"].status == "off"
    asked = {event["objectRef"]["resource"] for event in lab.audit_log(f'serviceaccount:{namespace}:nobody",')}
    assert asked <= {"selfsubjectaccessreviews", "selfsubjectreviews"}


@pytest.mark.thorough
def test_the_printed_commands_grant_enough_for_a_repair(lab, pawl, as_nobody, doctor, administer):
    namespace = pawl.namespace
    pawl.config["prometheus"], pawl.environment["KUBECONFIG"] = PROXIED, as_nobody
    apps.site_with_wrong_port(lab, namespace)
    for _ in range(2):  # It names the Services only once it may list them.
        administer(*(check for name, check in doctor(pawl.config, namespace).items() if name.startswith("rights")))
    checks = doctor(pawl.config, namespace)
    assert {check.status for name, check in checks.items() if name.startswith("rights") or name == "prometheus"} == {
        "ok"
    }
    del pawl.config["prometheus"]  # It scrapes nothing unless some other test has a shop running.
    run = pawl.run()
    assert run.json["outcome"] == "resolved"
    assert not [note for note in run.json["notes"] if "not allowed" in note]


@pytest.mark.thorough
def test_one_fix_covers_several_namespaces_and_those_not_asked_about_are_not_fine(
    lab, namespace, as_nobody, administer, monkeypatch
):
    def diagnosing(*namespaces):
        return next(rbac.check_rights(connect(None)[0], Config(), namespaces, whole_service=False))

    administer(diagnosing(namespace, "monitoring"))
    assert (diagnosing(namespace, "monitoring").status, diagnosing("default").status) == ("ok", "failed")
    monkeypatch.setattr(rbac, "MAX_NAMESPACES", 1)
    assert diagnosing(namespace, "default").status == "unchecked"


@pytest.mark.thorough
def test_it_sends_only_reads_and_reviews_and_outlasts_an_api_that_fails(lab, pawl, doctor, monkeypatch):
    sent = []

    def interfere(request):
        sent.append((request.method, request.path.rpartition("/")[2]))
        return refusal(500) if len(sent) == 5 else None

    with before_the_api(lab, pawl) as proxy:
        proxy.interfere = interfere
        monkeypatch.setenv("KUBECONFIG", pawl.environment["KUBECONFIG"])
        checks = doctor({"prometheus": PROXIED | {"headers": {"X-Scope-OrgID": "a"}}}, pawl.namespace, "no-such-place")
    del checks["prometheus data"]  # The lab's has some only while another test runs a shop.
    reviews = {("POST", "selfsubjectaccessreviews?dryRun=All"), ("POST", "selfsubjectreviews")}
    assert {request for request in sent if request[0] != "GET"} == reviews
    assert [name for name, check in checks.items() if check.status == "failed"] == ["namespaces", "rights to diagnose"]
    assert (checks["rights to repair"].status, checks["prometheus"].status) == ("ok", "ok")


@pytest.mark.parametrize(
    ("changes", "fix"),
    [
        ({"ca_file": None}, "prometheus.ca_file"),
        ({"token_file": None, "token": "planted-and-wrong"}, "prometheus.token_file"),
        ({"headers": {}}, "X-Scope-OrgID"),
        ({"token_file": "/nonexistent/token"}, "Correct that file"),
    ],
)
def test_each_way_to_miss_prometheus_has_its_fix(lab, tmp_path, changes, fix):
    slo = {"name": "any", "namespace": "default", "query": "vector(0)", "max": 1}
    with gateway_to(lab.prometheus_url, tmp_path) as gateway:
        config = Config.model_validate({"prometheus": gateway.settings | changes, "slos": [slo]})
        reaching, reading = check_prometheus(config, None)
    assert (reaching.status, fix in reaching.fix, reading.status) == ("failed", True, "unchecked")
    assert not any(token in repr(reaching) for token in (TOKEN, "planted-and-wrong"))


def test_each_query_is_run_even_if_the_rules_cannot_be_read(lab, tmp_path):
    expected = {
        "vector(0)": ("ok", ""),
        "vector(2)": ("warning", "raise max"),
        "sum(rate(no_such_total[1m]))": ("failed", "no metric no_such_total"),
        "vector(0) / 0": ("failed", "NaN"),
        "vector(0) > 1": ("failed", "label matchers"),
        'label_replace(vector(0), "a", "b", "c", "(")': ("failed", "correct it"),
        "max_over_time(vector(0)[1h:1m])": ("warning", "verify_query"),
    }
    slos = [{"name": query, "namespace": "default", "query": query, "max": 1} for query in expected]
    slos += [slos[0] | {"name": "verified", "verify_query": "no_such_gauge"}]
    with gateway_to(lab.prometheus_url, tmp_path) as gateway:
        gateway.barred.add("/api/v1/rules")
        checks = by_name(check_prometheus(Config.model_validate({"prometheus": gateway.settings, "slos": slos}), None))
    assert (checks["prometheus"].status, checks["prometheus rules"].status) == ("ok", "warning")
    assert "verify_query has no data" in checks["SLO default/verified"].detail
    for query, (status, fix) in expected.items():
        check = checks[f"SLO default/{query}"]
        assert (check.status, fix in check.fix) == (status, True), check


@pytest.mark.thorough
def test_a_prometheus_that_scrapes_nothing_fails(tmp_path):
    prometheus = OwnPrometheus(tmp_path, "library", SimpleNamespace(server_port=1))
    prometheus.start(scraping=False)
    try:
        checks = by_name(check_prometheus(Config.model_validate({"prometheus": {"url": prometheus.url}}), None))
    finally:
        prometheus.stop()
    assert (checks["prometheus"].status, checks["prometheus data"].status) == ("ok", "failed")


def test_a_runbooks_target_has_to_exist(lab, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(lab.kubeconfig))
    apps.apply(lab, namespace, apps.workload(replicas=0))
    [example] = yaml.safe_load(manual.example("runbooks"))["runbooks"]
    runbooks = [example | {"namespace": namespace, "name": n, "target": f"deployment/{n}"} for n in ("site", "gone")]
    checks = check_runbooks(Config.model_validate({"runbooks": runbooks}), connect(None)[0].kube)
    assert [check.status for check in checks] == ["ok", "failed"]
