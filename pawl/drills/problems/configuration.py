"""Faults in ConfigMaps."""

import json

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.bench.steps import all_of, delete_pods, pod_shows, reapply, requests_fail, restore
from pawl.drills.courier import COURIER
from pawl.drills.shop import SHOP


def _rename(target: str, name: str) -> Step:
    def step(fixture: Fixture) -> None:
        renamed = {**fixture.get(target), "metadata": {"name": fixture.fill(name)}}
        fixture.kubectl(fixture.application.install, "-f", "-", stdin=json.dumps(renamed))
        fixture.kubectl("delete", fixture.fill(target))

    return step


PROBLEMS = (
    BenchProblem(
        name="missing-configmap",
        summary="A ConfigMap is renamed, and the next pod still asks for it by its old name",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=COURIER,
        choose=lambda random: {"suffix": random.choice(("config", "settings", "env-v2", "runtime"))},
        # Renamed rather than only deleted, so that its contents can still be found.
        inject=(_rename("configmap/${worker}-env", "${worker}-${suffix}"), delete_pods("deployment/${worker}")),
        symptom=all_of(pod_shows("deployment/${worker}", "CreateContainerConfigError"), requests_fail),
        answer=(
            ExpectedCause(
                "configmap/${worker}-env",
                "the ConfigMap was renamed, and ${worker} still refers to its old name",
                r"renamed|missing|delet|removed|not found|(not|n't|no longer|non).?exist|absent|\bgone|no such",
                alternatives=("deployment/${worker}",),
            ),
        ),
        workload="deployment/${worker}",
        repair=(restore("configmap/${worker}-env"),),
        alternative_fields=("deployment/${worker}:*.envFrom.*.configMapRef.name",),
    ),
    BenchProblem(
        name="feature-flag",
        summary="An applied manifest turns on a flag whose code fails every charge",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=SHOP,
        inject=(reapply("configmap/${payment}-flags", "data: {minor_units: 'true'}"),),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "configmap/${payment}-flags",
                "the flag minor_units is on, and ${payment} cannot parse amounts with it",
                # The ConfigMap's own name, which ends in "-flags", explains nothing.
                r"minor.?units|feature.?(flag|toggle)|(?<!-)\bflag\b",
            ),
        ),
        workload="deployment/${payment}",
        repair=(restore("configmap/${payment}-flags"),),
    ),
)
