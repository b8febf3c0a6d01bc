"""Checks the model by asking it one small question, which holds nothing from the cluster."""

import re
from collections.abc import Iterator

from pawl.config import Config, ModelConfig
from pawl.domain.errors import ModelError
from pawl.domain.redaction import mask_secrets
from pawl.service.doctor.results import CheckStatus, DoctorCheck
from pawl.tools.llm import ChatModel

NAME = "model"
QUESTION = [("user", 'Reply with this JSON and nothing else: {"ready": true}')]
ANSWER = {
    "type": "object",
    "properties": {"ready": {"type": "boolean"}},
    "required": ["ready"],
    "additionalProperties": False,
}


def check_model(config: Config) -> Iterator[DoctorCheck]:
    if not (settings := config.model):
        yield DoctorCheck(NAME, CheckStatus.OFF, "none is configured, so the analysers work alone")
        return
    try:
        reply = ChatModel(settings).ask(QUESTION, ANSWER, settings.timeout)
    except ModelError as error:
        # Some servers take a key in the URL.
        problem = mask_secrets([value for _, value in settings.url.query_params()], str(error))
        yield DoctorCheck(NAME, CheckStatus.FAILED, f"{settings.name}: {problem}", _fix(settings, error))
        return
    if re.search(r'\{\s*"ready"\s*:\s*true\s*\}', reply.text):
        yield DoctorCheck(NAME, CheckStatus.OK, f"{settings.name} answers in JSON")
    else:
        fix = "Raise model.reply_tokens if it reasons at length, or choose a model that supports structured output."
        yield DoctorCheck(
            NAME, CheckStatus.FAILED, f"{settings.name} answers, but not with the JSON that it was asked for", fix
        )


def _fix(settings: ModelConfig, error: ModelError) -> str:
    status = getattr(error.__cause__, "status_code", None)
    if error.__cause__ is None or status in (401, 403):
        if settings.api_key_env:
            return f"Export a valid key as {settings.api_key_env}."
        return "Export the key in a variable, and name that variable in model.api_key_env."
    if status == 429:
        return "Check the account's quota and billing, or try again in a minute."
    if status in (400, 422):
        return "Check model.name and model.extra_body. The server has to accept a response_format of json_schema."
    if status and status >= 500:
        return "Look at the model server's log, or its provider's status page."
    return "Check model.name, and that model.url is the API's base, often ending in /v1. If slow, raise model.timeout."
