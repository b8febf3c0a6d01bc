"""A server and its callers that disagree on whether to use TLS, or on whom to trust."""

import re
from collections.abc import Iterator

from pawl.agents.case import Case, cause
from pawl.agents.mending import about, earlier_values, lately_changed, setting_cause
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import Cause
from pawl.sensing.settings import settings_of

_PLAIN_CALLER = re.compile(
    r"wrong version number|does not look like a TLS handshake|HTTP request (was sent )?to (an )?HTTPS"
    r"|(TLS|SSL|encryption)( connections?)? (is |are )?required|requires? (TLS|SSL)|only allow (TLS|SSL)"
    r"|no encryption|SSL off|insecure transport",
    re.IGNORECASE,
)
_UNTRUSTED = re.compile(
    r"certificate.verify.failed|x509: certificate|unable to (verify the first|get local issuer) cert|PKIX path"
    r"|self.signed certificate|certificate has expired",
    re.IGNORECASE,
)


def analyse_encryption(case: Case) -> Iterator[Cause]:
    """Finds a server and its callers that disagree on whether to use TLS, or on which certificate to trust."""
    yield from _plain_callers(case)
    for workload in case.view.workloads:
        yield from _distrust(case, workload)


def _distrust(case: Case, caller: Json) -> Iterator[Cause]:
    """Finds a caller that cannot verify a certificate. Trust is for people to decide, so only a bundle is reverted."""
    ref = Ref.of(caller)
    said = [c for c in case.evidence.dependencies.complaints_by(ref) if _UNTRUSTED.search(c.text)]
    if not said or lately_changed(case, caller, about("containers", "volumes")):
        return
    server = case.server_behind(caller, said[0])
    whose = "a server that it calls" if server == ref else server
    bundles = [setting for setting in settings_of(case.view, caller) if "BEGIN CERTIFICATE" in setting.value]
    changed = [bundle for bundle in bundles if earlier_values(case, bundle)]
    next_step = f"check that the certificate of {whose} is genuine and current, and have {ref} trust its issuer"
    for bundle in (changed or bundles)[:1]:
        summary = f"{ref} cannot verify the certificate of {whose} against {bundle.key} in {bundle.holder}"
        yield setting_cause(case, bundle, summary, 0.85 if changed else 0.75, said[:1], [], next_step)
    if not bundles:
        summary = f"{ref} does not trust the certificate of {whose}"
        yield cause(server, summary, 0.62, said[:1], next_step=next_step, explains=[ref])


def _plain_callers(case: Case) -> Iterator[Cause]:
    """Finds plain-text callers of a TLS server. There is no repair, since each program turns TLS on in its own way.

    A recorded change that brought it about is another analyser's finding.
    """
    view, dependencies = case.view, case.evidence.dependencies
    for server in view.workloads:
        ref, services = Ref.of(server), list(map(Ref.of, view.services_of(server)))
        said = [*dependencies.complaints_by(ref), *(c for s in services for c in dependencies.complaints_about(s))]
        signs = [complaint for complaint in said if _PLAIN_CALLER.search(complaint.text)]
        callers = sorted({caller for service in services for caller in dependencies.callers_of(service)}, key=str)
        if signs and callers:
            yield cause(
                ref,
                f"{ref} requires TLS, and its callers connect in plain text",
                0.58,
                signs[:2],
                next_step=f"turn TLS on in {', '.join(map(str, callers))}",
                explains=[ref, *callers],
            )
