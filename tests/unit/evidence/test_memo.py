"""What is remembered about a namespace, once cluster-wide objects have been added to it."""

from pawl.evidence.container_settings import addresses_of
from pawl.evidence.reference_fields import Resolution
from pawl.evidence.references import references_of
from tests.support.objects import container, pod_spec, view, workload


def test_only_what_depends_on_the_namespace_alone_is_kept():
    desk = workload("desk", pod_spec(container(env={"INDEX_URL": "http://index:80"}), priorityClassName="high"))
    narrower = view(desk)

    def resolution_in(state):
        return next(each.resolution for each in references_of(desk[0], state) if each.wanted == "high")

    assert resolution_in(narrower) is Resolution.BROKEN
    high = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "high"}}
    wider = narrower.including([high]).remembering(narrower)
    assert resolution_in(wider) is Resolution.RESOLVES
    assert addresses_of(wider, desk[0]) is addresses_of(narrower, desk[0])
