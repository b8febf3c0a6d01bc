"""How long detection waits after a repair. The run's session is a stand-in that shows one state after another."""

from types import SimpleNamespace

import pytest

from pawl.config import Config
from pawl.orchestrator.nodes.investigate import _detect_what_lasts
from pawl.orchestrator.state import Investigation
from tests.support.cases import unready
from tests.support.objects import NOW, container, evidence, pod_spec

REVISIONS = pod_spec(container(image="old")), pod_spec(container(image="new"))


class Session:
    ctx = SimpleNamespace(config=Config(), say=lambda *_, **__: None, pause=lambda _: None)

    def __init__(self, *states):
        self._states = iter(states)

    def refresh_evidence(self):
        self.evidence = next(self._states)
        return self.evidence


@pytest.mark.parametrize(
    ("events", "outcome"), [({}, "healthy"), ({"Unhealthy": "Readiness probe failed: refused"}, "unhealthy")]
)
def test_another_rollout_is_waited_for_only_if_kubernetes_warns_of_its_pods(events, outcome):
    states = (evidence(unready(*REVISIONS, says=events, old_pods=1, changed=NOW - age)) for age in (3, 3_000))
    repair = SimpleNamespace(yardstick=None)
    assert _detect_what_lasts(Session(*states), Investigation(), [repair]).outcome == outcome
