"""Analysers of rejected logins and permissions, changed Secrets, and TLS."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.workloads import Restart
from pawl.agents.analysers.changes import about, earlier_values, lately_changed, setting_cause, template_cause
from pawl.agents.context import DiagnosisContext, cause
from pawl.domain.objects import Json, Ref, epoch_seconds
from pawl.domain.plans import Cause
from pawl.domain.privileges import secrets_of
from pawl.evidence.changes import digests_changed
from pawl.evidence.container_settings import settings_of
from pawl.evidence.history import format_time
from pawl.evidence.logs import AUTH_FAILURE, REJECTED_LOGIN, LogPattern
from pawl.evidence.workloads import revisions_of

_RIGHTS = re.compile(r"NOPERM|no permissions|permission denied for|not authori[sz]ed|command denied", re.IGNORECASE)
_KUBERNETES = re.compile(r"system:serviceaccount:[^:]+:([\w.-]+)\W+ cannot (\w+) resource \W+([\w/]+)")
_SOURCES = about("valueFrom", "envFrom", "secret")
INSTALL_SECONDS = 5
"""A Secret written within this many seconds of its workload's creation came with it."""


def analyse_credentials(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a caller whose login, token or permissions are rejected.

    Pawl reads no Secret and grants no right, so mostly it can only say who is rejected and why.
    """
    for workload in context.workloads:
        log_patterns = context.evidence.dependencies.errors_logged_by(Ref.of(workload))
        for pattern, examine in (
            (_KUBERNETES, _api_rights),
            (REJECTED_LOGIN, _login),
            (_RIGHTS, _rights),
            (AUTH_FAILURE, _token),
        ):
            if log_pattern := next((c for c in log_patterns if pattern.search(c.text)), None):
                yield from examine(context, workload, log_pattern)
                break


def _api_rights(context: DiagnosisContext, workload: Json, log_pattern: LogPattern) -> Iterator[Cause]:
    ref, concern = Ref.of(workload), about("serviceAccountName")
    account, verb, resource = _KUBERNETES.findall(log_pattern.text)[0]
    summary = f"the service account {account} of {ref} lacks the RBAC permission to {verb} {resource}"
    next_step = f"grant it if {account} should have it: see `kubectl -n {ref.namespace} describe role,rolebinding`"
    if lately_changed(context, workload, concern):
        yield template_cause(context, workload, summary, 0.9, [log_pattern], concern)
        return
    own = Ref(kind="ServiceAccount", namespace=ref.namespace, name=account)
    roles = [each for each in context.evidence.dependencies.needs(own) if each.group_kind == "Role"]
    culprit = min(roles, key=str, default=own)
    yield cause(culprit, summary, 0.88, [log_pattern], next_step=next_step, explains=[ref])


def _token(context: DiagnosisContext, workload: Json, log_pattern: LogPattern) -> Iterator[Cause]:
    """Explains a rejected token by a changed source of credentials, or by stale pods at either end of the call.

    Anyone's wrong token may be logged, so without such a change there is no cause.
    """
    ref = Ref.of(workload)
    if lately_changed(context, workload, _SOURCES):
        summary = f"the login of {ref} is rejected since the source of its credentials was changed"
        yield template_cause(context, workload, summary, 0.85, [log_pattern], _SOURCES)
        return
    for party in dict.fromkeys([ref, context.server_behind(workload, log_pattern)]):
        pods, written = (
            context.view.pods_of(context.view.objects[party]),
            _written(context, context.view.objects[party]),
        )
        started = min((epoch_seconds(pod["metadata"]["creationTimestamp"]) for pod in pods), default=0)
        # A database keeps its users inside, and a restart would only add an outage.
        if (party == ref or party.group_kind == "Deployment") and (
            newer := [n for n, at in written.items() if at > started]
        ):
            yield cause(
                party,
                f"the pods of {party} are stale, since secret/{newer[0]} was rotated after they started",
                0.85,
                [log_pattern, f"secret/{newer[0]} was written at {format_time(written[newer[0]])}"],
                [(f"restart {party}, so that it reads secret/{newer[0]} again", Restart().on(party))],
                explains=[ref, party],
            )


def _written(context: DiagnosisContext, workload: Json) -> dict[str, float]:
    times = context.evidence.secret_times or {}
    return {name: times[name] for name in _secrets_of(context, workload) if name in times}


def _login(context: DiagnosisContext, workload: Json, log_pattern: LogPattern) -> Iterator[Cause]:
    if explained := list(_token(context, workload, log_pattern)):
        yield from explained
        return
    ref, times, written = Ref.of(workload), context.evidence.secret_times, _written(context, workload)
    server, made = (
        context.server_behind(workload, log_pattern),
        epoch_seconds(workload["metadata"]["creationTimestamp"]),
    )
    if rewritten := [name for name, at in written.items() if at > made + INSTALL_SECONDS and context.is_timely(at)]:
        secret = Ref(kind="Secret", namespace=ref.namespace, name=rewritten[0])
        yield cause(
            secret,
            f"{secret} was changed, and {server} rejects the password that {ref} has read from it since",
            0.85,
            [
                log_pattern,
                f"{secret} was written at {format_time(written[secret.name])}, which fits the start of the symptoms",
            ],
            next_step=f"Pawl reads no Secret: compare the value in {secret} with what {server} expects",
            explains=[ref],
        )
    unseen = " If its Secret was rotated, restart it: Pawl was not allowed to see when." if times is None else ""
    yield cause(
        server,
        f"{server} rejects the login of {ref}: its user was dropped or disabled, or has another password",
        0.8 if written else 0.65,
        [log_pattern, written and "none of its Secrets has been written since its pods started"],
        next_step=f"restore the user of {ref} inside {server}.{unseen}",
        explains=[ref],
    )


def _rights(context: DiagnosisContext, workload: Json, log_pattern: LogPattern) -> Iterator[Cause]:
    ref, server = Ref.of(workload), context.server_behind(workload, log_pattern)
    yield cause(
        server,
        f"{server} denies {ref} a permission that it needs: its user's rights may have been revoked",
        # A caller that has just changed may have begun to ask for more than it was ever given.
        0.55 if lately_changed(context, workload, about("containers")) else 0.8,
        [log_pattern],
        next_step=f"restore the rights of the user of {ref} inside {server}",
        explains=[ref],
    )


def _secrets_of(context: DiagnosisContext, workload: Json) -> list[str]:
    references = context.evidence.dependencies.references_of(Ref.of(workload))
    return [
        each.target.name
        for each in references
        if each.target.group_kind == "Secret" and "imagePullSecrets" not in each.path
    ]


def analyse_reloaded_secret(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds pods that fail since a controller or a chart restarted them for a changed Secret."""
    for workload in filter(context.is_failing, context.workloads):
        ref, revisions = Ref.of(workload), revisions_of(context.view, workload)
        if len(revisions) < 2 or not context.is_timely(revisions[0].created_at):
            continue
        secrets = sorted(secrets_of(workload))
        for digest in digests_changed(revisions[1].template, revisions[0].template):
            named = [name for name in secrets if f"_{_as_a_variable(name)}_" in f"_{_as_a_variable(digest)}_"]
            meant = sorted(named, key=len)[-1:] or secrets
            if "secret" in digest.lower() and len(meant) == 1:
                secret = Ref(kind="Secret", namespace=ref.namespace, name=meant[0])
                yield cause(
                    secret,
                    f"{secret} was changed, and the pods of {ref} fail since they were restarted for it",
                    0.7,
                    [
                        f"its digest {digest} changed in revision {revisions[0].number}",
                        *context.pod_warnings(workload)[:1],
                    ],
                    next_step=f"Pawl reads no Secret: compare {secret} with its earlier version",
                    explains=[ref],
                )


def _as_a_variable(name: str) -> str:
    return re.sub(r"[^A-Z0-9]+", "_", name.upper())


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


def analyse_encryption(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds a server and its callers that disagree on whether to use TLS, or on which certificate to trust."""
    yield from _plain_callers(context)
    for workload in context.workloads:
        yield from _distrust(context, workload)


def _distrust(context: DiagnosisContext, caller: Json) -> Iterator[Cause]:
    """Finds a caller that cannot verify a certificate. Trust is for people to decide, so only a bundle is reverted."""
    ref = Ref.of(caller)
    said = [c for c in context.evidence.dependencies.errors_logged_by(ref) if _UNTRUSTED.search(c.text)]
    if not said or lately_changed(context, caller, about("containers", "volumes")):
        return
    server = context.server_behind(caller, said[0])
    whose = "a server that it calls" if server == ref else server
    bundles = [setting for setting in settings_of(context.view, caller) if "BEGIN CERTIFICATE" in setting.value]
    changed = [bundle for bundle in bundles if earlier_values(context, bundle)]
    next_step = f"check that the certificate of {whose} is genuine and current, and have {ref} trust its issuer"
    for bundle in (changed or bundles)[:1]:
        summary = f"{ref} cannot verify the certificate of {whose} against {bundle.key} in {bundle.holder}"
        yield setting_cause(context, bundle, summary, 0.85 if changed else 0.75, said[:1], [], next_step)
    if not bundles:
        summary = f"{ref} does not trust the certificate of {whose}"
        yield cause(server, summary, 0.62, said[:1], next_step=next_step, explains=[ref])


def _plain_callers(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds plain-text callers of a TLS server. There is no repair, since each program turns TLS on in its own way.

    A recorded change that brought it about is another analyser's finding.
    """
    view, dependencies = context.view, context.evidence.dependencies
    for server in context.workloads:
        ref, services = Ref.of(server), list(map(Ref.of, view.services_of(server)))
        said = [
            *dependencies.errors_logged_by(ref),
            *(c for s in services for c in dependencies.errors_logged_about(s)),
        ]
        signs = [log_pattern for log_pattern in said if _PLAIN_CALLER.search(log_pattern.text)]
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
