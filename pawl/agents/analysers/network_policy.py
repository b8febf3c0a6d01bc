"""Analyser of calls that a NetworkPolicy blocks."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from pawl.agents.analysers.changes import Difference, about, differences
from pawl.agents.context import DiagnosisContext, cause
from pawl.domain.objects import Json, Ref, epoch_seconds, labels_of, name_of, selects
from pawl.domain.plans import Cause
from pawl.evidence.container_settings import addresses_of
from pawl.evidence.history import authors_of
from pawl.evidence.logs import UNANSWERED, LogPattern
from pawl.evidence.networking import is_proxied, mismatched_ports, policies_blocking, policies_blocking_dns
from pawl.evidence.workloads import status_of

_A_LOOKUP = re.compile(r"\blookup |resol(ve|ution)|EAI_AGAIN|\bdns\b", re.IGNORECASE)
Barrier = Callable[..., list[Json]]
"""Takes the template of each end of a call, and returns the policies that bar it."""


def analyse_network_policy(context: DiagnosisContext) -> Iterator[Cause]:
    """Finds calls that a NetworkPolicy blocks.

    The policy belongs to an administrator, so the only repair here is to restore a label that a pod has lost.
    """
    view, dependencies = context.view, context.evidence.dependencies
    for caller in view.workloads if view.all("NetworkPolicy") else []:
        said = [c for c in dependencies.errors_logged_by(Ref.of(caller)) if UNANSWERED.search(c.text)]
        lookups = [log_pattern for log_pattern in said if _A_LOOKUP.search(log_pattern.text)]
        if lookups:
            yield from _blocked_call(
                context, [caller], "the cluster's DNS", partial(policies_blocking_dns, view), lookups[0]
            )
        for service in view.all("Service") if said else []:
            signs = [c for c in dependencies.errors_logged_about(Ref.of(service)) if c in said and c not in lookups]
            if signs and not mismatched_ports(view, service):
                barrier = partial(_barring_all, context, _targets(context, caller, service))
                for server in (each for each in view.workloads_behind(service) if status_of(view, each).serving):
                    yield from _blocked_call(context, [caller, server], str(Ref.of(service)), barrier, signs[0])


def _targets(context: DiagnosisContext, caller: Json, service: Json) -> list[tuple[int | str, str]]:
    """The ports of the pods at which the caller's calls may arrive, each with its protocol."""
    view, ports = context.view, service["spec"].get("ports", [])
    dialled = {a.dialled_port for a in addresses_of(view, caller) if a.service_in(view.namespace) == name_of(service)}
    if not is_proxied(service):
        return [(port, "TCP") for port in dialled if port]
    return [(port["targetPort"], port["protocol"]) for port in [p for p in ports if p["port"] in dialled] or ports]


def _barring_all(
    context: DiagnosisContext, targets: list[tuple[int | str, str]], caller: Json, server: Json
) -> list[Json]:
    each = [policies_blocking(context.view, caller, server, *target) for target in targets]
    return each[0] if each and all(each) else []


def _blocked_call(
    context: DiagnosisContext, ends: list[Json], destination: str, barrier: Barrier, sign: LogPattern
) -> Iterator[Cause]:
    templates, refs = [end["spec"]["template"] for end in ends], list(map(Ref.of, ends))
    if not (policies := barrier(*templates)):
        return
    fresh = [policy for policy in policies if not all(map(context.is_untimely, _writes_of(policy)))]
    policy = Ref.of((fresh or policies)[0])
    summary = f"{policy} keeps {refs[0]} from reaching {destination}"
    evidence = [sign, f"no rule admits it in {', '.join(str(Ref.of(each)) for each in policies)}"]
    # Not every network plugin enforces policies. One that stood while these workloads were well explains nothing.
    is_news = bool(fresh) or any(not context.is_untimely(_writes_of(end)[0]) for end in ends)
    for place, end in enumerate(ends):
        for relabelled in (
            [] if context.is_untimely(context.changed_at(end)) else differences(context, end, about("labels"))
        ):
            lost = relabelled.only(lambda change: change.old is not None)
            others = templates[:place], templates[place + 1 :]
            if not fresh and lost and not barrier(*others[0], lost.undone(), *others[1]) and _stays(policies, lost):
                told = f"the labels of {refs[place]} were changed, so {summary}"
                yield cause(refs[place], told, 0.88, [*evidence, *lost.told()], [lost.restoring()], explains=refs)
                return
            is_news = is_news or not barrier(*others[0], relabelled.undone(), *others[1])
    step = f"ask whoever keeps {policy} whether {refs[0]} should be let through"
    # Without DNS, all that it calls seems slow.
    explains = refs if ends[1:] else [*refs, *sorted(context.evidence.dependencies.needs(refs[0]), key=str)]
    yield cause(policy, summary, 0.82 if is_news else 0.3, evidence, next_step=step, explains=explains)


def _stays(policies: list[Json], lost: Difference) -> bool:
    """Whether the policies would still select the pod with its old labels. If not, a revert lifts a quarantine."""
    now, then = labels_of(lost.workload["spec"]["template"]), labels_of(lost.undone())
    selectors = [policy["spec"].get("podSelector", {}) for policy in policies]
    return all(selects(selector, then) for selector in selectors if selects(selector, now))


def _writes_of(obj: Json) -> list[float]:
    """The times at which the object was written, beginning with its creation."""
    return [epoch_seconds(obj["metadata"]["creationTimestamp"]), *(author.at for author in authors_of(obj))]
