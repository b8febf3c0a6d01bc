"""Kubeconfigs and credential plugins, up to the point where a request would be sent."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from pawl.domain.errors import ClusterError, UsageError
from pawl.tools.kube import exec_plugin
from pawl.tools.kube.connection import load_credentials
from tests.support.accounts import Plugin
from tests.support.proxy import write_kubeconfig

CLUSTER = {"server": "https://127.0.0.1:1"}


def for_context(name, port, **more):
    return {
        "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": f"{name}-apps"}}],
        "clusters": [{"name": name, "cluster": {"server": f"https://127.0.0.1:{port}"}}],
        "users": [{"name": name, "user": {"token": f"planted-{name}"}}],
        "current-context": name,
        **more,
    }


def with_cluster(settings):
    return for_context("a", 1, clusters=[{"name": "a", "cluster": CLUSTER | settings}])


def bearer(credentials):
    return credentials.configuration.get_api_key_with_prefix("BearerToken")


@pytest.fixture
def use(tmp_path, monkeypatch):
    def save(*contents):
        for number, content in enumerate(contents):
            (tmp_path / str(number)).write_bytes(content if isinstance(content, bytes) else yaml.dump(content).encode())
        monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / str(n)) for n in range(len(contents) + 1)))

    return save


@pytest.fixture
def plugin(tmp_path, monkeypatch):
    script = Plugin(tmp_path)
    settings = {"args": ["--for", "me"], "env": [{"name": "REALM", "value": "blue"}], "provideClusterInfo": True}
    user = script.as_user(**settings, installHint="Get it from the wiki.")
    monkeypatch.setenv("KUBECONFIG", write_kubeconfig(tmp_path / "kubeconfig", CLUSTER, user))
    return script


def test_of_several_files_the_first_names_the_current_context_as_for_kubectl(use):
    use(b"", for_context("staging", 1), for_context("production", 2))
    usual, other = load_credentials(None), load_credentials("production")
    assert (usual.context, usual.configuration.host, usual.namespace) == ("staging", CLUSTER["server"], "staging-apps")
    assert (other.configuration.host, bearer(other)) == ("https://127.0.0.1:2", "Bearer planted-production")


def test_of_several_files_the_first_defines_a_name_as_for_kubectl(use):
    use(for_context("staging", 1), for_context("staging", 2))
    assert load_credentials(None).configuration.host == "https://127.0.0.1:1"


def test_a_repeated_key_has_its_last_value_as_for_kubectl(use):
    use((yaml.dump(for_context("staging", 1)) + yaml.dump(for_context("production", 2))).encode())
    assert load_credentials(None).configuration.host == "https://127.0.0.1:2"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_kubeconfig_saved_on_windows(use, encoding):
    use(yaml.dump(for_context("staging", 1)).replace("\n", "\r\n").encode(encoding))
    assert bearer(load_credentials(None)) == "Bearer planted-staging"


@pytest.mark.parametrize(
    ("content", "context", "told"),
    [
        (for_context("staging", 1), "stagign", "no context 'stagign'.* offers: staging"),
        (for_context("staging", 1, **{"current-context": ""}), None, "no current context.* offers: staging"),
        (for_context("a", 1, clusters=[{"name": "a", "cluster": CLUSTER}] * 2), None, "two clusters named 'a'"),
        (for_context("a", 1, users=[{"name": "b", "user": {"token": "planted"}}] * 2), None, "two users named 'b'"),
        (for_context("staging", 1, clusters=None), None, "gives no server"),
        (for_context("staging", 1, users=[{"token": "planted"}]), None, "not laid out as a kubeconfig"),
        (
            for_context("a", 1, users=[{"name": "a", "user": {"token": "planted", "as": "viewer"}}]),
            None,
            "impersonates",
        ),
        (for_context("a", 1, users=[{"name": "a", "user": {"token": "planted\nx"}}]), None, "token: String should"),
        (for_context("a", 1, users=[{"name": "a", "user": {"client-key-data": "planted="}}]), None, "not a pair"),
        (with_cluster({"insecure-skip-tls-verify": "false"}), None, "insecure-skip-tls-verify: .*boolean"),
        (with_cluster({"proxy-url": "ftp://me:planted@127.0.0.1"}), None, "http, https or socks5"),
        (with_cluster({"proxy-url": "http://me:planted@127.0.0.1:x"}), None, "http, https or socks5"),
        (b"- " * 100_000, None, "nested too deeply"),
        (b"users: &a [*a]", None, "refers to the value that holds it"),
        (b"token: planted: x", None, "not valid YAML"),
        (b"planted", None, "not laid out as a kubeconfig"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_a_mistake_is_named_without_the_token(use, content, context, told):
    use(content)
    with pytest.raises(UsageError, match=told) as raised:
        load_credentials(context)
    assert "planted" not in str(raised.value)


def test_a_token_file_lies_beside_the_kubeconfig_and_may_be_rotated(use, tmp_path):
    use(for_context("a", 1, users=[{"name": "a", "user": {"tokenFile": "token"}}]))
    (tmp_path / "token").write_text("first\n")
    credentials = load_credentials(None)
    assert bearer(credentials) == "Bearer first"
    (tmp_path / "token").write_text("second\n")
    assert bearer(credentials) == "Bearer second"


def test_a_plugin_runs_once_for_a_token_that_is_good_for_minutes(plugin):
    plugin.offers(token="short-lived", expires=time.time() + 240)
    credentials = load_credentials(None)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(bearer, [credentials] * 20)) == {"Bearer short-lived"}
    [run] = plugin.runs
    assert json.loads(run.removesuffix(" blue --for me"))["spec"] == {"interactive": False, "cluster": CLUSTER}


def test_an_expired_token_is_renewed_even_after_the_plugin_has_failed(plugin):
    plugin.offers(token="old", expires=0)
    credentials = load_credentials(None)
    plugin.offers()
    with pytest.raises(ClusterError, match="neither a token") as raised:
        bearer(credentials)
    assert not raised.value.may_have_landed
    plugin.offers(token="new")
    assert bearer(credentials) == "Bearer new"


@pytest.mark.parametrize(
    ("commands", "told"),
    [
        ("echo planted; echo 'Session over. token=planted' >&2; exit 7", "exited with 7: Session over"),
        ("echo planted", "something other than an ExecCredential"),
        (None, "cannot be run: No such file or directory: Get it from the wiki"),
    ],
)
def test_a_failing_plugin_is_named(plugin, commands, told):
    plugin.does(commands) if commands else plugin.script.unlink()
    with pytest.raises(ClusterError, match=f"log-in of context test .*{told}") as raised:
        load_credentials(None)
    assert "planted" not in str(raised.value)


def test_a_plugin_that_hangs_is_ended(plugin, monkeypatch):
    monkeypatch.setattr(exec_plugin, "TIMEOUT", 0.1)
    plugin.does("exec sleep 600")
    with pytest.raises(ClusterError, match="did not finish"):
        load_credentials(None)
