"""The kinds of fault in AIOpsLab's mitigation problems that lie in Kubernetes objects."""

from random import Random

from pawl.drills.bench.problem import Blame, Family, Group, Problem
from pawl.drills.bench.steps import kubectl, patch, reapply, recreate, restore
from pawl.drills.bench.symptoms import all_of, pod_shows, requests_fail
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
        ),
        symptom=requests_fail,
        answer=(Blame("deployment/${checkout}", "it runs another service's command", r"command|binary|program"),),
        workload="deployment/${checkout}",
        repair=(restore("deployment/${checkout}"),),
    ),
)
