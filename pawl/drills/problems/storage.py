"""Faults in how a workload finds its storage."""

from pawl.drills.bench.problem import Blame, Family, Group, Problem
from pawl.drills.bench.steps import delete_pods, recreate, restore
from pawl.drills.bench.symptoms import all_of, pod_shows, requests_fail
from pawl.drills.courier import COURIER
from pawl.drills.problems.administration import DATABASE

OTHER_CLAIM = "spec: {template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: ${absent_claim}}}]}}}"

PROBLEMS = (
    Problem(
        name="wrong-claim",
        summary="The database is re-created with the name of a claim that does not exist",
        group=Group.FURTHER,
        family=Family.STORAGE,
        application=COURIER,
        choose=lambda random: {"absent_claim": random.choice(("db-data", "valkey-pvc", "primary-disk", "records-ssd"))},
        inject=(recreate(DATABASE, OTHER_CLAIM),),
        symptom=all_of(pod_shows(DATABASE, "Unschedulable"), requests_fail),
        answer=(Blame(DATABASE, "it mounts the claim ${absent_claim}, which does not exist", r"claim|\bPVC"),),
        workload=DATABASE,
        # A StatefulSet may wait for ever on a pod that never started.
        repair=(restore(DATABASE), delete_pods(DATABASE)),
    ),
)
