"""What Kubernetes gives a pod unasked: a variable for each Service, and the token of its service account."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.injection_set import InjectionSet
from pawl.agents.case import Case, Repair
from pawl.agents.mending import about, lately_changed, template_cause
from pawl.domain.objects import Json, Ref, containers_of, name_of, pod_spec_of
from pawl.domain.plans import Cause
from pawl.sensing.ailments import CRASH
from pawl.sensing.settings import settings_of
from pawl.sensing.workloads import pods_in_the_way

TOKEN_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount"
_NO_TOKEN = re.compile(r"/run/secrets/kubernetes\.io/serviceaccount|service token file does not exist", re.IGNORECASE)


def analyse_injected(case: Case) -> Iterator[Cause]:
    """Finds trouble with what Kubernetes injects into a pod: service link variables and the service account's token."""
    for workload in filter(case.is_hurt, case.view.workloads):
        yield from _service_link(case, workload)
        yield from _missing_token(case, workload)


def _service_link(case: Case, workload: Json) -> Iterator[Cause]:
    """Finds a crash over a service link: a Service NAME sets NAME_PORT to a URL, where programs expect a number."""
    if pod_spec_of(workload).get("enableServiceLinks") is False or not case.ailments(workload, CRASH):
        return
    ref, declared = Ref.of(workload), {setting.name for setting in settings_of(case.view, workload)}
    for service in case.view.all("Service"):
        variable, address = f"{name_of(service).upper().replace('-', '_')}_PORT", service["spec"].get("clusterIP")
        sign = re.compile(rf"""['"]tcp://{re.escape(str(address))}:|\b{variable}\b""")
        if variable not in declared and (said := list(filter(sign.search, case.said_by(workload)))):
            yield template_cause(
                case,
                workload,
                f"the service links of {ref} let {Ref.of(service)} set {variable} to a URL, which it cannot read",
                0.9 if "tcp://" in said[0] else 0.6,
                [f"{ref} logged: {said[0]}", f"{Ref.of(service)} has the address {address}"],
                about("enableServiceLinks", f"[name={variable}]"),
                [(f"turn off the service links of {ref}", InjectionSet(service_links=False).on(ref))],
            )


def _missing_token(case: Case, workload: Json) -> Iterator[Cause]:
    ref, spec = Ref.of(workload), pod_spec_of(workload)
    said = list(filter(_NO_TOKEN.search, case.said_by(workload)))
    without = [pod for pod in pods_in_the_way(case.view, workload) if not _has_token(pod)]
    if not (said and without):
        return
    account, concern = (
        spec.get("serviceAccountName", "default"),
        about("automountServiceAccountToken", "serviceAccountName"),
    )
    whose = ref if "automountServiceAccountToken" in spec else f"serviceaccount/{account}"
    # A dedicated service account is meant to be used. Pawl never hands out the rights of the default one.
    derived: list[Repair] = [(f"mount the token of {account} in {ref}", InjectionSet(account_token=True).on(ref))]
    yield template_cause(
        case,
        workload,
        f"{ref} needs the token of its service account, and {whose} does not have it mounted",
        0.9 if account != "default" or lately_changed(case, workload, concern) else 0.8,
        [f"{ref} logged: {said[0]}", f"{Ref.of(without[0])} has nothing at {TOKEN_DIRECTORY}"],
        concern,
        derived if account != "default" else [],
        next_step=f"give {ref} a service account of its own, with the rights that it needs",
    )


def _has_token(pod: Json) -> bool:
    mounts = (mount for container in containers_of(pod["spec"]) for mount in container.get("volumeMounts", []))
    return any(mount["mountPath"] == TOKEN_DIRECTORY for mount in mounts)
