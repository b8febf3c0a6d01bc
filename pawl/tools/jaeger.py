"""Jaeger's query API."""

from dataclasses import dataclass

from pawl.config import EndpointConfig
from pawl.domain.objects import Json
from pawl.tools.kube.client import KubeReader
from pawl.tools.telemetry_client import TelemetryClient


@dataclass(frozen=True)
class Span:
    id: tuple[str, str]
    """The trace id and the span id."""
    parent: tuple[str, str] | None
    service: str
    tags: Json
    """The span's tags, with those of its process."""


class Jaeger:
    def __init__(self, config: EndpointConfig, kube: KubeReader) -> None:
        self._endpoint = TelemetryClient("Jaeger", config, kube)

    def services(self) -> list[str]:
        with self._endpoint.typed_errors():
            return list(map(str, self._endpoint.data("/api/services", {}) or []))

    def spans(self, service: str, since: float, traces: int) -> list[Span]:
        """All spans of the latest traces that pass through the service."""
        found = self._endpoint.data("/api/traces", {"service": service, "start": int(since * 1e6), "limit": traces})
        with self._endpoint.typed_errors():
            return [
                _span(span, trace["processes"][span["processID"]]) for trace in found or [] for span in trace["spans"]
            ]


def _span(span: Json, process: Json) -> Span:
    parents = [(reference["traceID"], reference["spanID"]) for reference in span["references"] or []]
    tags = {tag["key"]: tag["value"] for holder in (process, span) for tag in holder["tags"] or []}
    return Span((span["traceID"], span["spanID"]), next(iter(parents), None), process["serviceName"], tags)
