"""Pods whose DNS settings hide the cluster's Services from them."""

import re
from collections.abc import Iterator

from pawl.actions.k8s.dns_set import DnsSet
from pawl.agents.case import Case
from pawl.agents.mending import about, lately_changed, template_cause
from pawl.domain.objects import Json, Ref, pod_spec_of
from pawl.domain.plans import Cause
from pawl.sensing.settings import addresses_of

NO_SUCH_NAME = re.compile(
    r"not known|no such host|name resolution|ENOTFOUND|EAI_AGAIN|NXDOMAIN|UnknownHost|gaierror|host not found"
    r"|(?:not|n't|unable to|failed to) (?:be )?resolve|\blookup \S+ on ",
    re.IGNORECASE,
)
DNS_SETTINGS = about("dnsPolicy", "dnsConfig", "hostNetwork", "hostAliases")


def analyse_dns(case: Case) -> Iterator[Cause]:
    """Finds pods whose DNS settings keep them from resolving the cluster's Services."""
    view = case.view
    for workload in filter(case.said_by, view.workloads):
        if any(address.service_in(view.namespace) for address in addresses_of(view, workload)):
            yield from _dns_cause(case, workload)


def _dns_cause(case: Case, workload: Json) -> Iterator[Cause]:
    ref, spec = Ref.of(workload), pod_spec_of(workload)
    policy = spec.get("dnsPolicy", "ClusterFirst")
    right = "ClusterFirstWithHostNet" if spec.get("hostNetwork") else "ClusterFirst"
    bypasses_the_cluster = policy not in (right, "ClusterFirstWithHostNet")
    changed = lately_changed(case, workload, DNS_SETTINGS)
    unresolved = [line for line in case.said_by(workload) if NO_SUCH_NAME.search(line)]
    if sum([bypasses_the_cluster, changed, bool(unresolved)]) < 2:
        return
    action = DnsSet.model_validate({"policy": right, **({"config": None} if policy == "None" else {})})
    own = ", with a DNS configuration of its own" if "dnsConfig" in spec else ""
    yield template_cause(
        case,
        workload,
        f"{ref} {'cannot' if unresolved else 'may not'} resolve the names of Services: its DNS policy is {policy}{own}",
        0.55 + 0.3 * bool(unresolved) + 0.1 * changed,
        [f"{ref} logged: {line}" for line in unresolved[:1]],
        DNS_SETTINGS,
        [(f"have {ref} use the cluster's DNS", action.on(ref))],
    )
