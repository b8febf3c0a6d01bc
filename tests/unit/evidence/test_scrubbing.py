from pawl.evidence.scrubbing import UNUSED_CONFIGMAP_BYTES, scrubber
from tests.support.objects import configmap, container, pod_spec, workload


def test_a_large_configmap_is_searched_only_if_something_quoted_refers_to_it():
    large = configmap("large", {"password": "planted-one", "filler": " " * UNUSED_CONFIGMAP_BYTES})
    small = configmap("small", {"password": "planted-two"})
    reader, *_ = workload("index", pod_spec(container(envFrom=[{"configMapRef": {"name": "large"}}])))
    objects, text = [large, small, reader], "planted-one planted-two"
    assert scrubber(objects)(text) == "[hidden] [hidden]"
    assert scrubber(objects, quoted=[])(text) == "planted-one [hidden]"
