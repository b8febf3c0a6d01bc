"""Sends each request that the configuration declares under `checks`, once."""

from collections.abc import Iterator

from pawl.config import Config
from pawl.domain.errors import ClusterError
from pawl.sensing.checks import Checks
from pawl.sensing.view import View, look
from pawl.service.checkup.checks import Check, Status
from pawl.tools.kube import KubeReader


def check_requests(config: Config, kube: KubeReader | None) -> Iterator[Check]:
    """Sends each request that the configuration declares under `checks`, once."""
    if not config.checks:
        fix = "`pawl init` drafts some. They see failing requests within seconds, and need no Prometheus."
        yield Check("checks", Status.OFF, "none is declared", fix)
        return
    if kube is None:
        yield Check("checks", Status.UNCHECKED, "the cluster has to answer first")
        return
    for namespace in dict.fromkeys(check.namespace for check in config.checks):
        declared = [check for check in config.checks if check.namespace == namespace]
        view = _services_in(kube, namespace)
        for check, result in zip(declared, Checks(kube, declared).declared(view), strict=True):
            name = f"check {namespace}/{check.name}"
            if result.passed is None:
                way = "the URL" if check.url else "the right, and that the API server can reach pods. Or give a url"
                yield Check(name, Status.FAILED, result.detail, f"It has no data. Check {way}.")
            elif not result.passed:
                fix = f"While it fails, nothing there is resolved. Correct it, or see `pawl diagnose -n {namespace}`."
                yield Check(name, Status.WARNING, result.detail, fix)
            elif result.subject and result.subject not in view.objects and not view.forbidden:
                detail = f"{result.detail}, but there is no {result.subject}"
                yield Check(name, Status.WARNING, detail, "Set its service to the one that the URL leads to.")
            else:
                yield Check(name, Status.OK, result.detail)


def _services_in(kube: KubeReader, namespace: str) -> View:
    try:
        return look(kube, namespace, ["Service"])
    except ClusterError as error:
        if error.status != 403:
            raise
        return View(namespace, {}, forbidden=frozenset({"Service"}))
