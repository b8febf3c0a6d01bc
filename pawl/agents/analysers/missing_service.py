"""A Service that is called and does not exist."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.expose import Expose
from pawl.actions.k8s.recreate import Recreate
from pawl.agents.analysers.dns import NO_SUCH_NAME
from pawl.agents.case import Case, cause
from pawl.agents.likeness import closest
from pawl.domain.objects import Json, Ref, keys_of, labels_of, name_of
from pawl.domain.plans import Cause
from pawl.sensing.ports import declared_ports
from pawl.sensing.settings import addresses_of

_HOST = re.compile(
    r"""(?://|@|lookup |host=?['" ]|ENOTFOUND |\s(?=[a-z0-9.-]+:\d))([a-z][a-z0-9.-]{1,200})(?::(\d{2,5}))?"""
)


def analyse_missing_service(case: Case) -> Iterator[Cause]:
    """Finds a Service that is called and does not exist, where the caller has the address built in.

    An address in a setting may also be mistyped, and is left to `analyse_addresses`.
    """
    view, snapshot = case.view, case.evidence.snapshot
    configured = {
        a.service_in(view.namespace) for w in filter(case.said_by, view.workloads) for a in addresses_of(view, w)
    }
    seen = {*configured, *map(name_of, view.all("Service"))}
    for caller in view.workloads:
        for line in filter(NO_SUCH_NAME.search, case.said_by(caller)):
            for host, port in _HOST.findall(line):
                name, *domain = host.partition(".svc")[0].split(".")
                if name not in seen and domain in ([], [view.namespace]):
                    seen.add(name)
                    yield from _called(case, caller, name, int(port or 0), line)
    for former in snapshot.objects if snapshot and case.evidence.metric_symptoms else []:
        if former["kind"] == "Service" and name_of(former) not in seen and view.workloads_behind(former):
            missing, orphans = Ref.of(former), [w for w in view.workloads_behind(former) if not view.services_of(w)]
            summary = f"{missing} was deleted, and its pods still run"
            evidence = ["it is in the known-good snapshot", *(f"no Service leads to {Ref.of(w)}" for w in orphans)]
            yield recreating(missing, summary, 0.7 if orphans else 0.35, evidence, [])


def recreating(missing: Ref, summary: str, confidence: float, evidence: list[str], callers: list[Ref]) -> Cause:
    """A cause whose repair creates a deleted Service again from the known-good snapshot."""
    repair = f"create {missing} again, from the known-good snapshot", Recreate().on(missing)
    return cause(missing, summary, confidence, evidence, [repair], explains=callers)


def exposing(missing: Ref, workload: Json, port: int, caller: Ref, evidence: list[str]) -> Cause:
    """A cause whose repair creates the missing Service in front of `workload`."""
    own = declared_ports([workload["spec"]["template"]])[0]
    keys, labels = keys_of(workload["spec"]["selector"]), labels_of(workload["spec"]["template"])
    action = Expose(
        selector={key: labels[key] for key in keys if key in labels},
        port=port or own["containerPort"],
        target_port=own.get("name") or own["containerPort"],
    )
    return cause(
        missing,
        f"{missing} does not exist, and {caller} calls it",
        0.8,
        [*evidence, f"no Service leads to {Ref.of(workload)}"],
        [(f"create {missing} for the pods of {Ref.of(workload)}", action.on(missing))],
        explains=[caller],
    )


def unreachable_from(case: Case, caller: Ref) -> list[Json]:
    """The workloads that declare a port, have no Service, and do not themselves depend on the caller."""
    view, upstream = case.view, case.evidence.dependencies.affected_by([caller])
    bare = [w for w in view.workloads if not view.services_of(w) and Ref.of(w) not in upstream]
    return [workload for workload in bare if declared_ports([workload["spec"]["template"]])]


def _called(case: Case, caller: Json, name: str, port: int, line: str) -> Iterator[Cause]:
    ref, snapshot = Ref.of(caller), case.evidence.snapshot
    missing, evidence = Ref(kind="Service", namespace=ref.namespace, name=name), [f"{ref} logged: {line}"]
    bare = {name_of(workload): workload for workload in unreachable_from(case, ref)}
    if snapshot and snapshot.find(missing):
        yield recreating(missing, f"{missing} was deleted, and {ref} calls it", 0.95, evidence, [ref])
    elif name in bare:  # A line in a log proves little, so only the very name of a workload will do.
        yield exposing(missing, bare[name], port or (80 if f"http://{name}" in line else 0), ref, evidence)
    elif closest(name, bare):
        summary, step = f"{ref} calls {missing}, which does not exist", f"create {missing} again from its source"
        yield cause(missing, summary, 0.55, evidence, next_step=step, explains=[ref])
