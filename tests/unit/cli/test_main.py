"""The real command, with no cluster: each mistake gives one message and the right exit status."""

import json
import os
import socket
import subprocess
import sys

import pytest

HEAVY = {
    "authlib",
    "kubernetes",
    "langgraph",
    "langchain_core",
    "psycopg",
    "pydantic",
    "prometheus_api_client",
    "rattler",
    "requests",
}
SCALE = ("act", "k8s.scale", "deploy/index", "-n", "library")


@pytest.fixture
def pawl(tmp_path):
    def run(*arguments, python=(), **environment):
        done = subprocess.run(
            [sys.executable, *python, "-m", "pawl", *arguments],
            env={**os.environ, "PAWL_HOME": str(tmp_path / "home"), **environment},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert "Traceback" not in done.stderr
        assert not (tmp_path / "home" / "postgres").exists()
        return done

    return run


@pytest.fixture
def closed_port():
    """Bound, so that nothing else can take it, and not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_help_imports_no_heavy_library(pawl):
    done = pawl("--help", python=("-X", "importtime"))
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in imported, imported & HEAVY) == (0, True, set())
    commands = (
        "demo",
        "diagnose",
        "run",
        "act",
        "status",
        "show",
        "approve",
        "reject",
        "undo",
        "recover",
        "stop",
        "resume",
    )
    assert set(commands) <= set(done.stdout.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("repair",), "No such command"),
        (("run",), "no kubeconfig"),
        (("diagnose", "-A", "-n", "library"), "either -n NAMESPACE or -A"),
        (("diagnose", "-n", "library", "--json"), "no kubeconfig"),
        (("actions", "--config", "/nonexistent/pawl.yaml"), "cannot read"),
        ((*SCALE, "--set", "replicas"), "KEY=VALUE"),
        ((*SCALE, "--set", "replicas=many"), "replicas"),
        (("act", "k8s.scale", "index", "-n", "library"), "KIND/NAME"),
    ],
)
def test_usage_errors(pawl, arguments, message):
    done = pawl(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


@pytest.mark.parametrize("command", ["diagnose", "run"])
def test_an_unreachable_cluster(pawl, tmp_path, closed_port, command):
    kubeconfig = {
        "current-context": "away",
        "contexts": [{"name": "away", "context": {"cluster": "away", "user": "me"}}],
        "clusters": [{"name": "away", "cluster": {"server": f"https://127.0.0.1:{closed_port}"}}],
        "users": [{"name": "me", "user": {"token": "planted"}}],
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    done = pawl(command, "-n", "library", KUBECONFIG=str(tmp_path / "kubeconfig"))
    [line] = done.stderr.splitlines()
    assert (done.returncode, "cannot reach the cluster at context away" in line, "planted" in line) == (1, True, False)


@pytest.mark.parametrize(("url", "status"), [("postgresql://me:planted@127.0.0.1:{}/pawl", 1), ("planted", 2)])
def test_a_wrong_database_url_is_reported_without_its_password(pawl, closed_port, url, status):
    done = pawl("status", PAWL_DATABASE_URL=url.format(closed_port))
    [line] = done.stderr.splitlines()
    assert (done.returncode, "PostgreSQL" in line, "planted" in line) == (status, True, False)


def test_what_can_be_done_is_listed_apart_from_what_is_allowed(pawl, tmp_path):
    (tmp_path / "pawl.yaml").write_text("writes: {enabled: false}")
    listed = json.loads(pawl("actions", "--json", "--config", str(tmp_path / "pawl.yaml")).stdout)
    flags = ("reversible", "requires_approval", "executable", "has_dry_run")
    actions = {action["name"]: [action[flag] for flag in flags] for action in listed["actions"]}
    assert listed["writes_allowed"] is False
    assert (actions["k8s.scale"], actions["k8s.restart"]) == ([True] * 4, [False, True, True, True])


def test_stopping_a_database_that_was_never_started(pawl):
    done = pawl("db", "stop", "--json")
    assert (done.returncode, json.loads(done.stdout)) == (0, {"stopped": False})
