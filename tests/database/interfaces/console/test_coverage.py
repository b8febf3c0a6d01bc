import json

from pawl.domain.reports import Coverage, Gap
from pawl.domain.states import Outcome
from pawl.interfaces.slack.card import card_of
from pawl.service.queries import story_of
from pawl.service.views import StoryView
from tests.support.objects import NAMESPACE
from tests.support.slack.incidents import Trouble

GAP = Gap(what=["StatefulSet"], why="not allowed to list", bars_health=True)
COVERAGE = Coverage(objects={"Pod": 2}, kinds=22, namespaces=[NAMESPACE], gaps=[GAP])


def test_the_api_the_console_and_slack_say_what_was_and_was_not_examined(service, ledger, client):
    trouble = Trouble(ledger).conclude(Outcome.ESCALATED, coverage=COVERAGE)
    assert Coverage(**service.get(f"incidents/{trouble.id}")["coverage"]) == COVERAGE
    card = card_of(StoryView.of(story_of(ledger, trouble.id)), 3_600)
    for shown in (client().get(f"/incidents/{trouble.id}").text, json.dumps(card.with_blocks())):
        assert "Examined 2 objects in library (22 kinds listed)." in shown
        assert "not allowed to list: StatefulSet" in shown
