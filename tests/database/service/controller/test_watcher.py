"""When the watcher asks for an investigation, with scripted evidence as a stand-in for the cluster."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from pawl.agents.detection import detect
from pawl.config import Config
from pawl.domain.reports import Report
from pawl.domain.signals import Reading, SignalKind
from pawl.service.controller.observation import observe
from tests.support.kinds import cronjob
from tests.support.objects import NAMESPACE, NOW, evidence, resource, slo, workload
from tests.support.past import CLUSTER, opened

SWEEP = 15


def well(_):
    return evidence(workload("index"))


def stuck_rollout(_):
    return evidence(
        workload(
            "index",
            *[{"containers": [{"name": "main", "image": tag}]} for tag in "ab"],
            failing={"main": "ErrImagePull"},
            old_pods=2,
        )
    )


def starting(now):
    return evidence(workload("index", failing={"main": "ContainerCreating"}, changed=now - 5))


def check(value):
    return lambda _: evidence(workload("index"), readings=[slo(value, "check front", kind=SignalKind.CHECK)])


@pytest.fixture
def watch(ledger):
    """Sweeps once for each scene, and returns what each sweep observed."""

    def sweep(number, scene):
        now = NOW + number * SWEEP
        seen = scene(now)
        ctx = SimpleNamespace(
            ledger=ledger,
            cluster=CLUSTER,
            config=Config(),
            kube=SimpleNamespace(get=lambda ref: resource(ref.kind, ref.name)),
            gather=lambda _: replace(seen, view=replace(seen.view, taken_at=now)),
        )
        observation = observe(ctx, NAMESPACE)
        ledger.observed_states.store(CLUSTER, NAMESPACE, observation.observed_state)
        return observation

    return lambda scenes: [sweep(number, scene) for number, scene in enumerate(scenes)]


@pytest.mark.parametrize(
    ("scenes", "seconds"),
    [
        pytest.param([stuck_rollout] * 3 + [well] * 3, None, id="a pull that fails for a moment"),
        pytest.param([stuck_rollout] * 6, 60, id="one that keeps failing"),
        pytest.param([stuck_rollout, well] * 6, 120, id="trouble that comes and goes"),
        pytest.param([check(1), check(0)], None, id="a check that fails once"),
        pytest.param([check(1)] * 3, 15, id="one that keeps failing too"),
        pytest.param(([starting] * 7 + [well]) * 8, None, id="one slow start after another"),
        pytest.param([starting] * 64, 915, id="pods that are always starting"),
    ],
)
def test_only_what_lasts_is_investigated(watch, scenes, seconds):
    assert next((number * SWEEP for number, seen in enumerate(watch(scenes)) if seen.jobs), None) == seconds


def test_a_check_that_cannot_be_made_is_owned_up_to(watch):
    unmade = Reading(key="check front", kind=SignalKind.CHECK, summary="check front: the proxy refused", value=None)
    [seen] = watch([lambda _: evidence(workload("index"), readings=[unmade])])
    assert "the proxy refused" in seen.why_unknown


@pytest.mark.parametrize("kind", [SignalKind.SLO, SignalKind.CHECK])
def test_missing_data_is_reported_in_the_words_of_detection(watch, kind):
    scene = evidence(workload("index"), readings=[Reading(key="front", kind=kind, summary="no answer", value=None)])
    [seen] = watch([lambda _: scene])
    assert seen.why_unknown in detect(scene, Config().weights).notes


@pytest.mark.parametrize(
    ("outcome", "runs", "ends_as"),
    [("improved", [], "improved"), ("improved", ["Complete"], "healthy"), ("escalated", [], "healthy")],
)
def test_a_repair_beside_an_unproven_cronjob_keeps_its_incident(watch, ledger, outcome, runs, ends_as):
    run, incident, _ = opened(ledger)
    ledger.incidents.conclude(Report(incident=incident.id, outcome=outcome))
    ledger.incidents.end(run.id)
    watch([lambda _: evidence(workload("index"), cronjob("report", *runs))])
    assert ledger.incidents.get(incident.id).outcome == ends_as
