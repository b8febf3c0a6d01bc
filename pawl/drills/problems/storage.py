"""Faults in how a workload finds its storage."""

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of, delete_pods, pod_shows, recreate, requests_fail, restore
from pawl.drills.courier import COURIER
from pawl.drills.problems.administration import DATABASE

OTHER_CLAIM = "spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: ${absent_claim}}}]}}}"

PROBLEMS = (
    BenchProblem(
        name="wrong-claim",
        summary="The database is re-created with the name of a claim that does not exist",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.STORAGE,
        application=COURIER,
        choose=lambda random: {"absent_claim": random.choice(("db-data", "valkey-pvc", "primary-disk", "records-ssd"))},
        inject=(recreate(DATABASE, OTHER_CLAIM),),
        symptom=all_of(pod_shows(DATABASE, "Unschedulable"), requests_fail),
        answer=(ExpectedCause(DATABASE, "it mounts the claim ${absent_claim}, which does not exist", r"claim|\bPVC"),),
        workload=DATABASE,
        # A StatefulSet may wait for ever on a pod that never started.
        repair=(restore(DATABASE), delete_pods(DATABASE)),
    ),
)
