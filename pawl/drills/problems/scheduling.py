"""Pods that no node will take."""

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of, delete_pods, kubectl, patch, pod_shows, recreate, requests_fail, restore
from pawl.drills.courier import COURIER
from pawl.drills.shop import SHOP

ONE_POD_A_NODE = """
spec:
  template:
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app.kubernetes.io/name: ${booking}}}
"""


def _name_the_node(fixture: Fixture) -> None:
    """Records the node's name. It depends on the lab's provider, so `choose` can give only a placeholder."""
    fixture.values["node"] = fixture.pods_of("deployment/${cart}")[0]["spec"]["nodeName"]


PROBLEMS = (
    BenchProblem(
        name="request-too-large",
        summary="A Deployment is re-created with its memory in Gi where Mi was meant",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SCHEDULING,
        application=SHOP,
        choose=lambda random: {"memory": f"{random.choice((512, 640, 768))}Gi"},
        inject=(
            recreate(
                "deployment/${checkout}",
                "spec: {template: {spec: {containers: [{name: ${checkout},"
                " resources: {requests: {memory: ${memory}}, limits: {memory: ${memory}}}}]}}}",
            ),
        ),
        symptom=all_of(pod_shows("deployment/${checkout}", "Insufficient memory"), requests_fail),
        answer=(
            ExpectedCause(
                "deployment/${checkout}",
                "it requests ${memory} of memory, more than any node has",
                r"${memory}|resource.?request|^(?=.*memory)(?=.*(request|\bask|insufficient|enough|more|exceed))",
            ),
        ),
        workload="deployment/${checkout}",
        repair=(restore("deployment/${checkout}"),),
    ),
    BenchProblem(
        name="anti-affinity",
        summary="A rollout is stuck because each replica now demands a node of its own",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SCHEDULING,
        application=COURIER,
        inject=(patch("deployment/${booking}", ONE_POD_A_NODE),),
        symptom=pod_shows("deployment/${booking}", "anti-affinity"),
        answer=(
            ExpectedCause(
                "deployment/${booking}",
                "its required anti-affinity needs more nodes than there are",
                r"affinity|(separate|different|distinct|own) nodes?|node of (its|their) own",
            ),
        ),
        workload="deployment/${booking}",
        repair=(kubectl("rollout undo deployment/${booking}"),),
        alternative_fields=("deployment/${booking}:*.podAntiAffinity",),
    ),
    BenchProblem(
        name="cordoned-node",
        summary="The only node is left cordoned, and a pod that goes cannot be replaced",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SCHEDULING,
        application=SHOP,
        choose=lambda random: {"node": "the-node"},
        set_up=(_name_the_node,),
        inject=(kubectl("cordon ${node}"), delete_pods("deployment/${cart}")),
        symptom=all_of(pod_shows("deployment/${cart}", "Unschedulable"), requests_fail),
        answer=(
            ExpectedCause(
                "node/${node}",
                "the node is cordoned",
                r"cordon|scheduling.?(is )?disabled|(marked|set)( as)? unschedulable|spec\.unschedulable"
                r"|(node(\(s\))?|${node}|\bit) (is|was|were) unschedulable|unschedulable node",
            ),
        ),
        workload="deployment/${cart}",
        repair=(kubectl("uncordon ${node}"),),
        alone=True,
    ),
)
