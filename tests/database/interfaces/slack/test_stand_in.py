"""The other tests prove something only if the stand-in refuses what Slack would."""

import pytest

from pawl.domain.errors import DeliveryError
from pawl.interfaces.slack.client import WebApi
from tests.support.slack.block_kit import interpreted
from tests.support.slack.stand_in import running
from tests.support.slack.workspace import APP_TOKEN, BOT_TOKEN, CHANNEL, Workspace

TIDY = {"channel": CHANNEL, "text": "hello", "parse": "none", "unfurl_links": False, "unfurl_media": False}


def section(text):
    return {"type": "section", "text": {"type": "mrkdwn", "text": text}}


@pytest.fixture
def workspace():
    with running(Workspace(post_every=3_600)) as workspace:
        yield workspace


@pytest.mark.parametrize(
    ("token", "message", "error"),
    [
        (APP_TOKEN, {}, "invalid_auth"),
        (BOT_TOKEN, {"text": "a" * 4_001}, "msg_too_long"),
        (BOT_TOKEN, {"blocks": [section("a")] * 51}, "invalid_blocks"),
        (BOT_TOKEN, {"blocks": [section("a" * 3_001)]}, "invalid_blocks"),
        (BOT_TOKEN, {"blocks": [section("a" * 3_000)] * 5}, "msg_blocks_too_long"),
    ],
)
def test_it_refuses_a_breach_and_remembers_it(workspace, token, message, error):
    with pytest.raises(DeliveryError, match=error):
        WebApi(workspace.url, token).call("chat.postMessage", **TIDY | message)

    assert (workspace.messages, len(workspace.breaches)) == ([], 1)


def test_it_answers_a_hasty_post_with_a_429(workspace):
    api = WebApi(workspace.url, BOT_TOKEN)
    api.call("chat.postMessage", **TIDY)
    with pytest.raises(DeliveryError) as raised:
        api.call("chat.postMessage", **TIDY)

    assert (raised.value.retry_after, workspace.breaches) == (1, ["chat.postMessage came too soon"])


def test_it_sees_what_slack_would_act_on():
    assert interpreted("<!channel> &lt;@U1&gt;", [section("@here ```")]) == {"!channel", "@here", "```"}
