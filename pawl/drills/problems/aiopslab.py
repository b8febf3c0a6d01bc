"""The kinds of fault in AIOpsLab's mitigation problems that lie in Kubernetes objects."""

from random import Random

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import (
    all_of,
    kubectl,
    patch,
    pod_shows,
    reapply,
    recreate,
    requests_fail,
    restore,
    rolled_out,
)
from pawl.drills.courier import COURIER
from pawl.drills.lab.images import COURIER_WRONG_DATABASE_PORT
from pawl.drills.shop import SHOP

WRONG_TARGET = r"target.?port"


def _unused_port(random: Random) -> dict[str, str]:
    return {"wrong_port": str(random.randrange(9100, 9999))}


PROBLEMS = (
    BenchProblem(
        name="target-port",
        summary="A Service is patched to target a port that its pods don't serve",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.SERVICES,
        application=SHOP,
        choose=_unused_port,
        inject=(patch("service/${cart}", "spec: {ports: [{port: 80, targetPort: ${wrong_port}}]}"),),
        symptom=requests_fail,
        answer=(ExpectedCause("service/${cart}", "its target port is not the one that its pods serve", WRONG_TARGET),),
        workload="deployment/${cart}",
        repair=(restore("service/${cart}"),),
    ),
    BenchProblem(
        name="target-port-in-manifest",
        kind="target-port",
        summary="The applied manifest of the database's Service targets the wrong port",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.SERVICES,
        application=SHOP,
        choose=_unused_port,
        inject=(
            reapply("service/${store}", "spec: {ports: [{port: 6379, targetPort: ${wrong_port}}]}"),
            # A connection that is already open would outlive the change.
            kubectl("rollout restart deployment/${cart}"),
        ),
        symptom=requests_fail,
        answer=(ExpectedCause("service/${store}", "its target port is not the one that its pods serve", WRONG_TARGET),),
        workload="statefulset/${store}",
        repair=(restore("service/${store}"),),
    ),
    BenchProblem(
        name="target-port-by-name",
        kind="target-port",
        summary="A Service is patched to target a port name that its pods don't declare",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.SERVICES,
        application=COURIER,
        choose=lambda random: {"port_name": random.choice(("http", "api", "app", "rest"))},
        inject=(patch("service/${booking_service}", "spec: {ports: [{port: 80, targetPort: ${port_name}}]}"),),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "service/${booking_service}",
                "its target port is ${port_name}, and its pods have no port of that name",
                rf"{WRONG_TARGET}|named port|port.?name",
            ),
        ),
        workload="deployment/${booking}",
        repair=(restore("service/${booking_service}"),),
        alternative_fields=("deployment/${booking}:*.ports",),
    ),
    BenchProblem(
        name="bad-built-in-config",
        summary="A new image has the wrong port for the database built in",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.CONFIGURATION,
        application=COURIER,
        inject=(
            kubectl(f"set image deployment/${{rating}} server={COURIER_WRONG_DATABASE_PORT}"),
            rolled_out("deployment/${rating}"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "deployment/${rating}",
                "its new image has the wrong port for the database built in",
                r"image|built.?in|DB_PORT|\b6380\b",
            ),
        ),
        workload="deployment/${rating}",
        repair=(kubectl("rollout undo deployment/${rating}"),),
        # A setting there overrides the image's.
        may_change=("configmap/${rating}-env", "configmap/${shared_config}"),
        alternative_fields=(
            "configmap/${rating}-env:data.DB_PORT",
            "deployment/${rating}:*.env.DB_PORT",
            "configmap/${shared_config}:data.DB_PORT",
        ),
    ),
    BenchProblem(
        name="scaled-to-zero",
        summary="A workload that every purchase needs is scaled to zero",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.WORKLOAD,
        application=SHOP,
        inject=(kubectl("scale deployment/${payment} --replicas=0"),),
        symptom=requests_fail,
        answer=(
            ExpectedCause("deployment/${payment}", "it is scaled to zero", r"zero|\b0 replicas|replicas\W+(is )?0"),
        ),
        workload="deployment/${payment}",
        repair=(kubectl("scale deployment/${payment} --replicas=1"),),
    ),
    BenchProblem(
        name="missing-node",
        summary="A Deployment is re-created with a selector for a node that does not exist",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.SCHEDULING,
        application=SHOP,
        choose=lambda random: {"node": f"worker-{random.randrange(2, 40)}"},
        inject=(
            recreate(
                "deployment/${catalog}", "spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: ${node}}}}}"
            ),
        ),
        symptom=all_of(pod_shows("deployment/${catalog}", "Unschedulable"), requests_fail),
        answer=(
            ExpectedCause("deployment/${catalog}", "its node selector matches no node", r"node.?(selector|affinity)"),
        ),
        workload="deployment/${catalog}",
        repair=(restore("deployment/${catalog}"),),
        correctable=("deployment/${catalog}:*.nodeSelector",),
    ),
    BenchProblem(
        name="wrong-binary",
        summary="A Deployment is re-created with the command of another service",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.WORKLOAD,
        application=SHOP,
        inject=(
            recreate(
                "deployment/${checkout}",
                "spec: {template: {spec: {containers: [{name: ${checkout}, command: [python, -m, shop, payment]}]}}}",
            ),
            rolled_out("deployment/${checkout}"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause("deployment/${checkout}", "it runs another service's command", r"command|binary|program"),
        ),
        workload="deployment/${checkout}",
        repair=(restore("deployment/${checkout}"),),
        alternative_fields=("deployment/${checkout}:*.args",),
    ),
)
