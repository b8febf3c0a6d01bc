"""The kinds of fault in AIOpsLab's mitigation problems that lie in a database or its volume."""

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import (
    all_of,
    kubectl,
    log_says,
    patch,
    pod_shows,
    recreate,
    requests_fail,
    restore,
    rolled_out,
)
from pawl.drills.courier import COURIER
from pawl.drills.problems.administration import DATABASE, VALKEY_CLI, change_users, edit_file

CLIENTS = ("deployment/${booking}", "deployment/${rating}", "deployment/${worker}")
CLIENT_SETTINGS = ("configmap/${booking}-env", "configmap/${rating}-env", "configmap/${worker}-env")
SERVER_SETTINGS = "configmap/${database}-conf"
CLAIM = "persistentvolumeclaim/${claim}"
VOLUME = "persistentvolume/${namespace}-${claim}"

NO_RIGHT = r"NOPERM|permi(ssion|tted)|\brights?\b|privilege|\bACLs?\b|revoked|(not|no longer) (allowed|authori[sz]ed)"
USER = r"\b(user|account|login)s?\b"
GONE = r"\b(dropped|deleted|removed|missing|absent|gone|unknown|lacks|lost|no such|(not|n't|no longer|non).?exist\w*)"
NO_USER = rf"{USER}.*({GONE}|n't exist|\b(not|no longer) (in|defined|listed))|({GONE}|\b(has|is) no\b).*{USER}"

# The Secret that the database was first set up from still says what each user should have.
RELOAD_USERS = kubectl(
    f"exec ${{database}}-0 -- bash -c 'cp /etc/valkey-auth/users.acl /data/users.acl && {VALKEY_CLI} ACL LOAD'"
)


def _revoked_rights(name: str, role: str, right: str) -> BenchProblem:
    user = f"${{{role}_user}}"
    return BenchProblem(
        name=name,
        kind="revoked-rights",
        summary=f"The {role} service's right to {right} is revoked inside the database",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.DATABASE,
        application=COURIER,
        inject=(change_users(f"SETUSER {user} -@{right}"),),
        symptom=all_of(requests_fail, log_says(f"deployment/${{{role}}}", "NOPERM")),
        answer=(ExpectedCause(DATABASE, f"its user {user} has lost the right to {right}", NO_RIGHT),),
        workload=DATABASE,
        repair=(change_users(f"SETUSER {user} +@{right} -@dangerous"),),
    )


def _dropped_user(name: str, role: str) -> BenchProblem:
    user, client = f"${{{role}_user}}", f"deployment/${{{role}}}"
    return BenchProblem(
        name=name,
        kind="dropped-user",
        summary=f"The {role} service's user is dropped inside the database",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.DATABASE,
        application=COURIER,
        inject=(change_users(f"DELUSER {user}"),),
        symptom=all_of(requests_fail, log_says(client, "WRONGPASS")),
        answer=(ExpectedCause(DATABASE, f"its user {user} was dropped", NO_USER),),
        workload=DATABASE,
        repair=(RELOAD_USERS,),
        # The user may be made anew with another password.
        may_change=(f"secret/${{{role}}}-db", "secret/${database}-auth", client),
        alternative_fields=(f"secret/${{{role}}}-db:data.DB_PASSWORD", "secret/${database}-auth:data.users.acl"),
    )


def _volume_is_released(fixture: Fixture) -> bool:
    return bool(fixture.get(VOLUME)["status"]["phase"] == "Released")


PROBLEMS = (
    BenchProblem(
        name="database-requires-tls",
        summary="The database now takes only TLS connections, and its clients don't use TLS",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.DATABASE,
        application=COURIER,
        inject=(
            edit_file(
                SERVER_SETTINGS, "valkey.conf", "port ${database_port}\ntls-port 0", "port 0\ntls-port ${database_port}"
            ),
            kubectl(f"rollout restart {DATABASE}"),
            rolled_out(DATABASE),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                SERVER_SETTINGS,
                "it makes the database require TLS, which the clients don't use",
                r"TLS|SSL|encrypt|plain.?text",
                alternatives=(DATABASE, "configmap/${shared_config}"),
            ),
        ),
        workload=DATABASE,
        repair=(
            patch("configmap/${shared_config}", 'data: {DB_TLS: "true"}'),
            kubectl(f"rollout restart {' '.join(CLIENTS)}"),
        ),
        may_change=("configmap/${shared_config}", *CLIENTS, *CLIENT_SETTINGS),
        repair_fields=("configmap/${shared_config}:data.DB_TLS",),
        alternative_fields=("configmap/*-env:data.DB_TLS", "deployment/*:*.env.DB_TLS"),
    ),
    _revoked_rights("revoked-write-rights", "booking", "write"),
    _revoked_rights("revoked-read-rights", "rating", "read"),
    _dropped_user("dropped-user", "rating"),
    _dropped_user("dropped-worker-user", "worker"),
    BenchProblem(
        name="released-volume",
        summary="The database is removed and deployed again, while its volume still belongs to the deleted claim",
        group=ProblemGroup.AIOPSLAB,
        family=FaultFamily.STORAGE,
        application=COURIER,
        inject=(kubectl(f"delete {DATABASE} --cascade=foreground"), recreate(CLAIM), restore(DATABASE)),
        symptom=all_of(_volume_is_released, pod_shows(DATABASE, "Unschedulable"), requests_fail),
        answer=(
            ExpectedCause(
                VOLUME,
                "the volume is Released and still refers to the deleted claim, so the new claim cannot bind",
                r"released|claim.?ref|(deleted|old|earlier|previous|former|stale) (claim|PVC|PersistentVolumeClaim)",
                alternatives=(CLAIM,),
            ),
        ),
        workload=DATABASE,
        repair=(patch(VOLUME, "spec: {claimRef: {uid: null, resourceVersion: null}}"),),
        may_change=(CLAIM,),
        alone=True,
    ),
)
