"""A caller that is turned away. Pawl reads no Secret and grants no right, so mostly it can only say who and why."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.restart import Restart
from pawl.agents.case import Case, cause
from pawl.agents.mending import about, lately_changed, template_cause
from pawl.domain.objects import Json, Ref, containers_of, dig, epoch_seconds, pod_spec_of
from pawl.domain.plans import Cause
from pawl.sensing.history import clock
from pawl.sensing.logs import REJECTED_LOGIN, TURNED_AWAY, Complaint

_RIGHTS = re.compile(r"NOPERM|no permissions|permission denied for|not authori[sz]ed|command denied", re.IGNORECASE)
_KUBERNETES = re.compile(r"system:serviceaccount:[^:]+:([\w.-]+)\W+ cannot (\w+) resource \W+([\w/]+)")
_SOURCES = about("valueFrom", "envFrom", "secret")
INSTALLING = 5
"""A Secret written within this many seconds of its workload's creation came with it."""


def analyse_credentials(case: Case) -> Iterator[Cause]:
    """Finds a caller whose login, token or permissions are rejected.

    Pawl reads no Secret and grants no right, so mostly it can only say who is rejected and why.
    """
    for workload in case.view.workloads:
        complaints = case.evidence.dependencies.complaints_by(Ref.of(workload))
        for pattern, examine in (
            (_KUBERNETES, _api_rights),
            (REJECTED_LOGIN, _login),
            (_RIGHTS, _rights),
            (TURNED_AWAY, _token),
        ):
            if complaint := next((c for c in complaints if pattern.search(c.text)), None):
                yield from examine(case, workload, complaint)
                break


def _api_rights(case: Case, workload: Json, complaint: Complaint) -> Iterator[Cause]:
    ref, concern = Ref.of(workload), about("serviceAccountName")
    account, verb, resource = _KUBERNETES.findall(complaint.text)[0]
    summary = f"the service account {account} of {ref} lacks the RBAC permission to {verb} {resource}"
    next_step = f"Pawl never grants rights: see `kubectl -n {ref.namespace} describe role,rolebinding` for {account}"
    if lately_changed(case, workload, concern):
        yield template_cause(case, workload, summary, 0.9, [complaint], concern)
        return
    subject = {"kind": "ServiceAccount", "name": account}
    bindings = [
        b for b in case.view.all("RoleBinding") if any(subject.items() <= s.items() for s in b.get("subjects", []))
    ]
    roles = [
        Ref(kind="Role", namespace=ref.namespace, name=b["roleRef"]["name"])
        for b in bindings
        if b["roleRef"]["kind"] == "Role"
    ]
    culprit = next(iter(roles), Ref(kind="ServiceAccount", namespace=ref.namespace, name=account))
    yield cause(culprit, summary, 0.88, [complaint], next_step=next_step, explains=[ref])


def _token(case: Case, workload: Json, complaint: Complaint) -> Iterator[Cause]:
    """Explains a rejected token by a changed source of credentials, or by stale pods at either end of the call.

    Anyone's wrong token may be logged, so without such a change there is no cause.
    """
    ref = Ref.of(workload)
    if lately_changed(case, workload, _SOURCES):
        summary = f"the login of {ref} is rejected since the source of its credentials was changed"
        yield template_cause(case, workload, summary, 0.85, [complaint], _SOURCES)
        return
    for party in dict.fromkeys([ref, case.server_behind(workload, complaint)]):
        pods, written = case.view.pods_of(case.view.objects[party]), _written(case, case.view.objects[party])
        started = min((epoch_seconds(pod["metadata"]["creationTimestamp"]) for pod in pods), default=0)
        # A database keeps its users inside, and a restart would only add an outage.
        if (party == ref or party.kind == "Deployment") and (newer := [n for n, at in written.items() if at > started]):
            yield cause(
                party,
                f"the pods of {party} are stale, since secret/{newer[0]} was rotated after they started",
                0.85,
                [complaint, f"secret/{newer[0]} was written at {clock(written[newer[0]])}"],
                [(f"restart {party}, so that it reads secret/{newer[0]} again", Restart().on(party))],
                explains=[ref, party],
            )


def _written(case: Case, workload: Json) -> dict[str, float]:
    times = case.evidence.secret_times or {}
    return {name: times[name] for name in _secrets_of(workload) if name in times}


def _login(case: Case, workload: Json, complaint: Complaint) -> Iterator[Cause]:
    if explained := list(_token(case, workload, complaint)):
        yield from explained
        return
    ref, times, written = Ref.of(workload), case.evidence.secret_times, _written(case, workload)
    server, made = case.server_behind(workload, complaint), epoch_seconds(workload["metadata"]["creationTimestamp"])
    if rewritten := [name for name, at in written.items() if at > made + INSTALLING and case.is_timely(at)]:
        secret = Ref(kind="Secret", namespace=ref.namespace, name=rewritten[0])
        yield cause(
            secret,
            f"{secret} was changed, and {server} rejects the password that {ref} has read from it since",
            0.85,
            [complaint, f"{secret} was written at {clock(written[secret.name])}, which fits the start of the symptoms"],
            next_step=f"Pawl reads no Secret: compare the value in {secret} with what {server} expects",
            explains=[ref],
        )
    unseen = " If its Secret was rotated, restart it: Pawl was not allowed to see when." if times is None else ""
    yield cause(
        server,
        f"{server} rejects the login of {ref}: its user was dropped or disabled, or has another password",
        0.8 if written else 0.65,
        [complaint, written and "none of its Secrets has been written since its pods started"],
        next_step=f"restore the user of {ref} inside {server}.{unseen}",
        explains=[ref],
    )


def _rights(case: Case, workload: Json, complaint: Complaint) -> Iterator[Cause]:
    ref, server = Ref.of(workload), case.server_behind(workload, complaint)
    yield cause(
        server,
        f"{server} denies {ref} a permission that it needs: its user's rights may have been revoked",
        # A caller that has just changed may have begun to ask for more than it was ever given.
        0.55 if lately_changed(case, workload, about("containers")) else 0.8,
        [complaint],
        next_step=f"restore the rights of the user of {ref} inside {server}",
        explains=[ref],
    )


def _secrets_of(workload: Json) -> list[str]:
    spec = pod_spec_of(workload)
    containers = containers_of(spec)
    names = [
        *(dig(variable, "valueFrom", "secretKeyRef", "name") for c in containers for variable in c.get("env", [])),
        *(dig(bulk, "secretRef", "name") for c in containers for bulk in c.get("envFrom", [])),
        *(dig(volume, "secret", "secretName") for volume in spec.get("volumes", [])),
    ]
    return list(filter(None, names))
