"""Pods that the API server refuses."""

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of, event_says, kubectl, recreate, requests_fail, restore
from pawl.drills.shop import SHOP

PROBLEMS = (
    BenchProblem(
        name="pod-security",
        summary="A Deployment is re-created with a capability that its namespace has long forbidden",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.ADMISSION,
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
            ExpectedCause(
                "deployment/${payment}",
                "it adds the capability ${capability}, which the namespace's Pod Security level forbids",
                r"pod.?security|security.?(context|policy|standard|level)|capabilit|${capability}",
            ),
        ),
        workload="deployment/${payment}",
        repair=(restore("deployment/${payment}"),),
    ),
)
