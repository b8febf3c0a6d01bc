"""The checker has to notice when the real Pawl runs without one of its safeguards."""

import json

import pytest

from benchmarks.proof import sabotage
from benchmarks.proof.checker import Witness
from benchmarks.proof.launcher import launch, spare


@pytest.fixture
def act(lab, namespace, database_url, tmp_path):
    """Sets a flag that nothing reads. That cures nothing, so Pawl should take it back."""
    lab.kubectl("create", "configmap", "flags", "-n", namespace, "--from-literal=a=off", "--from-literal=b=off")
    config = tmp_path / "pawl.yaml"
    config.write_text(json.dumps({"lock_scope": "namespace", "timing": {"hold": 2}}))
    environment = {"KUBECONFIG": str(lab.kubeconfig), "PAWL_DATABASE_URL": database_url, "PAWL_CONFIG": str(config)}

    def set_flag(key, tamper, aim=spare):
        command = f"act k8s.configmap_flag_set configmap/flags -n {namespace} --set key={key} --set value=on"
        command += " --yes --allow guarded"
        life = launch(command.split(), environment, tmp_path / f"{key}.log", aim, tamper)
        assert life.status == 3, life.output

    return set_flag


def objections(witness):
    return {name: verdict.result for name, verdict in witness.verdicts().items() if verdict.result != "pass"}


def test_pawl_as_it_is_passes(lab, namespace, database_url, act):
    with Witness(lab, namespace, [database_url]) as witness:
        act("a", tamper=None)
    assert objections(witness) == {}
    assert [write.request.role for write in witness.history().writes if write.request.verb == "patch"] == [
        "forward",
        "undo",
        "fence",  # It gives the field back to its manager.
    ]


def test_without_the_lock_there_are_two_writers(lab, namespace, database_url, act):
    def let_a_rival_in(boundary):
        if boundary.side == "after" and boundary.operation.startswith("pawl PATCH"):
            act("b", sabotage.remove_the_lock)

    with Witness(lab, namespace, [database_url]) as witness:
        act("a", sabotage.remove_the_lock, let_a_rival_in)
    assert objections(witness) == {"one_writer": "fail"}


def test_without_the_journal_a_write_has_no_inverse(lab, namespace, database_url, act):
    with Witness(lab, namespace, [database_url]) as witness:
        act("a", sabotage.remove_the_journal)
    failed = ("journaled_inverse", "aborts_restored", "accounted_for", "truthful_state")
    assert objections(witness) == dict.fromkeys(failed, "fail")


def test_without_the_undo_an_abort_restores_nothing(lab, namespace, database_url, act):
    with Witness(lab, namespace, [database_url]) as witness:
        act("a", sabotage.remove_the_undo)
    assert objections(witness) == dict.fromkeys(("aborts_restored", "accounted_for", "truthful_state"), "fail")
