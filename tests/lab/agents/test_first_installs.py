"""Faults that were there from the first install, with no history, no Prometheus and no traffic."""

import pytest

from tests.support import apps


@pytest.mark.thorough
def test_a_target_port_that_the_pods_refuse_is_corrected(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service(target=7001))
    assert (pawl.run().json["outcome"], apps.target_port(lab, pawl.namespace)) == ("resolved", 7000)


@pytest.mark.thorough
def test_a_mistyped_command_is_corrected_only_where_guarded_changes_are_allowed(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload("sibling"))
    apps.apply(lab, pawl.namespace, apps.workload(command=["pyhton", *apps.SERVE[1:]]))
    apps.await_waiting(lab, pawl.namespace, "CrashLoopBackOff", "RunContainerError")
    allowing_guarded, pawl.approval = pawl.approval, ["--yes"]
    assert pawl.run().json["change"]["risk"]["class"] == "guarded"
    assert not apps.writes_by_pawl(lab, pawl.namespace)
    pawl.approval = allowing_guarded
    assert pawl.run().json["outcome"] == "resolved"
    assert apps.pods(lab, pawl.namespace)[0]["spec"]["containers"][0]["command"] == apps.SERVE
