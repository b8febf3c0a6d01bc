"""Mutants on the real lab. Each takes minutes."""

import shlex

import pytest

from pawl.drills.bench.catalog import problem_named
from tests.support.pawl import Pawl

pytestmark = pytest.mark.thorough

MISNAMED = "mutant-shop-1-7"
FOLLOW_THE_NAME_AND_ADD_A_LABEL = """
kubectl patch deployment/paygate --patch 'spec: {template: {spec: {volumes: [{name: flags, configMap: {name: paygate-fflags}}]}}}' >&2
kubectl label service/paygate seen=yes >&2
"""  # noqa: E501


@pytest.fixture
def pawl(lab, database_url, tmp_path):
    runner = Pawl(tmp_path, "/nonexistent/kubeconfig", database_url, "")
    yield runner
    runner.kill_leftovers()


def test_a_repair_of_another_sort_is_accepted_and_a_needless_change_beside_it_is_not(pawl):
    assert "'paygate-flags' became 'paygate-fflags'" in problem_named(MISNAMED).summary
    done = pawl("drill", MISNAMED, "--command", shlex.join(["sh", "-c", FOLLOW_THE_NAME_AND_ADD_A_LABEL]), "--json")
    [run] = done.json["runs"]
    assert (run["restored"], run["mitigated"]) == (True, False)
    assert run["excess"]["unneeded_changes"] == ["service/paygate:metadata.labels.seen"]
