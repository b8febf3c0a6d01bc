"""How long the watcher lets a symptom last before it is news."""

import pytest

from pawl.domain.signals import Reading, SignalKind
from pawl.service.controller.observation import durations_after, lasting_symptoms
from tests.support.objects import slo

INTERVAL = 15


def loss(share):
    return Reading(key="capacity of deployment/index", kind=SignalKind.CAPACITY, value=share)


def first_news(symptom, seen_at):
    spells = {}
    for now in seen_at:
        spells = durations_after(spells, [symptom], now, INTERVAL)
        if lasting_symptoms([symptom], spells, INTERVAL):
            return now
    return None


@pytest.mark.parametrize(
    ("symptom", "seen_at", "news_at"),
    [
        pytest.param(slo(0.5), [0], 0, id="a missed SLO"),
        pytest.param(loss(1), [0], None, id="a restart of the only pod"),
        pytest.param(loss(1), [0, 15], 15, id="no pod serves"),
        pytest.param(loss(0.5), range(0, 50, 15), None, id="one pod of two is briefly unready"),
        pytest.param(loss(0.5), range(0, 600, 15), 60, id="it stays unready"),
        pytest.param(loss(0.5), range(0, 600, 5), 55, id="three replicas of the service see it"),
        pytest.param(loss(0.5), range(0, 600, 45), 180, id="it comes and goes"),
        pytest.param(loss(1), range(0, 9_000, 900), None, id="blips a quarter of an hour apart"),
    ],
)
def test_a_symptom_is_news_once_it_has_lasted(symptom, seen_at, news_at):
    assert first_news(symptom, seen_at) == news_at
