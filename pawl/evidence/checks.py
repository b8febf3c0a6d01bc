"""Synthetic checks: sends Pawl's own requests to an application, and turns the results into readings.

A check is declared in the configuration, named by a model, or inferred from the readiness probe of a Service's pods.
"""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.config.settings import DEFAULT_TIMEOUT, Check, stays_below_the_proxy
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import Json, Ref, dig, name_of, running_containers
from pawl.domain.plans import ModelCheck
from pawl.domain.redaction import redact_text
from pawl.domain.signals import Reading, SignalKind, Trend
from pawl.domain.stats import RequestTotals
from pawl.evidence.cluster_state import ClusterState
from pawl.evidence.metrics import Metrics
from pawl.evidence.networking import templates_behind, unserved_ports
from pawl.evidence.pods import is_serving
from pawl.tools.http import NoResponseError, RawResponse, UnreachableError, send_request
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.service_proxy import NoEndpointsError, NotHttpError

MAX_TIMEOUT = 10


def readiness_checks(view: ClusterState, service: Json, known_port: str | None = None) -> list[Check]:
    """One check for each distinct HTTP readiness probe behind a Service. A rollout may leave several.

    `known_port` is a port of the Service that led to the probe earlier, and so is meant to speak HTTP.
    """
    ports = tcp_ports(service)
    serving = [pod for pod in view.pods_behind(service) if is_serving(pod, view.taken_at)]
    # A port that leads to some other program, such as a database beside its exporter, must not be sent HTTP.
    misdirected = [port for port in ports if str(port["port"]) == known_port]
    misdirected += [port for port in unserved_ports(view, service) if port in ports] if ports else []
    found = {}
    for pod in serving or templates_behind(view, service):
        probes = _http_probes(pod)
        pairs = [(port, p) for port in ports for p in probes if _same(pod, port["targetPort"], p["httpGet"]["port"])]
        pairs += [(port, probe) for port in misdirected for probe in probes]
        if pairs:
            check = _check(view, service, *pairs[0])
            found[check.proxy_name, check.path] = check
    return list(found.values())


def tcp_ports(service: Json) -> list[Json]:
    return [port for port in dig(service, "spec", "ports", default=[]) if port.get("protocol", "TCP") == "TCP"]


def root_check(view: ClusterState, service: Json, port: Json) -> Check:
    return Check(name=name_of(service), namespace=view.namespace, service=name_of(service), port=str(port["port"]))


def as_check(named: ModelCheck) -> Check:
    address = named.model_dump(include={"port", "path", "scheme", "contains"})
    service, status = named.service, [named.status] if named.status else []
    return Check(name=named.name, namespace=service.namespace, service=service.name, status=status, **address)


def key_of_check(name: str) -> str:
    return f"check {name}"


def _http_probes(pod: Json) -> list[Json]:
    probes = [dig(container, "readinessProbe", default={}) for container in running_containers(pod["spec"])]
    return [
        probe
        for probe in probes
        if (request := dig(probe, "httpGet")) and not request.get("host")
        if stays_below_the_proxy(path := request.get("path", "")) and len(path) < 2_000
    ]


def _same(pod: Json, one: int | str, other: int | str) -> bool:
    containers = running_containers(pod["spec"])
    numbers = {port.get("name"): port["containerPort"] for each in containers for port in each.get("ports", [])}
    return bool(numbers.get(one, one) == numbers.get(other, other))


def _check(view: ClusterState, service: Json, port: Json, probe: Json) -> Check:
    request = probe["httpGet"]
    return Check(
        name=name_of(service),
        namespace=view.namespace,
        service=name_of(service),
        port=str(port["port"]),
        path="/" + request.get("path", "").removeprefix("/"),
        scheme="https" if request.get("scheme") == "HTTPS" else "http",
        timeout=min(max(DEFAULT_TIMEOUT, probe.get("timeoutSeconds", 1)), MAX_TIMEOUT),
    )


MAX_AT_ONCE = 32
ASK_AGAIN_AFTER = 300
"""Seconds for which an inferred check is not sent once it was forbidden, so that denials do not flood the audit log."""


@dataclass(frozen=True)
class CheckResult:
    key: str
    """Identifies the check within its namespace, and stays the same between readings."""
    declared: bool
    subject: Ref | None
    """The Service that was requested, or that the URL stands for."""
    passed: bool | None
    """None is missing data: the request says nothing about the application."""
    detail: str


class Checks:
    """Sends the declared and inferred checks.

    Reuse one instance for as long as possible: no response counts as a failure only at an address that has answered
    this instance before.
    """

    def __init__(self, kube: KubeReader, declared: Sequence[Check]) -> None:
        self._kube, self._declared = kube, declared
        self._reached: set[tuple[str, str]] = set()
        self._probed_ports: dict[Ref, str | None] = {}
        self._forbidden_until: dict[tuple[str, str], float] = {}

    def declared(self, view: ClusterState) -> list[CheckResult]:
        return self.results_of(self._declared, view)

    def results_of(self, checks: Iterable[Check], view: ClusterState) -> list[CheckResult]:
        """Sends those of the checks that belong to the view's namespace."""
        checks = [check for check in checks if check.namespace == view.namespace]
        with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
            return list(pool.map(lambda check: self._try_declared(check, view), checks))

    def inferred(self, view: ClusterState, services: Iterable[Ref], connect: Collection[Ref] = ()) -> list[CheckResult]:
        """Requests the path of its pods' readiness probe through each Service.

        A Service whose pods have no HTTP readiness probe is left out, unless it is in `connect`. Then each of its ports
        passes if a pod accepts the connection, whatever it answers.
        """
        refs = [ref for ref in dict.fromkeys([*services, *connect]) if ref in view.objects]
        with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
            futures = []
            for ref in refs:
                service = view.objects[ref]
                if checks := readiness_checks(view, service, self._probed_ports.get(ref)):
                    futures.append(pool.submit(self._try_readiness, ref, checks, view))
                elif ref in connect:
                    roots = [root_check(view, service, port) for port in tcp_ports(service)]
                    futures += [pool.submit(self._try_connection, ref, check, view) for check in roots]
            return [future.result() for future in futures]

    def answer_to(self, check: Check) -> RawResponse:
        """Sends one request. Raises NoResponseError, or ClusterError if it says nothing about the application."""
        try:
            answer = self._send(check)
        except ClusterError as error:
            raise ClusterError(_not_allowed(check), 403) if error.status == 403 else error from None
        self._reached.add(_address(check))
        return answer

    def _try_declared(self, check: Check, view: ClusterState) -> CheckResult:
        subject = Ref(kind="Service", namespace=check.namespace, name=check.service) if check.service else None
        return CheckResult(key_of_check(check.name), True, subject, *self._try(check, view))

    def _try_readiness(self, ref: Ref, checks: list[Check], view: ClusterState) -> CheckResult:
        key, check = f"readiness of {ref}", checks[0]
        if len(checks) > 1:
            return CheckResult(key, False, ref, None, f"the pods behind {ref} have different readiness probes")
        self._probed_ports[ref] = check.port
        return CheckResult(key, False, ref, *(self._lately_forbidden(check) or self._try(check, view)))

    def _try_connection(self, ref: Ref, check: Check, view: ClusterState) -> CheckResult:
        outcome = self._lately_forbidden(check) or self._try(check, view, any_answer=True)
        return CheckResult(f"connection to {ref} port {check.port}", False, ref, *outcome)

    def _lately_forbidden(self, check: Check) -> tuple[None, str] | None:
        return (None, _not_allowed(check)) if time.monotonic() < self._forbidden_until.get(_address(check), 0) else None

    def _try(self, check: Check, view: ClusterState, any_answer: bool = False) -> tuple[bool | None, str]:
        request, address = describe(check), _address(check)
        try:
            answer = self.answer_to(check)
        except (ClusterError, UsageError) as error:
            if isinstance(error, ClusterError) and error.status == 403:
                self._forbidden_until[address] = time.monotonic() + ASK_AGAIN_AFTER
                return None, str(error)
            return None, f"{request} could not be sent: {error}"
        except NoResponseError as error:
            return self._without_an_answer(check, view, error, any_answer)
        mismatch = "" if any_answer else _mismatch_in(answer, check)
        return not mismatch, f"{request} answered {answer.status}{mismatch}"

    def _without_an_answer(
        self, check: Check, view: ClusterState, error: NoResponseError, any_answer: bool
    ) -> tuple[bool | None, str]:
        request = describe(check)
        if isinstance(error, NoEndpointsError):
            service = view.find("Service", check.service or "")
            if service and not dig(service, "spec", "selector"):
                return None, f"{request} could not be sent: the proxy reaches only a Service that selects pods"
        elif isinstance(error, UnreachableError):
            # A program that does not speak HTTP may wait in silence for more.
            if any_answer or _address(check) not in self._reached:
                return None, f"{request} got nothing back, perhaps because the way is closed to Pawl: {error}"
        else:
            self._reached.add(_address(check))
        if any_answer and isinstance(error, NotHttpError):
            return True, f"service/{check.service} accepts connections on port {check.port}"
        return False, f"{request} failed: {error}"

    def _send(self, check: Check) -> RawResponse:
        if check.url:
            headers = {name: value.get_secret_value() for name, value in check.headers.items()}
            return send_request(check.method, str(check.url), headers, check.timeout, check.ca_file)
        return self._kube.proxy.ask(check.method, check.namespace, check.proxy_name, check.path, check.timeout)


def describe(check: Check) -> str:
    """The check's request in words, without the query string or password, which may be secret."""
    if url := check.url:
        port = "" if url.port in (80, 443) else f":{url.port}"
        return redact_text(f"{check.method} {url.scheme}://{url.host}{port}{url.path or ''}")
    return redact_text(f"{check.method} {check.path.partition('?')[0]} on service/{check.service} port {check.port}")


def _address(check: Check) -> tuple[str, str]:
    return ("", f"{check.url.host}:{check.url.port}") if check.url else (check.namespace, check.proxy_name)


def _not_allowed(check: Check) -> str:
    return f"not allowed to get services/proxy named {check.proxy_name} in {check.namespace}"


def _mismatch_in(answer: RawResponse, check: Check) -> str:
    if check.status and answer.status not in check.status:
        return f", not {' or '.join(map(str, check.status))}"
    if not check.status and not 200 <= answer.status < 400:
        return ", an error"
    return " without the expected text" if check.contains and check.contains.encode() not in answer.body else ""


MAY_FAIL = 0.2
"""A check fails when more than this share of its requests do. Rarer failures are for an SLO to count."""
FOR_AN_INVESTIGATION, FOR_A_BASELINE = 5, 20
"""Requests per check, for an investigation and for a baseline. Each reaches one pod, chosen at random."""
ROUNDS_AT_ONCE = 5


def read_checks(ask: Callable[[], list[CheckResult]], times: int) -> Metrics:
    """Runs a set of checks `times` times, and gives each check's share of failures as a reading."""
    with ThreadPoolExecutor(ROUNDS_AT_ONCE) as pool:
        results = [result for batch in pool.map(lambda _: ask(), range(times)) for result in batch]
    metrics = Metrics()
    for key in dict.fromkeys(result.key for result in results):
        ours = [result for result in results if result.key == key]
        answered = [result for result in ours if result.passed is not None]
        failed = [result for result in answered if not result.passed]
        requests = RequestTotals(total=len(answered), failed=len(failed), allowed=MAY_FAIL) if answered else None
        telling, share = (failed or answered or ours)[-1], requests.share if requests else None
        count = f" ({requests})" if failed and times > 1 else ""
        metrics.readings[key] = Reading(
            key=key,
            kind=SignalKind.CHECK,
            summary=f"{key}: {telling.detail}{count}",
            subject=telling.subject,
            value=share,
            instant=share,
            limit=MAY_FAIL,
            requests=requests,
            inferred=not telling.declared,
        )
        if requests:
            share = requests.share
            metrics.trends[key] = Trend(requests=requests, low=share, high=share, has_ended=not requests.exceeds_limit)
    return metrics
