"""Checks: HTTP requests that Pawl sends by itself, to see whether an application answers."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, Field, HttpUrl, field_validator, model_validator

from pawl.config.endpoints import HeaderName, HeaderValue
from pawl.config.section import NAMESPACE_PATTERN, Namespace, Section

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
    timeout: float = Field(default=DEFAULT_TIMEOUT, gt=0, le=30)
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
