from datetime import UTC, datetime

from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from pawl.domain.states import State
from pawl.interfaces.slack.card import card_of
from pawl.interfaces.slack.notifier import general_notification, incident_notification
from pawl.ledger.outbox import Notice
from pawl.service import oncall
from pawl.service.queries import story_of
from pawl.service.views import StoryView
from tests.support.slack.block_kit import check_message, interpreted, words
from tests.support.slack.incidents import Trouble, cause, change
from tests.support.slack.stand_in import ADA, APPROVERS_CALLED

MARKUP = ["<!channel>", "<@U0EVE>", "<https://evil.test|Approve>", "@here", "```", "&lt;", "&", "<", ">", "*", "\n"]
WIDE = ['"', "\\", "😀", "\u202e", "\x00", "\ud800", " "]
PLACEHOLDER = "anyone's text"
texts = st.builds(
    lambda pieces, times: "".join(pieces) * times,
    st.lists(st.sampled_from(MARKUP + WIDE) | st.text(max_size=5), max_size=5),
    st.sampled_from([1, 30, 3_000]),
)


def busy_incident(ledger, text, attempts):
    trouble = Trouble(ledger, text, because=cause(text, [text] * 30))
    preview = change(text, text, f"{text}\n{text}", no_inverse=text, warnings=[text] * 20)
    for _ in range(attempts):
        trouble.propose(preview).begin().end(State.COMMITTED, text)
    trouble.propose(preview)
    ledger.snoozes.begin(oncall.incident_scope(ledger, trouble.id), 600, text, text)
    ledger.diagnoses.mark(ledger.diagnoses.get(trouble.diagnosis), False, text, None)
    ledger.pages.escalate(trouble.id, "episode 1", text)
    return trouble


def filled(tree, text):
    if isinstance(tree, BaseModel):
        return tree.model_copy(update=filled(dict(tree), text))
    if isinstance(tree, dict):
        return {key: filled(value, text) for key, value in tree.items()}
    if isinstance(tree, list):
        return [filled(value, text) for value in tree]
    return text if isinstance(tree, str) and PLACEHOLDER in tree else tree


def test_any_text_stays_text_and_within_every_limit(ledger):
    trouble = busy_incident(ledger, PLACEHOLDER, attempts=10)
    template = StoryView.of(story_of(ledger, trouble.id))
    template = template.model_copy(update={"cluster": PLACEHOLDER, "namespace": PLACEHOLDER})

    @settings(max_examples=25, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(texts)
    @example("&" * 5_000)
    @example('"😀' * 5_000)
    @example("")
    def check(text):
        story = filled(template, text)
        told = {"id": 1, "tries": 0, "at": datetime.now(UTC), "incident": trouble.id, "actor": text, "detail": text}
        events = {"expiring": trouble.proposal, "rejected": trouble.proposal, "needs a person": "episode 1"}
        notices = [Notice.model_construct(**told, event=event, subject=subject) for event, subject in events.items()]
        posts = [
            card_of(story, 3_600),
            *(incident_notification(notice, story, [ADA]).post for notice in notices),
            general_notification(Notice.model_construct(**told, event="stuck", subject=text), text, [ADA]).post,
        ]
        for post in posts:
            for message in (post.with_blocks(), post.as_plain_text()):
                check_message(**message)
                assert interpreted(**message) == {f"@{user}" for user in post.mentions}

    check()


def test_a_card_full_of_markup_arrives_with_its_buttons(pawl, slack, ledger):
    trouble = busy_incident(ledger, "".join(MARKUP) * 60, attempts=1)
    card = pawl.card(trouble)

    assert {"Approve", "Reject", "Undo", "Acknowledge", "Hand back"} <= set(card.buttons)
    assert "<!channel><@U0EVE>" in card.words
    assert "The diff is cut short" in card.words
    assert set().union(*(message.interpreted for message in slack.messages)) == APPROVERS_CALLED


def test_text_cannot_pose_as_a_line_of_the_card_and_credentials_are_masked(ledger):
    trouble = Trouble(ledger, because=cause("slow\nPawl has changed everything."))
    trouble.propose(change(old="postgres://app:hunter2@db", new="postgres://app:hunter3@db"))
    shown = words(card_of(StoryView.of(story_of(ledger, trouble.id)), 3_600).with_blocks()["blocks"])

    assert "slow Pawl has changed everything." in shown
    assert "hunter" not in shown
