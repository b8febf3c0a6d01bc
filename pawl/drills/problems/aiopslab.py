"""The kinds of fault in AIOpsLab's mitigation problems that lie in Kubernetes objects."""

from random import Random

from pawl.drills.bench.problem import Blame, Family, Group, Problem
from pawl.drills.bench.steps import kubectl, patch, reapply, recreate, restore, rolled_out
from pawl.drills.bench.symptoms import all_of, pod_shows, requests_fail
from pawl.drills.courier import COURIER
from pawl.drills.lab.images import COURIER_WRONG_DATABASE_PORT
from pawl.drills.shop import SHOP

WRONG_TARGET = r"target.?port"


def _unused_port(random: Random) -> dict[str, str]:
    return {"wrong_port": str(random.randrange(9100, 9999))}


PROBLEMS = (
    Problem(
        name="target-port",
        summary="A Service is patched to target a port that its pods don't serve",
        group=Group.AIOPSLAB,
        family=Family.SERVICES,
        application=SHOP,
        choose=_unused_port,
        inject=(patch("service/${cart}", "spec: {ports: [{port: 80, targetPort: ${wrong_port}}]}"),),
        symptom=requests_fail,
        answer=(Blame("service/${cart}", "its target port is not the one that its pods serve", WRONG_TARGET),),
        workload="deployment/${cart}",
        repair=(restore("service/${cart}"),),
    ),
    Problem(
        name="target-port-in-manifest",
        kind="target-port",
        summary="The applied manifest of the database's Service targets the wrong port",
        group=Group.AIOPSLAB,
        family=Family.SERVICES,
        application=SHOP,
        choose=_unused_port,
        inject=(
            reapply("service/${store}", "spec: {ports: [{port: 6379, targetPort: ${wrong_port}}]}"),
            # A connection that is already open would outlive the change.
            kubectl("rollout restart deployment/${cart}"),
        ),
        symptom=requests_fail,
        answer=(Blame("service/${store}", "its target port is not the one that its pods serve", WRONG_TARGET),),
        workload="statefulset/${store}",
        repair=(restore("service/${store}"),),
    ),
    Problem(
        name="target-port-by-name",
        kind="target-port",
        summary="A Service is patched to target a port name that its pods don't declare",
        group=Group.AIOPSLAB,
        family=Family.SERVICES,
        application=COURIER,
        choose=lambda random: {"port_name": random.choice(("http", "api", "app", "rest"))},
        inject=(patch("service/${booking_service}", "spec: {ports: [{port: 80, targetPort: ${port_name}}]}"),),
        symptom=requests_fail,
        answer=(
            Blame(
                "service/${booking_service}",
                "its target port is ${port_name}, and its pods have no port of that name",
                rf"{WRONG_TARGET}|named port|port.?name",
            ),
        ),
        workload="deployment/${booking}",
        repair=(restore("service/${booking_service}"),),
        alternative_fields=("deployment/${booking}:*.ports",),
    ),
    Problem(
        name="bad-built-in-config",
        summary="A new image has the wrong port for the database built in",
        group=Group.AIOPSLAB,
        family=Family.CONFIGURATION,
        application=COURIER,
        inject=(
            kubectl(f"set image deployment/${{rating}} server={COURIER_WRONG_DATABASE_PORT}"),
            rolled_out("deployment/${rating}"),
        ),
        symptom=requests_fail,
        answer=(
            Blame(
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
    Problem(
        name="scaled-to-zero",
        summary="A workload that every purchase needs is scaled to zero",
        group=Group.AIOPSLAB,
        family=Family.WORKLOAD,
        application=SHOP,
        inject=(kubectl("scale deployment/${payment} --replicas=0"),),
        symptom=requests_fail,
        answer=(Blame("deployment/${payment}", "it is scaled to zero", r"zero|\b0 replicas|replicas\W+(is )?0"),),
        workload="deployment/${payment}",
        repair=(kubectl("scale deployment/${payment} --replicas=1"),),
    ),
    Problem(
        name="missing-node",
        summary="A Deployment is re-created with a selector for a node that does not exist",
        group=Group.AIOPSLAB,
        family=Family.SCHEDULING,
        application=SHOP,
        choose=lambda random: {"node": f"worker-{random.randrange(2, 40)}"},
        inject=(
            recreate(
                "deployment/${catalog}", "spec: {template: {spec: {nodeSelector: {kubernetes.io/hostname: ${node}}}}}"
            ),
        ),
        symptom=all_of(pod_shows("deployment/${catalog}", "Unschedulable"), requests_fail),
        answer=(Blame("deployment/${catalog}", "its node selector matches no node", r"node.?(selector|affinity)"),),
        workload="deployment/${catalog}",
        repair=(restore("deployment/${catalog}"),),
        correctable=("deployment/${catalog}:*.nodeSelector",),
    ),
    Problem(
        name="wrong-binary",
        summary="A Deployment is re-created with the command of another service",
        group=Group.AIOPSLAB,
        family=Family.WORKLOAD,
        application=SHOP,
        inject=(
            recreate(
                "deployment/${checkout}",
                "spec: {template: {spec: {containers: [{name: ${checkout}, command: [python, -m, shop, payment]}]}}}",
            ),
            rolled_out("deployment/${checkout}"),
        ),
        symptom=requests_fail,
        answer=(Blame("deployment/${checkout}", "it runs another service's command", r"command|binary|program"),),
        workload="deployment/${checkout}",
        repair=(restore("deployment/${checkout}"),),
        alternative_fields=("deployment/${checkout}:*.args",),
    ),
)
