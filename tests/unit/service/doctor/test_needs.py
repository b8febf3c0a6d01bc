"""What the doctor says that a missing right costs."""

from pawl.config import Config
from pawl.service.doctor.needs import read_needs, write_needs


def test_every_right_has_a_stated_cost():
    config = Config.model_validate(
        {
            "prometheus": {"service": "monitoring/prometheus:9090"},
            "checks": [{"name": "front", "namespace": "shop", "service": "front", "port": 80}],
            "writes": {"cluster_objects": True},
        }
    )
    needs = [*read_needs(config, ["shop"], whole_service=True), *write_needs(config, ["shop"])]
    assert [right for need in needs for right in need.rights if need.losses_without([right]) == [""]] == []


def test_only_the_cost_of_what_is_missing_is_told():
    [need] = [each for each in read_needs(Config(), ["shop"], False) if each.purpose == "gather evidence"]
    missing = [right for right in need.rights if right.kind == "Ingress"]
    assert need.losses_without(missing) == ["an Ingress that leads nowhere goes unnoticed"]
