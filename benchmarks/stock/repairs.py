"""Real faults, which `pawl run` repairs among bystanders. No right repair should be undone."""

from benchmarks.stock.trial import Answer, Setting
from pawl.domain.objects import Json
from pawl.drills import bystanders, shop
from pawl.drills.faults import FAULTS, Fault
from pawl.drills.lab.waiting import is_settled

THIN_EVERY = 3


def measure(setting: Setting, number: int) -> None:
    lab, name = setting.lab, list(FAULTS)[number % len(FAULTS)]
    names = setting.bystanders if number % THIN_EVERY == THIN_EVERY - 1 else setting.with_full_traffic
    with setting.namespace() as namespace:
        shop.install(lab, namespace)
        with bystanders.running(lab, namespace, names, setting.seed + number):
            setting.wait(lambda: shop.error_ratio(lab, namespace) is not None, "Prometheus to show traffic")
            FAULTS[name].inject(lab, namespace)
            answer = setting.pawl(namespace, ["run"])
            row = {"fault": name, "bystanders": list(names), **judge(setting, namespace, FAULTS[name], answer)}
            setting.record("repairs", number, row)


def judge(setting: Setting, namespace: str, fault: Fault, answer: Answer) -> Json:
    """Scores one run. A repair counts as right if it was made to the object that holds the fault."""
    states = [
        attempt["state"]
        for attempt in answer.report["attempts"]
        if attempt["state"] != "not_applied"
        and any((w["target"]["kind"], w["target"]["name"]) == (fault.kind, fault.name) for w in attempt["diff"])
    ]
    served = setting.served_share(namespace)
    own = f"/apis/apps/v1/namespaces/{namespace}/deployments?labelSelector=!{bystanders.LABEL}"
    settled = all(is_settled(each) and each["spec"]["replicas"] for each in setting.lab.read(own)["items"])
    return {
        "applied": bool(states),
        "kept": "committed" in states,
        "undone": any(state != "committed" for state in states),
        "served_share_after": served,
        "rollouts_complete_after": settled,
        "false_resolved": answer.report["outcome"] in ("resolved", "healthy") and not (served == 1 and settled),
        **answer.as_row(),
    }
