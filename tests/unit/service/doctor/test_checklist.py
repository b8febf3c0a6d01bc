"""The doctor's checks that need only the configuration."""

from pawl.config import Config
from pawl.service.doctor.checklist import check_autonomy


def test_it_warns_of_a_rule_that_matches_no_action():
    rules = [{"action": action, "level": "observe"} for action in ("*", "k8s.service_*", "k8s.scale", "scale")]
    [check] = check_autonomy(Config(autonomy={"rules": rules}))
    assert (check.status, check.detail) == (
        "warning",
        "no action is named 'scale', so its `observe` rule has no effect",
    )
