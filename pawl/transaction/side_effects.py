"""Classes and checks what the revert of a commit changes besides the wanted diff, as if Pawl wrote it."""

from collections.abc import Mapping
from dataclasses import replace

from pawl.actions.risk_table import risk_of
from pawl.config import Writes
from pawl.domain.diff import full_diff
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Json, Ref
from pawl.domain.plans import ActionCall, Step, Write
from pawl.domain.risk import Risk, RiskClass
from pawl.evidence.evidence import Evidence
from pawl.tools.kube.resources import RESOURCES, is_namespaced
from pawl.transaction.write_policy import check_target


def risk_of_side_effects(
    policy: Writes, evidence: Evidence, effects: Mapping[Ref, tuple[Json | None, Json | None]]
) -> Risk:
    """`effects` has each object before and after. Raises RefusedError if nobody may approve one of them."""
    risks = [Risk(level=RiskClass.GUARDED, reasons=["the revert changes more than the diff shows"])]
    for ref, (old, new) in effects.items():
        is_global = ref.group_kind in RESOURCES and not is_namespaced(ref.group_kind)
        target = Ref.to(ref.group_kind, "" if is_global else ref.namespace or evidence.view.namespace, ref.name)
        try:
            check_target(policy, evidence.view.namespace, target)
            risks.append(risk := _risk_of(evidence, target, old, new))
            if risk.level is RiskClass.FORBIDDEN:
                raise RefusedError(f"that is {risk}")
        except RefusedError as error:
            raise RefusedError(f"the revert would also change {target}, and {error}") from error
    return Risk.highest(risks)


def _risk_of(evidence: Evidence, target: Ref, old: Json | None, new: Json | None) -> Risk:
    if new is None:
        raise RefusedError("the sync could delete it, which Pawl never proposes")
    new = _placed(new, target)
    try:
        write = Write(verb="create", target=target, body=new)
        if old:
            write = Write(verb="patch", target=target, changes=full_diff(old, new))
        if old and target not in evidence.view.objects:
            evidence = replace(evidence, view=evidence.view.including([_placed(old, target)]))
        return risk_of(evidence, Step(call=ActionCall(action="k8s.patch", target=target), writes=[write]), write)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise RefusedError("Pawl cannot class that change, since its manifest does not fit the cluster") from error


def _placed(obj: Json, target: Ref) -> Json:
    return obj | {"metadata": obj["metadata"] | {"namespace": target.namespace}}
