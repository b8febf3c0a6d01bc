"""Where Prometheus, Jaeger and a model are, and how to be let in."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, HttpUrl, JsonValue, SecretStr, model_validator

from pawl.config.section import Seconds, Secret, Section
from pawl.domain.plans import MAX_ACTIONS


def _valid_header_value(value: SecretStr) -> SecretStr:
    text = value.get_secret_value().strip()
    if not (text.isascii() and text.isprintable()):
        raise ValueError("has to be one line of ASCII characters")
    return SecretStr(text)


LabelName = Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]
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
    timeout: Seconds = 60
    reply_tokens: int = Field(default=4_000, ge=1)
    time_limit: Seconds = 180
    max_steps: int = Field(default=MAX_ACTIONS, ge=1, le=MAX_ACTIONS)
    max_tokens: int = Field(default=80_000, ge=1)
