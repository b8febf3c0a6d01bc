"""Flags, help and `./pawl.yaml`, through the real parser and with no cluster."""

import json
import os
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
import yaml
from typer.testing import CliRunner

from pawl.cli import progress
from pawl.cli.commands import TASKS
from pawl.cli.flags import targets_of
from pawl.cli.invocation import Invocation, invocation
from pawl.cli.main import app
from pawl.cli.terminal import print_json
from pawl.domain.errors import UsageError
from pawl.drills.lab import wait_until
from pawl.service.connections import config_of
from pawl.service.options import Options
from pawl.service.repair import start_run
from pawl.tools.kube import kubeconfig

KUBECONFIG = {
    "current-context": "east",
    "contexts": [
        {"name": "east", "context": {"cluster": "only", "namespace": "library"}},
        {"name": "west", "context": {"cluster": "only"}},
    ],
    "clusters": [{"name": "only", "cluster": {"server": "https://127.0.0.1:1"}}],
}
READ_ONLY = "writes: {enabled: false}\n"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PAWL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KUBECONFIG", os.environ["KUBECONFIG"])  # --kubeconfig sets it, and this puts it back.
    for name, value in vars(Invocation()).items():
        monkeypatch.setattr(invocation, name, value)
    Path("kubeconfig").write_text(yaml.safe_dump(KUBECONFIG))


def pawl(*words):
    return CliRunner().invoke(app, words, catch_exceptions=False)


def in_force(*words):
    shown = json.loads(pawl(*words or ("config",), "-o", "json").stdout)
    return {each["name"]: (each["value"], each["source"]) for each in (*shown["environment"], *shown["settings"])}


def every_command(command=None):
    command = command or typer.main.get_command(app)
    yield command
    for each in getattr(command, "commands", {}).values():
        yield from every_command(each)


def test_help_lists_each_command_once_under_its_task():
    visible = [name for name, command in typer.main.get_command(app).commands.items() if not command.hidden]
    assert sorted(name for names in TASKS.values() for name in names) == sorted(visible)
    assert pawl("-h").stdout.partition("Find and repair:")[2].split()[0] == "diagnose"
    assert pawl("--version").stdout == pawl("version").stdout != ""


@pytest.mark.parametrize("command", [(), ("run",), ("db", "stop")])
def test_help_may_be_asked_for_as_a_command(command):
    assert pawl("help", *command).stdout == pawl(*command, "--help").stdout != ""


def test_the_common_flags_go_together_on_every_command():
    for command in every_command():
        flags = {flag: param for param in command.params for flag in param.opts}
        assert "-o" in flags or "--json" not in flags, command.name
        assert ("--kubeconfig" in flags) == ("--context" in flags), command.name
        assert "-n" not in flags or flags["-n"].multiple, command.name


@pytest.mark.parametrize(
    "line",
    [
        "config view --kubeconfig kubeconfig --context west",
        "--kubeconfig kubeconfig --context=west config",
        "--context east config --kubeconfig=kubeconfig view --context west",
    ],
)
def test_flags_may_come_before_the_command(line):
    found = in_force(*line.split())
    assert (found["context"], found["namespace"][0]) == (("west", "--context"), "default")
    assert found["kubeconfig"] == (str(Path("kubeconfig").absolute()), "--kubeconfig")


@pytest.mark.parametrize("flag", ["-o yaml", "-oyaml", "-o=yaml", "--output=yaml"])
def test_yaml_says_what_json_says(flag):
    text = pawl(*flag.split(), "actions").stdout
    assert (text[0] != "{", yaml.safe_load(text)) == (True, json.loads(pawl("actions", "--json").stdout))


def test_yaml_quotes_what_any_reader_would_take_for_another_type(capsys):
    invocation.format = "yaml"
    print_json({"values": ["1e3", "y", "no", "0o7", "cart", 1.5, 3]})
    assert capsys.readouterr().out.split()[2::2] == ["'1e3'", "'y'", "'no'", "'0o7'", "cart", "1.5", "3"]


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ("run deploy/cart -n a -n b", "one namespace"),
        ("-n a act k8s.restart deploy/x -n b", "one namespace"),
        ("snooze -n a -n b", "one namespace"),
        ("autonomy grant k8s.scale -n a -n b --reason x", "one namespace"),
        ("demo -n a -n b", "one namespace"),
        ("snooze --kubeconfig kubeconfig", "an incident's id or -n"),
        ("diagnose --kubeconfig missing", "no file 'missing'"),
        ("diagnose -n a deploy/cart web", "either as KIND/NAME"),
        ("diagnose -n a deploy/cart -l app=cart", "either names or -l"),
        ("diagnose -A deploy/cart", "across all namespaces"),
        ("run -n a --selector=", "-l is empty"),
        ("run --branch b deploy/cart", "--branch goes with none"),
        ("changes -n a --since 5", "with its unit"),
        ("actions --json -o yaml", "either --json or -o yaml"),
    ],
)
def test_what_is_ambiguous_is_refused(line, told):
    with pytest.raises(UsageError, match=told):
        pawl(*line.split())


def test_a_grant_never_takes_the_contexts_namespace():
    done = pawl("autonomy", "grant", "k8s.scale", "--reason", "x", "--kubeconfig", "kubeconfig")
    assert (done.exit_code, "--namespace" in done.stderr) == (2, True)


def test_the_namespace_is_the_contexts_or_the_pods(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", "kubeconfig")
    assert [targets_of(context, None).namespaces for context in (None, "west")] == [["library"], ["default"]]
    assert targets_of(None, [""]).namespaces == [""]  # An unset shell variable is an error later, and no default.

    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setattr(kubeconfig, "OWN_NAMESPACE", tmp_path / "namespace")
    Path("namespace").write_text("ops\n")
    assert targets_of(None, None).namespaces == ["ops"]


def test_suggested_commands_are_the_plugins_and_reach_the_same_cluster():
    plugin = Invocation("kubectl pawl", given={"--context": "west"})
    assert plugin.reworded("see `pawl status`") == "see `kubectl pawl status`"
    assert plugin.command("run", "-l", "a in (b)") == "kubectl pawl run -l 'a in (b)' --context west"
    line = "kubectl get cm/a | jq '.a = \"b | kubectl c\"' | kubectl replace -f -"
    aimed = "kubectl --context west get cm/a | jq '.a = \"b | kubectl c\"' | kubectl --context west replace -f -"
    assert plugin.aimed(line) == aimed


def test_a_stray_file_is_not_read():
    Path("pawl.yaml").write_text("model: {name: a, url: 'http://127.0.0.1:1', api_key_env: HOME}")
    assert "Ignoring ./pawl.yaml" in pawl("config").stderr
    assert in_force()["model"] == (None, "default")


def test_a_trusted_file_is_read_until_what_it_allows_changes(monkeypatch):
    Path("pawl.yaml").write_text(f"{READ_ONLY}timing: {{hold: 2m}}")
    pawl("config", "trust")
    Path("pawl.yaml").write_text(f"# Ours.\r\n{READ_ONLY}timing:\n  hold: 2m\n", "utf-16")
    assert pawl("config").stderr == "Using ./pawl.yaml.\n"
    assert (in_force()["writes.enabled"], in_force()["timing.hold"]) == ((False, "pawl.yaml:2"), ("2m", "pawl.yaml:4"))

    Path("pawl.yaml").write_text("")
    with pytest.raises(UsageError, match="has changed since you trusted it"):
        pawl("actions")
    assert in_force("config", "--config", "pawl.yaml")["writes.enabled"] == (True, "default")

    Path("elsewhere").mkdir()
    Path("pawl.yaml").write_text(READ_ONLY)
    Path("elsewhere/pawl.yaml").write_text(READ_ONLY)
    monkeypatch.chdir("elsewhere")
    assert in_force()["config"] == (None, "default")


@pytest.mark.parametrize(
    "section", ["timing: {hold: 5m}", "weights: {capacity: 9}", "slos: [{name: a, namespace: a, query: up, max: 1}]"]
)
def test_what_a_repair_is_measured_by_cannot_be_edited_without_trusting_the_file_again(section):
    rest = "prometheus: {url: 'http://127.0.0.1:1'}\n"
    Path("pawl.yaml").write_text(rest + section)
    pawl("config", "trust")
    Path("pawl.yaml").write_text(rest)
    with pytest.raises(UsageError, match="has changed since you trusted it"):
        pawl("actions")


def test_a_named_file_comes_first(monkeypatch):
    Path("pawl.yaml").write_text(READ_ONLY)
    Path("other.yaml").write_text("")
    pawl("config", "trust")
    monkeypatch.setenv("PAWL_CONFIG", "other.yaml")
    assert (in_force()["config"][1], in_force()["writes.enabled"][0]) == ("$PAWL_CONFIG", True)


def test_an_approval_refuses_a_file_that_changed_after_the_run_and_an_undo_goes_on_without_it():
    Path("pawl.yaml").write_text(READ_ONLY)
    pawl("config", "trust")
    run = SimpleNamespace(config_path=str(Path("pawl.yaml").absolute()))  # A stand-in for the ledger's row.
    assert config_of(Options(), run).writes.enabled is False
    Path("pawl.yaml").write_text("prometheus: {url: 'http://127.0.0.1:1'}")
    with pytest.raises(UsageError, match="has changed"):
        config_of(Options(), run)
    assert config_of(Options(), run, to_undo=True).prometheus is None


@pytest.mark.parametrize("later", [None, "prometheus: {url: 'http://127.0.0.1:1'}", "half: ["])
def test_a_run_trusts_the_named_file_only_as_it_was_loaded_and_outlives_any_edit(later):
    (path := Path("pawl.yaml")).write_text("")
    pawl("config", "trust")
    path.write_text(READ_ONLY)
    options, started = Options(path), []
    ledger = SimpleNamespace(incidents=SimpleNamespace(start=started.append))  # A stand-in, as is the context.
    ctx = SimpleNamespace(
        config=options.load_config(), cluster="east", kube=SimpleNamespace(context="a"), ledger=ledger
    )
    path.write_text(later or READ_ONLY)
    assert [start_run(ctx, options, "library", unattended=True)] == started
    with pytest.raises(UsageError) if later else nullcontext():
        assert in_force()["writes.enabled"][0] is False


def test_the_settings_in_force_hold_no_secret(monkeypatch):
    monkeypatch.setenv("KEY", "planted")
    monkeypatch.setenv("PAWL_DATABASE_URL", "postgresql://me:planted@127.0.0.1/pawl")
    Path("a.yaml").write_text("""
        prometheus: {url: "http://planted@127.0.0.1/?k=planted", token: planted, headers: {X-A: planted}}
        model: {name: a, url: "http://me:planted@127.0.0.1", api_key_env: KEY, extra_body: {k: planted}}
        checks: [{name: a, namespace: a, service: a, port: 80, path: "/ready?k=planted"}]
        service: {webhook: {url: "http://127.0.0.1/planted", token: {env: KEY}}, heartbeat: {url: {env: KEY}}}
    """)
    for form in ((), ("-o", "json"), ("-o", "yaml")):
        text = pawl("config", "--config", "a.yaml", *form).stdout
        assert ("planted" in text, "X-A" in text, "KEY" in text) == (False, True, True)


def test_a_silent_wait_says_that_it_goes_on(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LONGEST_SILENCE", 0)
    monkeypatch.setattr(progress, "LOG_INTERVAL", 0)
    with progress.Progress("counting books"):
        wait_until(lambda: "still counting books" in capsys.readouterr().err, "a line of progress")


@pytest.mark.parametrize(("text", "told"), [("a: b\nc:\xa0d\ne: f", "no-break space"), ("a:\n\tb: c", "tab")])
def test_a_space_that_only_looks_like_one_is_named(text, told, monkeypatch):
    Path("pasted.yaml").write_text(text, "utf-8")
    monkeypatch.setenv("KUBECONFIG", "pasted.yaml")
    for words in (("actions", "--config", "pasted.yaml"), ("diagnose",)):
        with pytest.raises(UsageError, match=f"Line 2 has a {told}"):
            pawl(*words)


def test_the_plugin_does_not_offer_to_replace_kubectls_completion():
    invocation.program = "kubectl pawl"
    assert ("--show-completion" in pawl("-h").stdout, pawl("--show-completion").exit_code) == (False, 2)
