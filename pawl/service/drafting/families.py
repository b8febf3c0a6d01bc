"""The request metrics that common meshes, ingresses and libraries export."""

from dataclasses import dataclass

OWN_NAMESPACE = ("k8s_namespace_name", "exported_namespace", "namespace", "kubernetes_namespace")
"""Namespace labels. If a series has several, the earlier names the application and the later its exporter."""
HTTP_STATUS = ("code", "status", "status_code", "http_response_status_code", "http_status_code")
GRPC_FAULTS = "Unknown|DeadlineExceeded|Unimplemented|Internal|Unavailable|DataLoss"


@dataclass(frozen=True)
class Family:
    """The request metrics that one mesh, ingress or library exports."""

    vantage: str
    """Where requests are counted. For each such place, a namespace gets SLOs from the first metrics that it has."""
    source: str
    counter: str
    histogram: str = ""
    per_second: int = 1
    """The histogram's unit: 1000 for milliseconds."""
    outcomes: tuple[str, ...] = HTTP_STATUS
    failed: str = '=~"5.."'
    namespaces: tuple[str, ...] = OWN_NAMESPACE
    only: str = ""
    """Further matchers."""


def _timer(vantage: str, source: str, histogram: str, per_second: int = 1, only: str = "") -> Family:
    return Family(vantage, source, f"{histogram}_count", histogram, per_second, only=only)


def _istio(reporter: str, namespace: str) -> Family:
    return Family(
        "mesh", "Istio", "istio_requests_total", "istio_request_duration_milliseconds", 1000,
        outcomes=("response_code",), namespaces=(namespace,), only=f'reporter="{reporter}"',
    )  # fmt: skip


FAMILIES = (
    Family(
        "ingress",
        "ingress-nginx",
        "nginx_ingress_controller_requests",
        "nginx_ingress_controller_request_duration_seconds",
    ),
    # The caller's proxy comes first, because it still counts failures when no pod is left to answer.
    _istio("source", "destination_service_namespace"),
    _istio("destination", "destination_workload_namespace"),
    Family(
        "mesh",
        "Linkerd",
        "response_total",
        "response_latency_ms",
        1000,
        outcomes=("classification",),
        failed='="failure"',
        only='direction="inbound"',
    ),
    _timer("http", "OpenTelemetry", "http_server_request_duration_seconds"),
    _timer("http", "OpenTelemetry", "http_server_duration_milliseconds", 1000),
    _timer("http", "Micrometer", "http_server_requests_seconds", only='uri!~"/actuator.*"'),
    Family("http", "a Prometheus client", "http_requests_total", "http_request_duration_seconds"),
    _timer("http", "a Prometheus client", "http_request_duration_seconds"),
    Family("http", "Flask", "flask_http_request_total", "flask_http_request_duration_seconds"),
    Family(
        "http",
        "Django",
        "django_http_responses_total_by_status_total",
        "django_http_requests_latency_including_middlewares_seconds",
    ),
    Family(
        "grpc",
        "gRPC",
        "grpc_server_handled_total",
        "grpc_server_handling_seconds",
        outcomes=("grpc_code",),
        failed=f'=~"(?i){GRPC_FAULTS}|DEADLINE_EXCEEDED|DATA_LOSS"',
    ),
    # A call that gets no answer has no status.
    Family(
        "client",
        "an HTTP client",
        "http_client_requests_total",
        "http_client_request_duration_seconds",
        failed='!~"[1-4].."',
    ),
)
