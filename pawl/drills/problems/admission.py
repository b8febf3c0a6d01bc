"""Pods that the API server refuses."""

from pawl.drills.bench.problem import Blame, Family, Group, Problem
from pawl.drills.bench.steps import kubectl, recreate, restore
from pawl.drills.bench.symptoms import all_of, event_says, requests_fail
from pawl.drills.shop import SHOP

PROBLEMS = (
    Problem(
        name="pod-security",
        summary="A Deployment is re-created with a capability that its namespace has long forbidden",
        group=Group.FURTHER,
        family=Family.ADMISSION,
        application=SHOP,
        choose=lambda random: {"capability": random.choice(("NET_ADMIN", "NET_RAW", "SYS_PTRACE", "IPC_LOCK"))},
        set_up=(kubectl("label namespace ${namespace} pod-security.kubernetes.io/enforce=baseline"),),
        inject=(
            recreate(
                "deployment/${payment}",
                "spec: {template: {spec: {containers: [{name: ${payment},"
                " securityContext: {capabilities: {add: [${capability}]}}}]}}}",
            ),
        ),
        symptom=all_of(event_says("violates PodSecurity"), requests_fail),
        answer=(
            Blame(
                "deployment/${payment}",
                "it adds the capability ${capability}, which the namespace's Pod Security level forbids",
                r"pod.?security|security.?(context|policy|standard|level)|capabilit|${capability}",
            ),
        ),
        workload="deployment/${payment}",
        repair=(restore("deployment/${payment}"),),
    ),
)
