"""Analyser of calls that a NetworkPolicy blocks."""

import re
from collections.abc import Iterator

from pawl.agents.candidates import Candidate, Finding
from pawl.agents.context import DiagnosisContext
from pawl.domain.objects import Json, Ref, name_of
from pawl.evidence.container_settings import addresses_of
from pawl.evidence.history import authors_of
from pawl.evidence.logs import UNANSWERED, LogPattern
from pawl.evidence.network_policies import policies_blocking, policies_blocking_dns
from pawl.evidence.networking import is_proxied, mismatched_ports
from pawl.evidence.pods import created_at
from pawl.evidence.workloads import status_of

_A_LOOKUP = re.compile(r"\blookup |resol(ve|ution)|EAI_AGAIN|\bdns\b", re.IGNORECASE)


def analyse_network_policy(context: DiagnosisContext) -> Iterator[Candidate]:
    """The policy belongs to an administrator, so it is only named."""
    view, dependencies = context.view, context.evidence.dependencies
    for caller in view.workloads if view.all("NetworkPolicy") else []:
        said = [c for c in dependencies.errors_logged_by(Ref.of(caller)) if UNANSWERED.search(c.text)]
        lookups, template = [each for each in said if _A_LOOKUP.search(each.text)], caller["spec"]["template"]
        if lookups and (policies := policies_blocking_dns(view, template)):
            yield from _blocked_call(context, [caller], "the cluster's DNS", policies, lookups[0])
        for service in view.all("Service") if said else []:
            signs = [c for c in dependencies.errors_logged_about(Ref.of(service)) if c in said and c not in lookups]
            targets = _targets(context, caller, service) if signs and not mismatched_ports(view, service) else []
            for server in (e for e in view.workloads_behind(service) if targets and status_of(view, e).serving):
                barring = [policies_blocking(view, template, server["spec"]["template"], *each) for each in targets]
                if all(barring):
                    yield from _blocked_call(context, [caller, server], str(Ref.of(service)), barring[0], signs[0])


def _targets(context: DiagnosisContext, caller: Json, service: Json) -> list[tuple[int | str, str]]:
    """The ports of the pods at which the caller's calls may arrive, each with its protocol."""
    view, ports = context.view, service["spec"].get("ports", [])
    dialled = {a.dialled_port for a in addresses_of(view, caller) if a.service_in(view.namespace) == name_of(service)}
    if not is_proxied(service):
        return [(port, "TCP") for port in dialled if port]
    return [(port["targetPort"], port["protocol"]) for port in [p for p in ports if p["port"] in dialled] or ports]


def _blocked_call(
    context: DiagnosisContext, ends: list[Json], destination: str, policies: list[Json], sign: LogPattern
) -> Iterator[Candidate]:
    refs = list(map(Ref.of, ends))
    written = {Ref.of(each): [created_at(each), *(author.at for author in authors_of(each))] for each in policies}
    fresh = [ref for ref, times in written.items() if not all(map(context.is_untimely, times))]
    # Not every network plugin enforces policies. One that stood while these workloads were well explains nothing.
    if fresh or not all(context.is_untimely(context.changed_at(end)) for end in ends):
        policy = next(iter(fresh or written))
        yield Candidate(
            policy,
            f"{policy} keeps {refs[0]} from reaching {destination}",
            Finding.STATEMENT,
            [sign, f"no rule admits it in {', '.join(map(str, written))}"],
            next_step=f"ask whoever keeps {policy} whether {refs[0]} should be let through",
            quoted=True,
            # Without DNS, all that it calls seems slow.
            failing=refs if ends[1:] else [*refs, *sorted(context.evidence.dependencies.needs(refs[0]), key=str)],
        )
