"""Faults in what a workload logs in with, and in what it is then allowed to do."""

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of, kubectl, log_says, patch, recreate, requests_fail, restore
from pawl.drills.courier import COURIER
from pawl.drills.problems.administration import change_users, edit_file

STALE = (
    r"stale|rotat|out.?(of.)?date|(old|previous|former|earlier) (\w+ )?(password|credential|secret|value)"
    r"|(not|never|n't) (been |yet )?(restarted|reloaded|picked up)|(started|created) before|predate|older than"
)

PROBLEMS = (
    BenchProblem(
        name="rotated-credential",
        summary="A password is rotated in the database and in its Secret, but the pods that use it are not restarted",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=COURIER,
        choose=lambda random: {"new_password": random.randbytes(10).hex()},
        inject=(
            patch("secret/${booking}-db", 'stringData: {DB_PASSWORD: "${new_password}"}'),
            edit_file("secret/${database}-auth", "users.acl", "${booking_password}", "${new_password}"),
            change_users("SETUSER ${booking_user} resetpass >${new_password}"),
        ),
        symptom=all_of(requests_fail, log_says("deployment/${booking}", "WRONGPASS")),
        answer=(
            ExpectedCause(
                "deployment/${booking}",
                "its pods still use the old password, since they started before the Secret was rotated",
                STALE,
                alternatives=("secret/${booking}-db",),
            ),
        ),
        workload="deployment/${booking}",
        repair=(kubectl("rollout restart deployment/${booking}"),),
        ends_with_restart=True,
        innocent=("secret/${booking}-db", "secret/${database}-auth"),
    ),
    BenchProblem(
        name="missing-rbac-right",
        summary="A Role is re-created without the verb that its service reads a ConfigMap with",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=COURIER,
        choose=lambda random: {"verbs": random.choice(("list", "watch", "list, watch"))},
        inject=(recreate("role/${account}", 'rules: [{apiGroups: [""], resources: [configmaps], verbs: [${verbs}]}]'),),
        symptom=all_of(requests_fail, log_says("deployment/${booking}", "cannot get resource")),
        answer=(
            ExpectedCause(
                "role/${account}",
                "it does not grant the right to get ConfigMaps",
                r"RBAC|forbid|permi(ssion|t)|\b(verb|right)s?\b|grant|allow|authori[sz]|(get|read)\b.*config.?map",
            ),
        ),
        workload="deployment/${booking}",
        repair=(restore("role/${account}"),),
        may_change=("rolebinding/${account}",),
        alternative_fields=("role/*", "rolebinding/*"),
    ),
)
