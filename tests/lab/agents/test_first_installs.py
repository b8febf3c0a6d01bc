"""Faults that were there from the first install, with no history, no Prometheus and no traffic."""

import pytest

from tests.support import apps


@pytest.mark.thorough
def test_a_target_port_that_the_pods_refuse_is_corrected(lab, pawl):
    apps.deploy(lab, pawl.namespace, apps.workload(), apps.service(target=7001))
    assert (pawl.run().json["outcome"], apps.target_port(lab, pawl.namespace)) == ("resolved", 7000)
