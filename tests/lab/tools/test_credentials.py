"""Credential plugins against the real API server, and Prometheus behind a gateway or the API server's proxy."""

import time

import pytest

from pawl.config import EndpointConfig
from pawl.domain.errors import ClusterError, TelemetryError, UsageError
from pawl.drills.lab import wait_until
from pawl.tools.kube.access_review import AccessReviewer
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from pawl.tools.prometheus import Prometheus
from tests.support import apps
from tests.support.accounts import Plugin, kubeconfig_for, new_account
from tests.support.tls import TOKEN, gateway_to, self_signed


@pytest.fixture
def plugin(lab, tmp_path, monkeypatch):
    script = Plugin(tmp_path)
    monkeypatch.setenv("KUBECONFIG", kubeconfig_for(lab, tmp_path / "kubeconfig", script.as_user()))
    return script


@pytest.fixture
def gateway(lab, tmp_path):
    with gateway_to(lab.prometheus_url, tmp_path) as front:
        yield front


def pair(certificate, key):
    return {"clientCertificateData": certificate.read_text(), "clientKeyData": key.read_text()}


def through(gateway, **changes):
    return Prometheus(EndpointConfig.model_validate(gateway.settings | changes), None)


def test_a_certificate_that_the_cluster_refuses_is_renewed(lab, plugin, tmp_path):
    admin = pair(lab.directory / "admin.crt", lab.directory / "admin.key")
    plugin.offers(**pair(*self_signed(tmp_path, "stranger")))
    kube = KubeReader(load_credentials(None))
    with pytest.raises(ClusterError, match="log in again"):
        kube.list_all("Node")
    plugin.offers(**admin)
    assert kube.list_all("Node")
    assert kube.list_all("Node")
    assert len(plugin.runs) == 3


def test_a_token_that_is_revoked_before_it_expires_is_renewed(lab, namespace, plugin):
    plugin.offers(token="revoked", expires=time.time() + 3_600)
    credentials = load_credentials(None)
    plugin.offers(token=new_account(lab, namespace, "reader"))
    assert AccessReviewer(credentials).user() == f"system:serviceaccount:{namespace}:reader"


@pytest.mark.thorough
def test_a_token_expires_while_the_service_runs(lab, pawl, serve, plugin):
    namespace, tokens = pawl.namespace, {}
    for name in ("early", "late"):
        tokens[name] = new_account(lab, namespace, name)
        subject = f"--serviceaccount={namespace}:{name}"
        lab.kubectl("create", "rolebinding", name, "-n", namespace, "--clusterrole=cluster-admin", subject)
    apps.deploy(lab, namespace, apps.workload(), apps.service())
    pawl.environment["KUBECONFIG"] = str(pawl.directory / "kubeconfig")
    plugin.offers(token=tokens["early"], expires=0)
    service = serve(watch=True)
    # The API server issues no token for under ten minutes, so the first one ends with its account.
    plugin.offers(token=tokens["early"], expires=(expiry := time.time() + 10))
    wait_until(lambda: time.time() > expiry - 5, "the service to hold the first token")
    plugin.offers(token=tokens["late"], expires=time.time() + 3_600)
    lab.kubectl("delete", "serviceaccount,rolebinding", "early", "-n", namespace)
    wait_until(lambda: time.time() > expiry, "it to expire")

    apps.set_target_port(lab, namespace, 7001)
    proposal = service.await_proposal()
    runs = len(plugin.runs)
    service.post(f"proposals/{proposal['id']}/approve")
    service.await_outcome(proposal["incident"], "resolved")
    writers = {write["user"]["username"] for write in apps.writes_by_pawl(lab, namespace)}
    assert (writers, len(plugin.runs)) == ({f"system:serviceaccount:{namespace}:late"}, runs)
    log = service.stop().stderr
    assert not any(token in log for token in tokens.values())


def test_a_gateway_with_a_token_a_ca_and_a_tenant(gateway, tmp_path, monkeypatch):
    # Neither may outrank the configuration.
    (tmp_path / "netrc").write_text("default login someone password else")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(self_signed(tmp_path, "corporate")[0]))
    prometheus = through(gateway)
    assert prometheus.query("vector(7)")[0].value == 7
    gateway.token = "rotated"
    gateway.token_file.write_bytes("rotated\r\n".encode("utf-16"))
    assert prometheus.rule_groups()


@pytest.mark.parametrize("token", [TOKEN, {"env": "GATEWAY_TOKEN"}])
def test_a_token_from_the_file_or_the_environment(gateway, monkeypatch, token):
    monkeypatch.setenv("GATEWAY_TOKEN", TOKEN)
    assert through(gateway, token=token, token_file=None).query("vector(1)")


def test_a_refusal_that_quotes_the_token_is_shown_without_it(gateway):
    gateway.token = "another"
    with pytest.raises(TelemetryError, match=r"401 unknown caller \[hidden\]"):
        through(gateway).query("vector(1)")


def test_a_ca_file_saved_on_windows(gateway):
    pem = gateway.ca_file.read_text().replace("\n", "\r\n")
    gateway.ca_file.write_bytes(pem.encode("utf-8-sig"))
    assert through(gateway).query("vector(1)")
    gateway.ca_file.write_bytes(pem.encode("utf-16"))
    with pytest.raises(UsageError, match="not UTF-16"):
        through(gateway)


def test_through_the_api_servers_proxy(lab, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(lab.kubeconfig))
    kube = KubeReader(load_credentials(None))
    prometheus = Prometheus(EndpointConfig(service="monitoring/prometheus:http"), kube)
    assert (prometheus.query("vector(7)")[0].value, bool(prometheus.rule_groups())) == (7, True)
    with pytest.raises(TelemetryError, match="404"):
        Prometheus(EndpointConfig(service="monitoring/prometheus:http/no/such/prefix"), kube).query("vector(7)")
