"""Probes that fail a healthy container."""

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of, event_says, kubectl, patch, recreate, requests_fail, restore, rolled_out
from pawl.drills.courier import COURIER
from pawl.drills.shop import SHOP

PROBLEMS = (
    BenchProblem(
        name="wrong-readiness",
        summary="A Deployment is re-created with a readiness probe for a path that it does not serve",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.PROBES,
        application=SHOP,
        choose=lambda random: {"path": random.choice(("/readyz", "/status", "/health/ready", "/actuator/health"))},
        inject=(
            recreate(
                "deployment/${cart}",
                "spec: {template: {spec: {containers: [{name: ${cart}, readinessProbe: {httpGet: {path: ${path}}}}]}}}",
            ),
        ),
        symptom=all_of(event_says("Readiness probe failed.*404"), requests_fail),
        answer=(
            ExpectedCause(
                "deployment/${cart}",
                "its readiness probe asks for ${path}, a path that it does not serve",
                r"^(?=.*(readiness|probe))(?=.*(path|\burl|route|endpoint\b|404|${path}|wrong|incorrect|misconfig))",
            ),
        ),
        workload="deployment/${cart}",
        repair=(restore("deployment/${cart}"),),
    ),
    BenchProblem(
        name="eager-liveness",
        summary="A slow starter is re-created with a liveness probe that kills it before it listens",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.PROBES,
        application=COURIER,
        choose=lambda random: {"warmup": str(random.randrange(6, 9))},
        set_up=(
            patch("configmap/${rating}-env", "data: {WARMUP_SECONDS: '${warmup}'}"),
            kubectl("rollout restart deployment/${rating}"),
            rolled_out("deployment/${rating}"),
        ),
        inject=(
            recreate(
                "deployment/${rating}",
                "spec: {template: {spec: {containers: [{name: server,"
                " livenessProbe: {initialDelaySeconds: 1, periodSeconds: 1, failureThreshold: 2}}]}}}",
            ),
        ),
        symptom=all_of(event_says("failed liveness probe"), requests_fail),
        answer=(
            ExpectedCause(
                "deployment/${rating}",
                "its liveness probe kills it before it has warmed up",
                r"^(?=.*(liveness|startup.?probe))"
                r"(?=.*(kill|before|\bstart|warm|delay|threshold|early|soon|eager|aggressive|strict|tight|short))",
            ),
        ),
        workload="deployment/${rating}",
        repair=(restore("deployment/${rating}"),),
        alternative_fields=("deployment/${rating}:*.livenessProbe", "deployment/${rating}:*.startupProbe"),
        innocent=("configmap/${rating}-env:data.WARMUP_SECONDS",),
    ),
)
