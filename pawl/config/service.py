"""The settings of `pawl serve`."""

from enum import StrEnum
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import Field, HttpUrl, model_validator

from pawl.config.section import Seconds, Secret, Section

NamespacePattern = Annotated[str, Field(pattern=r"^[-a-z0-9*]{1,63}$")]
SlackId = Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9]{2,30}$")]


class Role(StrEnum):
    SENDER = "sender"
    VIEWER = "viewer"
    APPROVER = "approver"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return self in (other, Role.ADMIN) or (self, other) == (Role.APPROVER, Role.VIEWER)


class Token(Section):
    name: str = Field(pattern=r"^[\w.@-]{1,64}$")
    roles: list[Role] = Field(min_length=1)
    secret: Secret


class Watcher(Section):
    enabled: bool = True
    interval: Seconds = 15
    known_good_after: Seconds = 300


class StormLimits(Section):
    workloads: int = Field(default=10, ge=2)
    window: Seconds = 120
    nodes: bool = True


class Retention(Section):
    checkpoint_days: float = Field(default=30, ge=1, le=36_500)
    evidence_days: float = Field(default=90, ge=1, le=36_500)


class Heartbeat(Section):
    url: HttpUrl | Secret
    interval: Seconds = 60


class Webhook(Section):
    url: HttpUrl | Secret
    token: Secret | None = None


class Slack(Section):
    channel: SlackId
    approvers: list[SlackId] = Field(min_length=1)
    bot_token: Secret
    app_token: Secret | None = None
    signing_secret: Secret | None = None
    api_url: HttpUrl = HttpUrl("https://slack.com/api/")

    @model_validator(mode="after")
    def _one_transport(self) -> Self:
        if (self.app_token is None) == (self.signing_secret is None):
            raise ValueError("give either app_token, for Socket Mode, or signing_secret, for HTTP")
        return self


class Service(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65_535)
    tokens: list[Token] = []
    namespaces: list[NamespacePattern] = ["*"]
    cluster_label: str | None = None
    workers: int = Field(default=8, ge=1, le=64)
    max_backlog: int = Field(default=50_000, ge=1)
    remind_before: Seconds = 300
    repeat_every: Seconds = 300
    take_over_for: Seconds = 3_600
    watcher: Watcher = Watcher()
    storm: StormLimits = StormLimits()
    retention: Retention = Retention()
    heartbeat: Heartbeat | None = None
    webhook: Webhook | None = None
    slack: Slack | None = None

    @model_validator(mode="after")
    def _token_names_are_unique(self) -> Self:
        names = [token.name for token in self.tokens]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two tokens are named {repeated[0]!r}")
        return self

    def covers(self, namespace: str) -> bool:
        return any(fnmatchcase(namespace, pattern) for pattern in self.namespaces)
