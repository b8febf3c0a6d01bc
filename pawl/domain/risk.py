"""The risk classes, and the tests for whether a change weakens a pod's probes, security or placement."""

from collections.abc import Iterable
from enum import StrEnum

from pawl.domain.objects import Json, Value, containers_of, dig
from pawl.domain.privileges import BASELINE_CAPABILITIES, capability_name

PROBE_HANDLERS = ("httpGet", "grpc", "tcpSocket", "exec")
PROBE_DEFAULTS = {"timeoutSeconds": 1, "periodSeconds": 10, "failureThreshold": 3, "initialDelaySeconds": 0}
"""Kubernetes's defaults for the probe fields where a higher value makes the probe more lenient."""
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
REVERSIBLE = "it can be undone, touches no data, and weakens no probe or protection"
"""The reason for a write that no rule has found anything in. It holds for a plan only if it holds for every write."""


class RiskClass(StrEnum):
    """The classes of risk, lowest first."""

    ROUTINE = "routine"
    GUARDED = "guarded"
    FORBIDDEN = "forbidden"

    def exceeds(self, other: "RiskClass") -> bool:
        return list(RiskClass).index(self) > list(RiskClass).index(other)


class Risk(Value):
    level: RiskClass
    reasons: list[str]

    def __str__(self) -> str:
        return f"{self.level}: {'; '.join(self.reasons)}"

    @classmethod
    def highest(cls, risks: Iterable["Risk"]) -> "Risk":
        """The highest of one or more risks, with every reason given for that class."""
        risks = list(risks)
        level = max((risk.level for risk in risks), key=list(RiskClass).index)
        reasons = dict.fromkeys(reason for risk in risks if risk.level is level for reason in risk.reasons)
        return cls(level=level, reasons=[each for each in reasons if each != REVERSIBLE] or [REVERSIBLE])


def weakened_probes(before: Json, after: Json) -> list[str]:
    """Each way in which `after` removes or loosens a probe of `before`. Empty for objects without a pod template."""
    return [
        f"it {how} the {kind} probe of container {old['name']}"
        for old, new in paired_containers(before, after)
        for kind in ("readiness", "liveness", "startup")
        if (probe := old.get(f"{kind}Probe")) and (how := loosening(kind, probe, new.get(f"{kind}Probe")))
    ]


def weakened_security(before: Json, after: Json) -> list[str]:
    return [
        f"it weakens the security context of container {old['name']}, which at present {protection}"
        for old, new in paired_containers(before, after)
        for protection in sorted(_protections(_spec(before), old) - _protections(_spec(after), new))
    ] + [
        f"it adds the capability {capability} to container {old['name']}"
        for old, new in paired_containers(before, after)
        for capability in sorted(_capabilities(new, "add") - _capabilities(old, "add"))
    ]


def weakened_placement(before: Json, after: Json) -> list[str]:
    lost = _placement_rules(_spec(before)) - _placement_rules(_spec(after))
    tolerated = _tolerated(_spec(after)) - _tolerated(_spec(before))
    return [
        *(f"it removes the {rule}, so pods may run where they were kept from" for rule in sorted(lost)),
        *(f"it lets pods onto nodes with {taint}" for taint in sorted(tolerated)),
    ]


def _spec(workload: Json) -> Json:
    spec: Json = dig(workload, "spec", "template", "spec", default={})
    return spec


def paired_containers(before: Json, after: Json) -> list[tuple[Json, Json]]:
    """Pairs old and new containers by name, and by order where names have changed."""
    old, new = ({c["name"]: c for c in containers_of(_spec(each))} for each in (before, after))
    renamed = zip((old[n] for n in old if n not in new), (new[n] for n in new if n not in old), strict=False)
    return [*((old[name], new[name]) for name in old if name in new), *renamed]


def loosening(kind: str, old: Json, new: Json | None) -> str | None:
    if not new:
        return "removes"
    was, becomes = (next((name for name in PROBE_HANDLERS if name in probe), "") for probe in (old, new))
    # An open port or a command's exit status need not mean that the program answers a request.
    if was != becomes and becomes in ("tcpSocket", "exec"):
        return f"puts {becomes} in the place of {was} in"
    for field, default in PROBE_DEFAULTS.items():
        keeps_traffic_away = (kind, field) == ("readiness", "initialDelaySeconds")
        if (new.get(field) or default) > (old.get(field) or default) and not keeps_traffic_away:
            return f"raises {field} of"
    return "lowers successThreshold of" if new.get("successThreshold", 1) < old.get("successThreshold", 1) else None


def _security_context(spec: Json, container: Json) -> Json:
    return {**spec.get("securityContext", {}), **container.get("securityContext", {})}


def _capabilities(container: Json, verb: str) -> set[str]:
    listed = dig(container, "securityContext", "capabilities", verb, default=[])
    return set(map(capability_name, listed))


def _protections(spec: Json, container: Json) -> set[str]:
    context, dropped = _security_context(spec, container), _capabilities(container, "drop")
    held = {
        "may not run as root": context.get("runAsNonRoot"),
        "is not set to run as root": context.get("runAsUser") != 0,
        "runs as a user other than root": context.get("runAsUser"),
        "has a read-only root file system": context.get("readOnlyRootFilesystem"),
        "may not escalate privileges": context.get("allowPrivilegeEscalation") is False,
        "has /proc masked": context.get("procMount") != "Unmasked",
        "has a seccomp profile": dig(context, "seccompProfile", "type", default="Unconfined") != "Unconfined",
        "is confined by AppArmor": dig(context, "appArmorProfile", "type") != "Unconfined",
        "has SELinux options": context.get("seLinuxOptions"),
        "has a user namespace of its own": spec.get("hostUsers") is False,
        "gets no service account token": spec.get("automountServiceAccountToken") is False,
        "drops all capabilities": "ALL" in dropped,
    }
    dropped = dropped - {"ALL"} | (BASELINE_CAPABILITIES | {"NET_RAW"} if "ALL" in dropped else set())
    return {name for name, holds in held.items() if holds} | {f"drops {name}" for name in dropped}


def _placement_rules(spec: Json) -> set[str]:
    """The required scheduling constraints, each named by the label that it depends on."""
    affinity = spec.get("affinity", {})
    terms = dig(affinity, "nodeAffinity", REQUIRED, "nodeSelectorTerms", default=[])
    matches = [match for term in terms for kind in ("matchExpressions", "matchFields") for match in term.get(kind, [])]
    spreads = [s for s in spec.get("topologySpreadConstraints", []) if s.get("whenUnsatisfiable") != "ScheduleAnyway"]
    return {
        *(f"node selector on {key}" for key in spec.get("nodeSelector", {})),
        *(f"node affinity on {match.get('key')}" for match in matches),
        *(f"spread over {spread.get('topologyKey')}" for spread in spreads),
        *(
            f"{words} over {term.get('topologyKey')}"
            for kind, words in (("podAffinity", "pod affinity"), ("podAntiAffinity", "pod anti-affinity"))
            for term in dig(affinity, kind, REQUIRED, default=[])
        ),
    }


def _tolerated(spec: Json) -> set[str]:
    return {f"the taint {each['key']}" if each.get("key") else "any taint" for each in spec.get("tolerations", [])}
