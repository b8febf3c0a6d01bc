"""What Pawl takes from Slack's account of a click. It takes no URL."""

import json
import re
from typing import Annotated, Self

from pydantic import Field

from pawl.config.service import SlackId
from pawl.domain.objects import Json, Value, dig
from pawl.interfaces.slack.buttons import MAX_REASON, REASON, Button

REMEMBERED = {"subject", "channel", "thread"}


class Click(Value):
    """The validated fields of a button click or a form submission. No URL is ever taken from the payload."""

    button: Button
    subject: str = Field(pattern=r"^[\w.-]{1,100}$")
    user: SlackId
    name: str
    channel: SlackId
    thread: Annotated[str, Field(pattern=r"^\d{1,12}\.\d{1,6}$")] | None
    """None until the card has a reply."""
    trigger: str = Field(pattern=r"^[\w.-]{1,200}$")
    """Slack's trigger id, which is unique to each click."""
    reason: str = ""

    @classmethod
    def on_button(cls, payload: Json) -> Self:
        [action] = payload["actions"]
        place = {"channel": dig(payload, "channel", "id"), "thread": dig(payload, "message", "thread_ts")}
        return cls.model_validate({"button": action["action_id"], "subject": action["value"], **place, **_who(payload)})

    @classmethod
    def on_form(cls, payload: Json) -> Self:
        view = payload["view"]
        reason = str(dig(view, "state", "values", REASON, REASON, "value") or "").strip()[:MAX_REASON]
        given = {"button": Button.REJECT, "reason": reason, **_who(payload)}
        return cls.model_validate({**json.loads(view["private_metadata"]), **given})

    @property
    def for_form(self) -> str:
        """The fields that a form's submission lacks, as JSON for the form's private metadata."""
        return self.model_dump_json(include=REMEMBERED)

    @property
    def actor(self) -> str:
        """The user as the audit trail names them. It includes the id, because people choose their own names."""
        name = re.sub(r"[^\w.-]+", "-", self.name)[:64].strip("-")
        return f"{name or 'someone'} (Slack {self.user})"


def _who(payload: Json) -> Json:
    user = payload["user"]
    return {
        "user": user["id"],
        "name": user.get("username") or user.get("name") or "",
        "trigger": payload["trigger_id"],
    }
