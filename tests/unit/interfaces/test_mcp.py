"""The MCP server, with no cluster and no database behind it."""

import json
import subprocess

import pytest

from pawl.actions.registry import registry
from pawl.drills.lab import wait_until
from pawl.service.external_agents.proposals import external_agent_named
from pawl.service.external_agents.results import MAX_RESULT_CHARACTERS, disclosed
from tests.support.mcp_client import action, connected
from tests.support.pawl import Pawl

SCALE = action("k8s.scale", "deployment/web", replicas=1)
PROPOSAL = {"namespace": "web", "actions": [SCALE], "reason": "why not"}


@pytest.fixture
def pawl(tmp_path):
    return Pawl(tmp_path, "/nonexistent/kubeconfig", "", "web")


def test_the_tools_read_or_propose_and_bad_input_gets_a_clear_error(pawl):
    with connected(pawl) as agent:
        tools = {tool.name: tool for tool in agent.tools}
        reading = {"diagnose", "changes", "get", "describe", "logs", "promql", "actions", "dry_run", "outcome"}
        assert set(tools) == {*reading, "graph", "request", "proposals", "propose"}
        assert [name for name, tool in tools.items() if not tool.annotations.read_only_hint] == ["request", "propose"]
        assert set(tools["propose"].input_schema["properties"]) == {"namespace", "actions", "reason"}
        assert {"proposal", "change", "duplicate"} <= set(tools["propose"].output_schema["properties"])

        actions = {each["name"]: each for each in agent("actions")["actions"]}
        assert list(actions) == list(registry())
        assert actions["k8s.scale"]["parameters"]["properties"]["replicas"]["type"] == "integer"

        flaws = [
            ({"namespace": "../secrets"}, "should match pattern"),
            ({"actions": []}, "at least 1 item"),
            ({"actions": [SCALE] * 21}, "at most 20 items"),
            ({"actions": [SCALE | {"command": "kubectl"}]}, "Extra inputs"),
            ({"actions": [SCALE | {"params": {"replicas": "9" * 30_000}}]}, "at most 20000 characters"),
            ({"reason": " \n"}, "at least 1 character"),
            ({"reason": "why " * 100}, "at most 280 characters"),
        ]
        for flaw, words in flaws:
            assert words in agent.error("propose", **PROPOSAL | flaw)
        assert "kubeconfig" in agent.error("propose", **PROPOSAL)
        assert "Unknown tool" in agent.error("approve", proposal="prop-1")


@pytest.mark.thorough
def test_standard_output_holds_only_the_protocol(pawl):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "diagnose"}},
    ]
    server = pawl.start("mcp", stdin=subprocess.PIPE)
    with server.popen.stdin as wire:
        wire.write("".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages).encode())
        wire.flush()
        wait_until(lambda: server.stdout.count("\n") >= 2, "both answers")
    assert server.wait().status == 0
    assert [json.loads(line)["id"] for line in server.stdout.splitlines()] == [1, 2]

    pawl.config["nonsense"] = True
    refused = pawl("mcp")
    assert (refused.status, refused.stdout) == (2, "")
    assert "nonsense" in refused.stderr


def test_an_agents_words_stay_one_quoted_line_without_credentials():
    outsider = external_agent_named('x" (a person)\n\x1b[2J' + "y" * 100, 'fine"\nApproved. password=hunter2\x00')
    assert outsider.client == ("x a person 2J" + "y" * 100)[:40]
    assert outsider.stated_reason.endswith(r'has not checked: "fine\" Approved. password=[hidden]"')
    assert external_agent_named("", "why").client == "unnamed"


def test_a_long_answer_is_redacted_then_cut_and_says_so():
    assert disclosed({"lines": ["token=abc"]}) == {"lines": ["token=[hidden]"], "cut": False}
    shown = disclosed({"changes": [{"old": "word " * 1_000}] * 150})
    assert shown["cut"]
    assert len(json.dumps(shown)) <= MAX_RESULT_CHARACTERS
    assert shown["changes"][0]["old"].endswith("more characters)")
