"""Every setting of the configuration file, with its default and its validation. `Config`, at the end, is the top level.

The sections' class names and docstrings appear in the JSON Schema that `pawl schema` prints.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from enum import StrEnum
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

import promql_parser
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    HttpUrl,
    JsonValue,
    SecretStr,
    field_validator,
    model_validator,
)

from pawl.config.durations import Duration
from pawl.config.files import read_text
from pawl.domain.errors import UsageError
from pawl.domain.objects import WORKLOAD_KINDS, Json, Ref, dig
from pawl.domain.plans import MAX_ACTIONS
from pawl.domain.signals import Weights

NAMESPACE_PATTERN = r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$"

Seconds = Annotated[float, Field(gt=0, le=86_400), Duration()]
Days = Annotated[float, Field(ge=1, le=36_500), Duration("d")]
Namespace = Annotated[str, Field(pattern=NAMESPACE_PATTERN)]
NamespaceGlob = Annotated[str, Field(pattern=r"^[-a-z0-9*?!\[\]]+$")]
"""A pattern that no namespace could match, such as `Prod-*` or `a, b`, would silently protect nothing."""


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _blank_is_unset(cls, given: Any) -> Any:
        """Treats null as unset. A key holds null when all its items are commented out."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None or key not in cls.model_fields}


class Secret(Section):
    """Where a credential is kept. Only the command that needs it reads it."""

    env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    file: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _is_not_inline(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("a credential does not belong in this file: give {env: NAME} or {file: PATH}")
        return given

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if (self.env is None) == (self.file is None):
            raise ValueError("give either env or file")
        return self

    def read(self) -> str:
        place = self.file or f"${self.env}"
        text = read_text(self.file) if self.file else os.environ.get(self.env or "", "")
        if not (secret := text.strip()):
            raise UsageError(f"{place} is empty or not set")
        if not secret.isascii() or not secret.isprintable() or " " in secret:
            raise UsageError(f"{place} has to hold one word of ASCII characters")
        return secret


def _valid_header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("has to be one line of ASCII characters")
    return SecretStr(text)


LabelName = Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_.]*$")]
HeaderName = Annotated[str, Field(pattern=r"^[-A-Za-z0-9_.]+$")]
HeaderValue = Annotated[SecretStr, AfterValidator(_valid_header_value)]


class EndpointConfig(Section):
    """Where a telemetry API is. Give either url or service."""

    url: HttpUrl | None = None
    service: str | None = Field(
        default=None,
        pattern=r"^[a-z0-9-]+/[a-z0-9-]+:[a-z0-9-]+(/[A-Za-z0-9_-]+)*$",
        description="NAMESPACE/NAME:PORT, and any path prefix. It is reached through the API server's proxy.",
    )
    token: HeaderValue | Secret | None = Field(default=None, description="A bearer token, or where it is kept.")
    token_file: Path | None = Field(default=None, description="Read for every request, so it may be rotated.")
    ca_file: Path | None = Field(default=None, description="PEM certificates to trust in place of the public ones.")
    headers: dict[HeaderName, HeaderValue] = Field(default={}, description="Such as X-Scope-OrgID, for a tenant.")

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if (self.url is None) == (self.service is None):
            raise ValueError("give either url, or service as NAMESPACE/NAME:PORT")
        return self


class PrometheusConfig(EndpointConfig):
    """Where Prometheus is. Give either url or service."""

    labels: dict[LabelName, Annotated[str, Field(min_length=1, max_length=1_000)]] = Field(
        default={}, description="What marks this cluster's series and alerts among others', such as {cluster: prod}."
    )
    rulers: list[EndpointConfig] = Field(
        default=[],
        max_length=10,
        description="Other servers that evaluate alerts and list them at /api/v1/alerts, such as Grafana or vmalert.",
    )

    def is_this_cluster(self, labels: Mapping[str, str]) -> bool:
        """Whether a series or an alert may belong to this cluster. Only a different label value rules it out.

        A label may be absent: an aggregation drops labels, and external labels are added only when data leaves
        Prometheus.
        """
        return all(labels.get(name, "") in (value, "") for name, value in self.labels.items())


class ModelConfig(Section):
    name: str = Field(min_length=1)
    url: HttpUrl
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    headers: dict[str, SecretStr] = {}
    extra_body: dict[str, JsonValue] = {}
    consult: Literal["when_needed", "first"] = "when_needed"
    timeout: Seconds = 180
    reply_tokens: int = Field(default=16_000, ge=1)
    time_limit: Seconds = 600
    max_steps: int = Field(default=MAX_ACTIONS, ge=1, le=MAX_ACTIONS)
    max_tokens: int = Field(default=80_000, ge=1)


MAX_QUERY_LENGTH = 4_000
MAX_QUERY_OPERATORS = 100


def count_operators(query: str) -> int:
    """Counts a query's operators and opening brackets, outside strings."""
    return len(re.findall(r"[-+*/%^(<>]|\b(?:and|or|unless)\b", re.sub(r'"[^"]*"', "", query)))


def valid_promql(query: str) -> str:
    if len(query) > MAX_QUERY_LENGTH:
        raise ValueError(f"is longer than the limit of {MAX_QUERY_LENGTH:,} characters")
    if count_operators(query) > MAX_QUERY_OPERATORS:
        raise ValueError(f"is nested too deeply: the limit is {MAX_QUERY_OPERATORS} operators and brackets")
    try:
        promql_parser.parse(query)
    except ValueError as error:
        raise ValueError(f"not valid PromQL: {error}") from error
    return query


Query = Annotated[str, Field(max_length=MAX_QUERY_LENGTH), AfterValidator(valid_promql)]


class Slo(Section):
    """A query for which higher is worse. A value above max is a symptom."""

    name: str = Field(min_length=1)
    namespace: Namespace
    query: Query
    max: float
    verify_query: Query | None = None
    counts: str | None = Field(
        default=None, max_length=40, description="For a ratio of failures, what fails, such as `purchases`."
    )


DEFAULT_TIMEOUT = 3


def stays_below_the_proxy(path: str) -> bool:
    """Whether a path has no `..`, which would lead out of the Service's proxy to another route of the API server."""
    return ".." not in unquote(path.partition("?")[0]).split("/")


def _valid_path(path: str) -> str:
    if not path.startswith("/") or not stays_below_the_proxy(path):
        raise ValueError("has to begin with / and hold no `..`")
    return path


def _valid_port(port: str) -> str:
    if port.isdecimal() and not 0 < int(port) < 65_536:
        raise ValueError("has to be from 1 to 65535")
    return port


class Check(Section):
    """Give url, or service and port. Beside a url, service names the Service that the URL stands for."""

    name: str = Field(min_length=1, max_length=100)
    namespace: Namespace
    url: HttpUrl | None = None
    service: str | None = Field(default=None, pattern=NAMESPACE_PATTERN)
    port: Annotated[str, Field(pattern=NAMESPACE_PATTERN), AfterValidator(_valid_port)] | None = Field(
        default=None, description="The number or name of one of the Service's ports."
    )
    path: Annotated[str, Field(max_length=2_000), AfterValidator(_valid_path)] = "/"
    scheme: Literal["http", "https"] = "http"
    method: Literal["GET", "HEAD"] = "GET"
    status: list[Annotated[int, Field(ge=200, le=599)]] = Field(
        default=[], description="The statuses that pass. Without it, any from 200 to 399 does."
    )
    contains: str | None = Field(default=None, min_length=1, max_length=1_000, description="Text in the body.")
    timeout: Annotated[float, Field(gt=0, le=30), Duration()] = DEFAULT_TIMEOUT
    headers: dict[HeaderName, HeaderValue] = Field(default={}, description="Only for a url.")
    ca_file: Path | None = Field(default=None, description="Only for a url. PEM certificates to trust.")

    @field_validator("status", mode="before", json_schema_input_type=int | list[int])
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        return given if isinstance(given, list) else [given]

    @field_validator("port", mode="before", json_schema_input_type=int | str | None)
    @classmethod
    def _number_or_name(cls, given: Any) -> Any:
        return str(given) if type(given) is int else given

    @model_validator(mode="after")
    def _one_address(self) -> Self:
        if not self.url and not (self.service and self.port):
            raise ValueError("give either url, or service and port")
        if self.url and (stray := self.model_fields_set & {"port", "path", "scheme"}):
            raise ValueError(f"{min(stray)} does not go with url, which is the whole address")
        if not self.url and (stray := self.model_fields_set & {"headers", "ca_file"}):
            raise ValueError(f"{min(stray)} goes only with url")
        if self.contains and self.method == "HEAD":
            raise ValueError("contains needs the method GET, since an answer to HEAD has no body")
        return self

    @property
    def proxy_name(self) -> str:
        """The Service as the proxy's URL names it. A Role's `resourceNames` must hold exactly this."""
        return f"{'https:' if self.scheme == 'https' else ''}{self.service}:{self.port}"


def _valid_workload(target: str) -> str:
    word, _, name = target.partition("/")
    kinds = [kind for kind in WORKLOAD_KINDS if kind.lower() == word.lower()]
    if not kinds or not re.fullmatch(r"[a-z0-9][-a-z0-9.]{0,252}", name):
        raise ValueError("expected deployment/NAME, statefulset/NAME or daemonset/NAME")
    return f"{kinds[0]}/{name}"


def _valid_pod_template(template: Json) -> Json:
    containers = dig(template, "spec", "containers")
    if not (isinstance(containers, list) and containers and all(isinstance(each, dict) for each in containers)):
        raise ValueError("expected a pod template, with spec.containers")
    return template


def _compilable(pattern: Any) -> Any:
    """Rejects a pattern that overflows the regex compiler. Pydantic itself catches only re.error."""
    try:
        with suppress(re.error, TypeError):
            re.compile(pattern)
    except (OverflowError, RecursionError) as error:
        raise ValueError("is too large or too deeply nested for a regular expression") from error
    return pattern


class RunbookSymptom(Section):
    log: Annotated[re.Pattern[str], BeforeValidator(_compilable)] | None = None
    alert: str | None = None

    @model_validator(mode="after")
    def _has_log_or_alert(self) -> Self:
        if self.log is None and not self.alert:
            raise ValueError("give log, alert or both")
        return self


class RunbookConfig(Section):
    name: str = Field(pattern=r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")
    namespace: Namespace
    summary: str = Field(min_length=1, max_length=200)
    target: Annotated[str, AfterValidator(_valid_workload)]
    symptom: RunbookSymptom
    template: Annotated[dict[str, JsonValue], AfterValidator(_valid_pod_template)]
    forward: list[str] = Field(min_length=1)
    inverse: list[str] = Field(min_length=1)
    timeout: Annotated[int, Field(ge=1, le=3_600), Duration()] = 60
    takes_effect_in: Seconds = 15

    @property
    def workload(self) -> Ref:
        kind, name = self.target.split("/")
        return Ref(kind=kind, namespace=self.namespace, name=name)


class GitRelease(Section):
    """A Helm release that neither Argo CD nor Flux deploys, and where its chart and values are."""

    name: str = Field(min_length=1)
    namespace: Namespace
    project: str = Field(min_length=1, description="Its path on the forge, such as shop/deploy.")
    branch: str = "HEAD"
    chart: str = Field(description="The chart's directory.")
    values: list[str] = Field(default=[], description="The values files, from the repository's root, in Helm's order.")


class GitConfig(Section):
    """The forge that holds the manifests. The token goes to url and api_url, and nowhere else."""

    forge: Literal["github", "gitlab", "gitea"]
    url: HttpUrl
    api_url: HttpUrl | None = Field(default=None, description="Only where the API is not at the forge's usual place.")
    token: Secret
    ca_file: Path | None = Field(default=None, description="PEM certificates to trust in place of the public ones.")
    aliases: list[str] = Field(default=[], description="Other host names that Argo CD or Flux knows this forge by.")
    author_name: str = Field(default="Pawl", min_length=1)
    author_email: str = Field(default="pawl@localhost", min_length=1)
    releases: list[GitRelease] = []
    pause: Literal["never", "object", "application"] = Field(
        default="object",
        description="What Pawl may propose to pause, to repair live: one object, or an Application or HelmRelease too.",
    )

    @field_validator("url", "api_url")
    @classmethod
    def _is_bare(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password or url.query or url.fragment):
            raise ValueError("has to be the forge's address alone, with no credential or query")
        return url

    def url_of(self, path: str) -> str:
        return f"{str(self.url).rstrip('/')}/{path}"


class Writes(Section):
    enabled: bool = True
    namespaces: list[Namespace] | None = None
    protected_namespaces: list[NamespaceGlob] = ["kube-*", "openshift*", "*-system"]
    cluster_objects: bool | list[Annotated[str, Field(pattern=r"^[A-Z]\w*(\.[-.a-z0-9]+)?$")]] = False
    lease_namespace: Namespace = "default"

    @property
    def cluster_kinds(self) -> list[str]:
        """The cluster-wide kinds that may be written. `true` stands for nodes and volumes."""
        return ["Node", "PersistentVolume"] if self.cluster_objects is True else self.cluster_objects or []

    @model_validator(mode="before")
    @classmethod
    def _namespaces_are_not_blank(cls, given: Any) -> Any:
        """Rejects a blank list. It would mean every namespace, a surprise after commenting out the last entry."""
        if isinstance(given, dict) and "namespaces" in given and given["namespaces"] is None:
            raise ValueError(
                "`namespaces` is blank: give `[]` to allow none, or remove the key to allow all but the protected ones"
            )
        return given


class Timing(Section):
    hold: Seconds = 20
    deadline: Seconds = 600
    lease: Seconds = 15
    rollout: Seconds | None = Field(
        default=None, description="The longest that a rollout may take. By default, each workload's own times say."
    )
    config_propagation: Seconds = 90
    controller_hold: Seconds = 60
    proposal_expiry: Seconds = 900
    api_patience: Seconds = 60
    forge_poll: Seconds = 30
    pull_request_patience: Seconds = 3_600
    pull_request_expiry: Seconds = 86_400
    sync: Seconds = 1_800

    @model_validator(mode="after")
    def _hold_fits(self) -> Self:
        if self.hold >= self.deadline:
            raise ValueError("hold must be shorter than deadline, or no change could ever be kept")
        return self


TRACK_RECORD = 200
"""How many of the latest incidents autonomy is judged by."""


class Level(StrEnum):
    OBSERVE = "observe"
    PROPOSE = "propose"
    AUTO = "auto"


class Rule(Section):
    namespace: NamespaceGlob = "*"
    action: str = "*"
    level: Level


class Autonomy(Section):
    default: Level = Level.PROPOSE
    rules: list[Rule] = []
    min_incidents: int = Field(default=20, ge=1, le=TRACK_RECORD)
    min_success: float = Field(default=0.8, gt=0, lt=1)
    max_brier: float = Field(default=0.15, ge=0, le=1)
    max_pods_replaced: int = Field(default=5, ge=0)
    max_pods_down: int = Field(default=1, ge=0)

    def rule_for(self, namespace: str, action: str) -> Rule | None:
        matching = (r for r in self.rules if fnmatchcase(namespace, r.namespace) and fnmatchcase(action, r.action))
        return next(matching, None)

    def level_of(self, namespace: str, action: str) -> Level:
        rule = self.rule_for(namespace, action)
        return rule.level if rule else self.default


class BreakerLimits(Section):
    failures: int = Field(default=2, ge=1, le=100)
    per_hour: int = Field(default=3, ge=1, le=100)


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


def _valid_issuer(issuer: str) -> str:
    """Leaves the text as it is, since the provider's tokens have to match it exactly."""
    url = HttpUrl(issuer)
    if url.scheme != "https" and url.host not in ("localhost", "127.0.0.1", "[::1]"):
        raise ValueError("has to begin with https://")
    return issuer


class Oidc(Section):
    """Single sign-on to the console, through an OpenID Connect provider."""

    issuer: Annotated[str, AfterValidator(_valid_issuer)]
    client_id: str = Field(min_length=1)
    client_secret: Secret
    groups: dict[str, Literal[Role.VIEWER, Role.APPROVER, Role.ADMIN]] = Field(
        min_length=1, description="The role of each group's members. Anyone else is refused."
    )
    scopes: list[str] = Field(default=["email", "profile"], description="What to ask for beside `openid`.")
    groups_claim: str = "groups"
    name_claim: str = Field(default="email", description="The claim that names a person in the audit trail.")
    ca_file: Path | None = Field(default=None, description="PEM certificates to trust in place of the public ones.")


class Watcher(Section):
    enabled: bool = True
    interval: Seconds = 15
    known_good_after: Seconds = 300


class StormLimits(Section):
    workloads: int = Field(default=10, ge=2)
    window: Seconds = 120
    nodes: bool = True


class Retention(Section):
    checkpoint_days: Days = 30
    evidence_days: Days = 90
    history_days: Days = 30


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


class PagerDuty(Section):
    routing_key: Secret = Field(description="The integration key of an Events API v2 integration.")
    url: HttpUrl = HttpUrl("https://events.pagerduty.com/v2/enqueue")
    drills: bool = Field(default=False, description="Whether a drill's calls for a person page too.")


class Service(Section):
    host: str = "127.0.0.1"
    port: int = Field(default=8080, ge=0, le=65_535)
    external_url: HttpUrl | None = Field(default=None, description="Where people's browsers reach this service.")
    tokens: list[Token] = []
    oidc: Oidc | None = None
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
    pagerduty: PagerDuty | None = None

    @field_validator("external_url")
    @classmethod
    def _is_an_origin(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password or url.path != "/" or url.query or url.fragment):
            raise ValueError("has to be a scheme and a host alone, such as https://pawl.example.com")
        return url

    @model_validator(mode="after")
    def _token_names_are_unique(self) -> Self:
        names = [token.name for token in self.tokens]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two tokens are named {repeated[0]!r}")
        return self

    @model_validator(mode="after")
    def _oidc_has_a_way_back(self) -> Self:
        if self.oidc and not self.external_url:
            raise ValueError("oidc needs external_url, to which the provider sends people back")
        return self

    def covers(self, namespace: str) -> bool:
        return any(fnmatchcase(namespace, pattern) for pattern in self.namespaces)


class Config(Section):
    prometheus: PrometheusConfig | None = None
    jaeger: EndpointConfig | None = None
    model: ModelConfig | None = None
    git: GitConfig | None = None
    slos: list[Slo] = []
    checks: list[Check] = Field(default=[], max_length=1_000)
    lock_scope: Literal["cluster", "namespace"] = "cluster"
    cluster_id: str | None = None
    secret_times: bool | None = None
    runbooks: list[RunbookConfig] = []
    writes: Writes = Writes()
    timing: Timing = Timing()
    weights: Weights = Weights()
    max_actions: int = Field(default=MAX_ACTIONS, ge=1, le=MAX_ACTIONS)
    max_attempts: int = Field(default=5, ge=1, le=20)
    breaker: BreakerLimits = BreakerLimits()
    autonomy: Autonomy = Autonomy()
    service: Service = Service()

    @model_validator(mode="after")
    def _slos_can_be_read(self) -> Self:
        if self.slos and not self.prometheus:
            raise ValueError("slos need a prometheus section")
        return self

    @model_validator(mode="after")
    def _names_are_unique(self) -> Self:
        for plural, entries in (("SLOs", self.slos), ("checks", self.checks), ("runbooks", self.runbooks)):
            counts = Counter((entry.namespace, entry.name) for entry in entries)
            if repeated := [name for (_, name), count in counts.items() if count > 1]:
                raise ValueError(f"two {plural} in one namespace are named {repeated[0]!r}")
        return self

    @model_validator(mode="after")
    def _runbooks_can_be_judged(self) -> Self:
        for runbook in self.runbooks:
            if runbook.timeout + runbook.takes_effect_in + self.timing.hold >= self.timing.deadline:
                raise ValueError(f"the runbook {runbook.name!r} may take longer than timing.deadline allows")
        return self
