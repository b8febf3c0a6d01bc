"""The Slack checks of `pawl doctor`.

They post nothing, and open no Socket Mode connection, which could receive clicks meant for a running service.
"""

from collections.abc import Iterator
from http.client import HTTPException

from slack_sdk.errors import SlackClientError

from pawl.config.settings import Slack
from pawl.domain.errors import DeliveryError, UsageError
from pawl.interfaces.slack.client import SlackError, WebApi, web_client
from pawl.service.doctor.results import CheckStatus, DoctorCheck

CHANNEL, POSTING, BUTTONS = "slack channel", "slack posting", "slack buttons"
POSTING_SCOPE = "chat:write"
REINSTALL = "under OAuth & Permissions in the app's settings, and install the app again."
BOT_TOKEN = "Put the app's Bot User OAuth Token, which starts with xoxb-, where service.slack.bot_token points."
APP_TOKEN = (
    "Switch Socket Mode on, and put an app-level token with the scope connections:write, which starts with xapp-, "
    "where service.slack.app_token points."
)
FIXES = {
    "not_in_channel": "In the channel, type /invite and the app's name.",
    "channel_not_found": "Set service.slack.channel to the id in the channel's details, and /invite the app there.",
    "missing_scope": f"Add the scopes channels:history and groups:history {REINSTALL}",
}


def check_slack(settings: Slack) -> Iterator[DoctorCheck]:
    url = str(settings.api_url)
    try:
        token = settings.bot_token.read()
        WebApi(url, token).call("conversations.history", channel=settings.channel, limit=1)
    except (UsageError, DeliveryError) as error:
        yield DoctorCheck(
            CHANNEL, CheckStatus.FAILED, str(error), FIXES.get(getattr(error, "code", ""), _fix(error, BOT_TOKEN))
        )
        yield DoctorCheck(POSTING, CheckStatus.UNCHECKED, "the channel has to be readable first")
    else:
        yield DoctorCheck(CHANNEL, CheckStatus.OK, f"the bot's token is accepted, and it can read {settings.channel}")
        yield _check_posting(url, token)
    yield _check_buttons(url, settings)
    proof = "Have each of them press a button on a drill's card."
    yield DoctorCheck("slack approvers", CheckStatus.UNCHECKED, "Pawl's scopes do not let it look people up", proof)


def _check_posting(url: str, token: str) -> DoctorCheck:
    try:
        headers = {name.lower(): value for name, value in web_client(url, token).auth_test().headers.items()}
    except (OSError, HTTPException, SlackClientError, ValueError) as error:
        return DoctorCheck(POSTING, CheckStatus.UNCHECKED, f"no usable answer to auth.test ({type(error).__name__})")
    if "x-oauth-scopes" not in headers:
        return DoctorCheck(POSTING, CheckStatus.UNCHECKED, "the answer does not list the token's scopes")
    if POSTING_SCOPE not in str(headers["x-oauth-scopes"]).replace(",", " ").split():
        return DoctorCheck(
            POSTING, CheckStatus.FAILED, f"the token lacks the scope {POSTING_SCOPE}", f"Add it {REINSTALL}"
        )
    return DoctorCheck(POSTING, CheckStatus.OK, f"the token has the scope {POSTING_SCOPE}")


def _check_buttons(url: str, settings: Slack) -> DoctorCheck:
    try:
        if settings.app_token:
            WebApi(url, settings.app_token.read()).call("apps.connections.open")
            return DoctorCheck(BUTTONS, CheckStatus.OK, "the app's token is accepted for Socket Mode")
        if settings.signing_secret:
            settings.signing_secret.read()
    except (UsageError, DeliveryError) as error:
        signing = "Put the app's Signing Secret where service.slack.signing_secret points."
        return DoctorCheck(
            BUTTONS, CheckStatus.FAILED, str(error), _fix(error, APP_TOKEN if settings.app_token else signing)
        )
    detail = "the signing secret is there, but only a click shows whether it and the request URL are right"
    return DoctorCheck(BUTTONS, CheckStatus.UNCHECKED, detail, "Press a button on a drill's card.")


def _fix(error: Exception, for_the_credential: str) -> str:
    if isinstance(error, UsageError | SlackError):
        return for_the_credential
    return "Check that this machine can reach service.slack.api_url, through HTTPS_PROXY if need be, and try again."
