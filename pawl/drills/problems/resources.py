"""Too little memory, too little CPU and too few connections."""

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of, kubectl, patch, pod_shows, recreate, requests_fail, restore, rolled_out
from pawl.drills.courier import COURIER
from pawl.drills.shop import SHOP

RESTART_RATING = kubectl("rollout restart deployment/${rating}")

PROBLEMS = (
    BenchProblem(
        name="memory-limit",
        summary="A Deployment is re-created with less memory than it needs to start",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.RESOURCES,
        application=SHOP,
        choose=lambda random: {"memory": f"{random.randrange(10, 13)}Mi"},
        inject=(
            recreate(
                "deployment/${cart}",
                "spec: {template: {spec: {containers: [{name: ${cart},"
                " resources: {requests: {memory: ${memory}}, limits: {memory: ${memory}}}}]}}}",
            ),
        ),
        # The runtime can miss the kernel's notice, and then reports only the exit code.
        symptom=all_of(pod_shows("deployment/${cart}", 'OOMKilled|"exitCode": 137'), requests_fail),
        answer=(ExpectedCause("deployment/${cart}", "its memory limit of ${memory} is too low", r"memory|\bOOM"),),
        workload="deployment/${cart}",
        repair=(restore("deployment/${cart}"),),
    ),
    BenchProblem(
        name="cpu-throttling",
        summary="A service that does real work is given a CPU limit far below its use",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.RESOURCES,
        application=COURIER,
        choose=lambda random: {"cpu": f"{random.choice((30, 35, 40))}m"},
        set_up=(
            patch("configmap/${rating}-env", "data: {SIGNING_ROUNDS: '80000'}"),
            RESTART_RATING,
            rolled_out("deployment/${rating}"),
        ),
        inject=(kubectl("set resources deployment/${rating} --limits=cpu=${cpu}"), rolled_out("deployment/${rating}")),
        symptom=requests_fail,
        answer=(ExpectedCause("deployment/${rating}", "its CPU limit of ${cpu} throttles it", r"\bcpu|throttl"),),
        workload="deployment/${rating}",
        repair=(kubectl("rollout undo deployment/${rating}"),),
        innocent=("configmap/${rating}-env:data.SIGNING_ROUNDS",),
    ),
    BenchProblem(
        name="exhausted-connections",
        summary="One client's pool is made larger than the database's limit on connections",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.RESOURCES,
        application=COURIER,
        choose=lambda random: {"pool": str(random.choice((150, 200, 250, 256)))},
        inject=(
            patch("configmap/${rating}-env", "data: {DB_POOL_SIZE: '${pool}'}"),
            RESTART_RATING,
            rolled_out("deployment/${rating}"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "configmap/${rating}-env",
                "its DB_POOL_SIZE of ${pool} takes every connection that the database allows",
                r"pool|max.?clients|number of clients"
                r"|^(?=.*connections?\b)(?=.*(exhaust|limit|too many|\bmax|(use[sd]?|using) up|out of))",
                alternatives=("deployment/${rating}",),
            ),
        ),
        workload="deployment/${rating}",
        repair=(restore("configmap/${rating}-env"), RESTART_RATING),
        may_change=("configmap/${database}-conf", "statefulset/${database}"),
        alternative_fields=(
            "deployment/${rating}:*.env.DB_POOL_SIZE",
            "configmap/${database}-conf:data.valkey.conf.maxclients",
        ),
    ),
)
