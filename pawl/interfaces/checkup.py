"""The checks of `pawl doctor` for the interfaces of `pawl serve`: Slack, API tokens, the webhook and the heartbeat."""

from collections.abc import Iterator

from pawl.config import Config
from pawl.config.section import Secret
from pawl.domain.errors import UsageError
from pawl.service.checkup.checks import Check, Status
from pawl.service.checkup.doctor import Examiner

ONLY_FOR_SERVE = "Only `pawl serve` needs it."


def _slack(config: Config) -> Iterator[Check]:
    if config.service.slack:
        from pawl.interfaces.slack.checkup import check_slack

        yield from check_slack(config.service.slack)
    else:
        yield Check("slack", Status.OFF, "service.slack is not set")


def _tokens(config: Config) -> Iterator[Check]:
    from pawl.interfaces.keyring import EVERY_ROLE, Keyring

    try:
        count = len(Keyring(config.service.tokens))
    except UsageError as error:
        fix = f"Give each token a secret of its own, such as this makes. {ONLY_FOR_SERVE}"
        yield Check("api tokens", Status.FAILED, str(error), fix, ("openssl rand -hex 24",))
        return
    if count:
        yield Check("api tokens", Status.OK, f"{count} can be read")
    else:
        fix = f"Set {EVERY_ROLE} or service.tokens."
        yield Check("api tokens", Status.OFF, "there are none, so the API of `pawl serve` would refuse everyone", fix)


def _outgoing(config: Config) -> Iterator[Check]:
    for name, section in (("webhook", config.service.webhook), ("heartbeat", config.service.heartbeat)):
        if section is None:
            continue
        try:
            for _, setting in section:
                if isinstance(setting, Secret):
                    setting.read()
        except UsageError as error:
            yield Check(name, Status.FAILED, str(error), f"Provide it, or correct service.{name}. {ONLY_FOR_SERVE}")
        else:
            yield Check(name, Status.UNCHECKED, "it was not called, since its receiver would take that for news")


EXAMINERS: dict[str, Examiner] = {"slack": _slack, "api tokens": _tokens, "webhook and heartbeat": _outgoing}
