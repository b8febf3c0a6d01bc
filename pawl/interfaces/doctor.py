"""The checks of `pawl doctor` for the interfaces of `pawl serve`: how people sign in, and how they are told."""

from collections.abc import Iterator

from pawl.config import Config
from pawl.config.settings import Secret
from pawl.domain.errors import UsageError
from pawl.service.doctor.checklist import Checker
from pawl.service.doctor.results import CheckStatus, DoctorCheck

ONLY_FOR_SERVE = "Only `pawl serve` needs it."


def _slack(config: Config) -> Iterator[DoctorCheck]:
    if config.service.slack:
        from pawl.interfaces.slack.doctor import check_slack

        yield from check_slack(config.service.slack)
    else:
        yield DoctorCheck("slack", CheckStatus.OFF, "service.slack is not set")


def _pagerduty(config: Config) -> Iterator[DoctorCheck]:
    if config.service.pagerduty:
        from pawl.interfaces.pagerduty import check_pagerduty

        yield check_pagerduty(config.service.pagerduty)
        if not config.service.external_url:
            detail, fix = "a page cannot link to its incident", "Set service.external_url."
            yield DoctorCheck("pagerduty links", CheckStatus.WARNING, detail, fix)


def _tokens(config: Config) -> Iterator[DoctorCheck]:
    from pawl.interfaces.auth import ADMIN_TOKEN_VARIABLE, Keyring

    try:
        count = len(Keyring(config.service.tokens))
    except UsageError as error:
        fix = f"Give each token a secret of its own, such as this makes. {ONLY_FOR_SERVE}"
        yield DoctorCheck("api tokens", CheckStatus.FAILED, str(error), fix, ("openssl rand -hex 24",))
        return
    if count:
        yield DoctorCheck("api tokens", CheckStatus.OK, f"{count} can be read")
    else:
        fix = f"Set {ADMIN_TOKEN_VARIABLE} or service.tokens."
        yield DoctorCheck(
            "api tokens", CheckStatus.OFF, "there are none, so the API of `pawl serve` would refuse everyone", fix
        )


def _single_sign_on(config: Config) -> Iterator[DoctorCheck]:
    if config.service.oidc:
        from pawl.interfaces.oidc import check_oidc

        yield check_oidc(config.service, config.service.oidc)


def _outgoing(config: Config) -> Iterator[DoctorCheck]:
    for name, section in (("webhook", config.service.webhook), ("heartbeat", config.service.heartbeat)):
        if section is None:
            continue
        try:
            for _, setting in section:
                if isinstance(setting, Secret):
                    setting.read()
        except UsageError as error:
            yield DoctorCheck(
                name, CheckStatus.FAILED, str(error), f"Provide it, or correct service.{name}. {ONLY_FOR_SERVE}"
            )
        else:
            yield DoctorCheck(
                name, CheckStatus.UNCHECKED, "it was not called, since its receiver would take that for news"
            )


INTERFACE_CHECKS: dict[str, Checker] = {
    "slack": _slack,
    "pagerduty": _pagerduty,
    "api tokens": _tokens,
    "single sign-on": _single_sign_on,
    "webhook and heartbeat": _outgoing,
}
