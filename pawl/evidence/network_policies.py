"""Which NetworkPolicies block a call, as far as pod templates tell."""

import json
import re

from pawl.domain.objects import Json, dig, labels_of, running_containers, selector_keys, selects
from pawl.evidence.cluster_state import ClusterState

NAMESPACE_LABEL = "kubernetes.io/metadata.name"
DNS_PORTS: set[int | str] = {53, "dns", 5353}
"""5353 is OpenShift's."""
_ON_PODS_ALONE = re.compile(r"kubernetes\.io/pod-(name|index)|pod-template-hash|controller-revision-hash")


def policies_blocking(view: ClusterState, caller: Json, server: Json, target: int | str, protocol: str) -> list[Json]:
    """The NetworkPolicies that block one pod template from a port of another. Empty where that is uncertain."""
    if _is_undecidable(view, caller, server):
        return []
    names = _names_for(server, target, protocol)
    for direction, side, own, other in (("Egress", "to", caller, server), ("Ingress", "from", server, caller)):
        policies = _isolating(view, own, direction)
        open_to = [rule.get(side) for rule in _rules(policies, direction) if _allows_port(rule, names, protocol)]
        if policies and not any(_may_include(peers, view.namespace, other) for peers in open_to):
            return policies
    return []


def policies_blocking_dns(view: ClusterState, caller: Json) -> list[Json]:
    """The NetworkPolicies that block a pod template from the cluster's DNS."""

    def reaches_dns(rule: Json) -> bool:
        leaves_the_namespace = not rule.get("to") or any({*peer} - {"podSelector"} for peer in rule["to"])
        return _allows_port(rule, DNS_PORTS, "UDP") and (leaves_the_namespace or view.namespace == "kube-system")

    policies = [] if _is_undecidable(view, caller) else _isolating(view, caller, "Egress")
    return [] if any(map(reaches_dns, _rules(policies, "Egress"))) else policies


def _is_undecidable(view: ClusterState, *templates: Json) -> bool:
    """Whether pod templates are not enough to evaluate the policies.

    Each network plugin treats `hostNetwork` in its own way, and some labels exist only on the pods.
    """
    specs = json.dumps([policy["spec"] for policy in view.all("NetworkPolicy")])
    return any(dig(each, "spec", "hostNetwork") for each in templates) or bool(_ON_PODS_ALONE.search(specs))


def _isolating(view: ClusterState, template: Json, direction: str) -> list[Json]:
    return [
        policy
        for policy in view.all("NetworkPolicy")
        if direction in policy["spec"]["policyTypes"]
        and selects(policy["spec"].get("podSelector", {}), labels_of(template))
    ]


def _rules(policies: list[Json], direction: str) -> list[Json]:
    return [rule for policy in policies for rule in policy["spec"].get(direction.lower(), [])]


def _names_for(server: Json, target: int | str, protocol: str) -> set[int | str]:
    """A port's number and name. A policy may use the one where the Service uses the other."""
    ports = [port for container in running_containers(server["spec"]) for port in container.get("ports", [])]
    aliases = [{port["containerPort"], port.get("name", "")} for port in ports if port["protocol"] == protocol]
    return next((names for names in aliases if target in names), {target})


def _allows_port(rule: Json, names: set[int | str], protocol: str) -> bool:
    def covers(entry: Json) -> bool:
        if "endPort" in entry:
            return any(isinstance(name, int) and entry["port"] <= name <= entry["endPort"] for name in names)
        return "port" not in entry or entry["port"] in names

    return not rule.get("ports") or any(covers(entry) for entry in rule["ports"] if entry["protocol"] == protocol)


def _may_include(peers: list[Json] | None, namespace: str, template: Json) -> bool:
    """Whether a rule's peers may include the pod.

    An `ipBlock` may hold the pod's address, and the namespace may have labels that Pawl has not read, so both count.
    """

    def may_be_here(selector: Json) -> bool:
        return bool({*selector_keys(selector)} - {NAMESPACE_LABEL}) or selects(selector, {NAMESPACE_LABEL: namespace})

    return not peers or any(
        may_be_here(peer.get("namespaceSelector", {})) and selects(peer.get("podSelector", {}), labels_of(template))
        for peer in peers
    )
