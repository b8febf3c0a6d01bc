"""Mistakes on the benchmark's command line are refused before any lab is started."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from pawl.cli.main import app
from pawl.domain.errors import UsageError
from pawl.drills.bench.variants import Ablation, Variant, variant_of


def test_the_list_is_json_that_scripts_can_read():
    listed = json.loads(CliRunner().invoke(app, ["bench", "--suite", "aiopslab", "--list", "--json"]).stdout)
    assert [(each["faulty"], each["repairable"]) for each in listed["problems"]] == [(True, True)] * 13


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bench", "--suite", "smoek"], "choose from smoke"),
        (["bench", "--agent", "gpt"], "give --command"),
        (["bench", "--agent", "restart", "--cold"], "changes one variable"),
        (["bench", "--no-undo", "--k", "3"], "changes one variable"),
        (["bench", "--command", "no-such-program -x"], "there is no program"),
        (["bench", "--command", "sh -c 'unclosed"], "cannot be split"),
        (["bench", "--html", "/nonexistent/report.html"], "cannot write the report"),
        (["bench", "--from", "/nonexistent.json"], "cannot read"),
        (["bench", "--from", __file__], "is not JSON"),
        (["bench", "--record", "tapes"], "give --model"),
        (["bench", "--bystanders", "cronjob,cat"], "no bystander 'cat'"),
        (["bench", "--bystanders", ""], "no bystander"),
        (["bench", "--profile", "slow"], "no lab profile"),
        (["bench", "--allow", "forbidden"], "only guarded"),
        (["bench", "--allow", "guarded", "--agent", "restart"], "for Pawl only"),
        (["bench", "--output", "/nonexistent/all.json"], "cannot write"),
        (["bench", "--output", "/dev/null", "--from", "all.json"], "an ordinary file"),
        (["bench", "--from", "all.json", "--profile", "stock"], "runs nothing"),
        (["drill", "target-prot"], "did you mean target-port"),
    ],
)
def test_a_mistake(arguments, message):
    with pytest.raises(UsageError, match=message):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_each_switch_is_its_own_ablation():
    switches = [[index == on for index in range(4)] for on in range(4)]
    labels = [variant_of(None, None, None, *each).label for each in switches]
    assert labels == ["pawl, no retry", "pawl, no undo", "pawl, no partial commits", "pawl, cold"]


def test_an_unsafe_variant_refuses_a_cluster_that_is_not_the_lab():
    script = f"""
from types import SimpleNamespace as Stub
from pawl.drills.bench.unsafe import Site, Variant, weaken
weaken(Variant.model_validate_json({Variant(ablation=Ablation.NO_UNDO).model_dump_json()!r}))
Site(None, Stub(kube=Stub(server="https://production.invalid")), None, None, print)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=120)
    assert "runs only against the lab" in done.stderr
