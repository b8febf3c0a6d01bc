"""Sends Pawl's own requests to an application, and says whether each passed."""

import time
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pawl.config.checks import Check
from pawl.domain.errors import ClusterError, UsageError
from pawl.domain.objects import Ref, dig
from pawl.domain.redaction import redact_text
from pawl.sensing.readiness import readiness_checks, root_check, tcp_ports
from pawl.sensing.view import View
from pawl.tools.http import Answer, NoAnswerError, UnreachableError, ask_url
from pawl.tools.kube import KubeReader
from pawl.tools.service_proxy import NoEndpointsError, NotHttpError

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

    def declared(self, view: View) -> list[CheckResult]:
        checks = [check for check in self._declared if check.namespace == view.namespace]
        with ThreadPoolExecutor(MAX_AT_ONCE) as pool:
            return list(pool.map(lambda check: self._try_declared(check, view), checks))

    def inferred(self, view: View, services: Iterable[Ref], connect: Collection[Ref] = ()) -> list[CheckResult]:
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

    def _try_declared(self, check: Check, view: View) -> CheckResult:
        subject = Ref(kind="Service", namespace=check.namespace, name=check.service) if check.service else None
        return CheckResult(f"check {check.name}", True, subject, *self._try(check, view))

    def _try_readiness(self, ref: Ref, checks: list[Check], view: View) -> CheckResult:
        key, check = f"readiness of {ref}", checks[0]
        if len(checks) > 1:
            return CheckResult(key, False, ref, None, f"the pods behind {ref} have different readiness probes")
        self._probed_ports[ref] = check.port
        return CheckResult(key, False, ref, *(self._lately_forbidden(check) or self._try(check, view)))

    def _try_connection(self, ref: Ref, check: Check, view: View) -> CheckResult:
        outcome = self._lately_forbidden(check) or self._try(check, view, any_answer=True)
        return CheckResult(f"connection to {ref} port {check.port}", False, ref, *outcome)

    def _lately_forbidden(self, check: Check) -> tuple[None, str] | None:
        return (None, _not_allowed(check)) if time.monotonic() < self._forbidden_until.get(_address(check), 0) else None

    def _try(self, check: Check, view: View, any_answer: bool = False) -> tuple[bool | None, str]:
        request, address = describe(check), _address(check)
        try:
            answer = self._send(check)
        except (ClusterError, UsageError) as error:
            if isinstance(error, ClusterError) and error.status == 403:
                self._forbidden_until[address] = time.monotonic() + ASK_AGAIN_AFTER
                return None, _not_allowed(check)
            return None, f"{request} could not be sent: {error}"
        except NoAnswerError as error:
            return self._without_an_answer(check, view, error, any_answer)
        self._reached.add(address)
        mismatch = "" if any_answer else _mismatch_in(answer, check)
        return not mismatch, f"{request} answered {answer.status}{mismatch}"

    def _without_an_answer(
        self, check: Check, view: View, error: NoAnswerError, any_answer: bool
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

    def _send(self, check: Check) -> Answer:
        if check.url:
            headers = {name: value.get_secret_value() for name, value in check.headers.items()}
            return ask_url(check.method, str(check.url), headers, check.timeout, check.ca_file)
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


def _mismatch_in(answer: Answer, check: Check) -> str:
    if check.status and answer.status not in check.status:
        return f", not {' or '.join(map(str, check.status))}"
    if not check.status and not 200 <= answer.status < 400:
        return ", an error"
    return " without the expected text" if check.contains and check.contains.encode() not in answer.body else ""
