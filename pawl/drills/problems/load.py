"""More work than a service can do, with every pod ready."""

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import kubectl, patch, requests_fail, restore, rolled_out
from pawl.drills.courier import COURIER

RESTART_BOOKING = kubectl("rollout restart deployment/${booking}")

PROBLEMS = (
    BenchProblem(
        name="traffic-surge",
        summary="Customers arrive faster than one service can take them",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.LOAD,
        application=COURIER,
        # One replica then serves 8 a second, so a surge that costs little CPU is enough.
        set_up=(
            patch("configmap/${rating}-env", "data: {CARRIER_LOOKUP_MS: '250'}"),
            kubectl("rollout restart deployment/${rating}"),
            rolled_out("deployment/${rating}"),
        ),
        inject=(
            patch("configmap/${customers}-env", "data: {ARRIVALS_PER_SECOND: '10'}"),
            kubectl("rollout restart deployment/${customers}"),
            rolled_out("deployment/${customers}"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "deployment/${rating}",
                "it lacks the capacity for a surge in traffic",
                r"surge|spike|overload|overwhelm|saturat|capacity|under.?provision|keep up|too few|handlers"
                r"|(traffic|\bload|demand|request rate)\b.{0,30}(\brose|risen|grew|grown|increas|exceed|quadrupl)"
                r"|(more|higher|increased?( in)?|rise in|too much) (traffic|load|demand)",
            ),
        ),
        workload="deployment/${rating}",
        repair=(kubectl("scale deployment/${rating} --replicas=3"),),
        may_change=("configmap/${rating}-env",),
        relapse=2,
        repair_fields=("deployment/${rating}:spec.replicas",),
        alternative_fields=("configmap/${rating}-env:data.MAX_HANDLERS", "deployment/${rating}:*.env.MAX_HANDLERS"),
        innocent=("configmap/${rating}-env:data.CARRIER_LOOKUP_MS",),
    ),
    BenchProblem(
        name="lock-contention",
        summary="Each booking holds a shared lock for so long that more replicas would not help",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.LOAD,
        application=COURIER,
        choose=lambda random: {"hold": str(random.choice((450, 500, 550, 600)))},
        inject=(
            patch("configmap/${booking}-env", "data: {LOCK_HOLD_MS: '${hold}'}"),
            RESTART_BOOKING,
            rolled_out("deployment/${booking}"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "configmap/${booking}-env",
                "its LOCK_HOLD_MS of ${hold} makes bookings time out waiting for one lock",
                r"\block|contention",
                alternatives=("deployment/${booking}",),
            ),
        ),
        workload="deployment/${booking}",
        repair=(restore("configmap/${booking}-env"), RESTART_BOOKING),
        alternative_fields=("deployment/${booking}:*.env.LOCK_HOLD_MS",),
    ),
)
