"""Faults in how one service finds another."""

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import kubectl, patch, reapply, requests_fail, restore
from pawl.drills.courier import COURIER
from pawl.drills.shop import SHOP

PROBLEMS = (
    BenchProblem(
        name="wrong-selector",
        summary="A Service with no last-applied manifest is patched to select a label that no pod has",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=COURIER,
        choose=lambda random: {"component": random.choice(("server", "service", "internal", "app"))},
        inject=(patch("service/${rating_service}", "spec: {selector: {app.kubernetes.io/component: ${component}}}"),),
        symptom=requests_fail,
        answer=(
            ExpectedCause("service/${rating_service}", "its selector matches no pod", r"select|\blabels?\b.*match"),
        ),
        workload="deployment/${rating}",
        repair=(restore("service/${rating_service}"),),
    ),
    BenchProblem(
        name="deleted-service",
        summary="A Service that every purchase needs is deleted",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=SHOP,
        inject=(kubectl("delete service/${payment}"),),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "service/${payment}",
                "the Service was deleted, so its name does not resolve",
                r"missing|delet|removed|(not|n't|no longer|non).?exist|absent|\bgone|\bno (such )?(\S+ )?service",
            ),
        ),
        workload="deployment/${payment}",
        repair=(restore("service/${payment}"),),
    ),
    BenchProblem(
        name="wrong-dns-policy",
        summary="An applied manifest gives a Deployment the node's resolver, which knows no Service",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=SHOP,
        inject=(reapply("deployment/${frontend}", "spec: {template: {spec: {dnsPolicy: Default}}}"),),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "deployment/${frontend}",
                "its DNS policy bypasses the cluster's DNS",
                r"dns.?(policy|config|setting)|ClusterFirst|(node|host)'s (dns|resolver|name.?server)",
            ),
        ),
        workload="deployment/${frontend}",
        repair=(restore("deployment/${frontend}"),),
    ),
)
