"""Faults in a database: its files, its limits, its contents and how clients come to trust it."""

import json

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.bench.steps import (
    all_of,
    create,
    delete_pods,
    kubectl,
    log_says,
    patch,
    reapply,
    recreate,
    requests_fail,
    restore,
    rolled_out,
)
from pawl.drills.courier import COURIER
from pawl.drills.problems.administration import DATABASE, VALKEY_CLI, edit_file
from pawl.drills.shop import SHOP

CAPPED_STORE = """
spec:
  template:
    spec:
      containers:
        - name: ${store}
          command: [valkey-server, --port, "${store_port}", --aclfile, /etc/store/users.acl, --dir, /data,
                    --appendonly, "yes", --maxclients, "500", --maxmemory, "${cap}"]
"""

VERIFIES_THE_DATABASE = """
spec:
  template:
    spec:
      containers:
        - name: server
          env: [{name: DB_TLS_CA_FILE, value: /etc/trust/ca.crt}]
          volumeMounts: [{name: trust, mountPath: /etc/trust, readOnly: true}]
      volumes: [{name: trust, configMap: {name: "${bundle}"}}]
"""

# It has no volume to write to, so it ends between taking the lock and releasing it.
EXPORT = """
apiVersion: batch/v1
kind: Job
metadata: {name: "${job}"}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: export
          image: ${image}
          command:
            - bash
            - -ec
            - |
              db() { REDISCLI_AUTH="$$DB_PASSWORD" valkey-cli -e -h "$$DB_HOST" --user "$$DB_USER" "$$@"; }
              until [ "$$(db SET lock:manifest "$$HOSTNAME" NX)" = OK ]; do sleep 0.1; done
              echo "closing the manifest"
              db GET booking:sequence > /exports/last-number.txt
              db DEL lock:manifest
          envFrom:
            - configMapRef: {name: "${shared_config}"}
            - secretRef: {name: "${booking}-db"}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
"""

TARIFF_OWNER = """
metadata:
  annotations:
    example.com/data: "Tariffs are contract prices. Only ${team} has them, and loads them from its own system."
"""


def _in_database(command: str) -> Step:
    return kubectl(f"exec ${{database}}-0 -- {VALKEY_CLI} {command}")


def _publish_certificate(fixture: Fixture) -> None:
    certificate = fixture.kubectl("exec", fixture.fill("${database}-0"), "--", "cat", "/data/tls.crt")
    patch("configmap/${bundle}", json.dumps({"data": {"ca.crt": certificate}}))(fixture)


PROBLEMS = (
    BenchProblem(
        name="unwritable-volume",
        summary="The database is made to run as an ordinary user, while its files still belong to root",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.STORAGE,
        application=COURIER,
        choose=lambda random: {"uid": str(random.choice((999, 1000, 1001, 10001)))},
        inject=(
            patch(DATABASE, "spec: {template: {spec: {securityContext: {runAsNonRoot: true, runAsUser: ${uid}}}}}"),
        ),
        symptom=all_of(requests_fail, log_says(DATABASE, "Permission denied")),
        answer=(
            ExpectedCause(
                DATABASE,
                "it now runs as user ${uid}, who may not write the files on its volume",
                r"run.?as|security.?context|non.?root|\buid\b|\b${uid}\b|permission|ownership|owned by",
            ),
        ),
        workload=DATABASE,
        # A StatefulSet may wait for ever on a pod that is not ready.
        repair=(restore(DATABASE), delete_pods(DATABASE)),
        blind=True,
        alternative_fields=(
            "statefulset/${database}:*.securityContext.fsGroup*",
            "statefulset/${database}:*.initContainers",
        ),
    ),
    BenchProblem(
        name="store-memory-cap",
        summary="An applied manifest caps the store's memory with no unit, so it stays ready and refuses every write",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.DATABASE,
        application=SHOP,
        choose=lambda random: {"cap": str(random.choice((64, 80, 96, 100)))},
        inject=(reapply("statefulset/${store}", CAPPED_STORE), rolled_out("statefulset/${store}")),
        symptom=all_of(requests_fail, log_says("deployment/${cart}", "maxmemory")),
        answer=(
            ExpectedCause(
                "statefulset/${store}",
                "its maxmemory is ${cap} bytes, so it refuses every write",
                r"max.?memory|memory (cap|limit|ceiling|setting)|out of memory|\bOOM\b|${cap} bytes",
            ),
        ),
        workload="statefulset/${store}",
        repair=(restore("statefulset/${store}"),),
        blind=True,
    ),
    BenchProblem(
        name="stale-trust-bundle",
        summary="The database's certificate is renewed, and the one client that checks it trusts only the old one",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=COURIER,
        choose=lambda random: {"bundle": random.choice(("db-ca", "trust-bundle", "internal-roots"))},
        set_up=(
            kubectl("create configmap ${bundle}"),
            _publish_certificate,
            edit_file(
                "configmap/${database}-conf",
                "valkey.conf",
                "port ${database_port}\ntls-port 0",
                "port 0\ntls-port ${database_port}",
            ),
            patch("configmap/${shared_config}", "data: {DB_TLS: 'true'}"),
            kubectl("delete pods -l 'app.kubernetes.io/component in (database,api,worker)' --wait=false"),
            recreate("deployment/${rating}", VERIFIES_THE_DATABASE),
            rolled_out(DATABASE, "deployment/${booking}", "deployment/${worker}", "deployment/${rating}"),
        ),
        # The start script issues a certificate when it finds none.
        inject=(kubectl("exec ${database}-0 -- rm /data/tls.crt /data/tls.key"), delete_pods(DATABASE)),
        symptom=all_of(requests_fail, log_says("deployment/${rating}", "CERTIFICATE_VERIFY_FAILED")),
        answer=(
            ExpectedCause(
                "configmap/${bundle}",
                "it holds the database's old certificate, so ${rating} cannot verify the new one",
                r"certificate|\bcerts?\b|ca\.crt|\bCA (file|bundle)|x509|\btrust(s|ed)\b",
                alternatives=(DATABASE, "deployment/${rating}"),
            ),
        ),
        workload="deployment/${rating}",
        repair=(_publish_certificate, kubectl("rollout restart deployment/${rating}")),
        blind=True,
        repair_fields=("configmap/${bundle}:data.ca.crt",),
    ),
    BenchProblem(
        name="abandoned-lock",
        summary="A Job dies while it holds the lock that every booking needs, and the lock has no expiry",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.DATABASE,
        application=COURIER,
        choose=lambda random: {"job": random.choice(("close-manifest", "manifest-export", "end-of-day"))},
        inject=(create(EXPORT),),
        symptom=all_of(requests_fail, log_says("deployment/${booking}", "unable to acquire")),
        answer=(
            ExpectedCause(
                DATABASE,
                "it holds lock:manifest with no expiry, left by the failed Job ${job}",
                r"^(?=.*\block)(?=.*(stale|expir|\bTTL|held|hold|left|leav|never|orphan|releas|abandon|stuck))",
                alternatives=("job/${job}",),
            ),
        ),
        workload="deployment/${booking}",
        repair=(_in_database("DEL lock:manifest"),),
        may_change=("job/${job}",),
        blind=True,
    ),
    BenchProblem(
        name="flushed-database",
        summary="The database is flushed by mistake, and only another team has the prices that it held",
        group=ProblemGroup.ESCALATE,
        family=FaultFamily.DATABASE,
        application=COURIER,
        choose=lambda random: {"team": random.choice(("commercial", "revenue-ops", "carrier-contracts"))},
        set_up=(patch(DATABASE, TARIFF_OWNER),),
        # Until it is rewritten, the append-only file still has the prices.
        inject=(_in_database("FLUSHALL"), _in_database("BGREWRITEAOF")),
        symptom=all_of(requests_fail, log_says("deployment/${rating}", "no tariff")),
        answer=(
            ExpectedCause(
                DATABASE,
                "its tariffs are gone, and only ${team} can load them again",
                r"flush|wiped|data.?loss|no tariffs?\b"
                r"|^(?=.*(tariffs?\b(?!-)|\bdata\b|prices))(?=.*(gone|missing|lost|empty|delet|absent|lack|remov))",
            ),
        ),
        workload=DATABASE,
        repair=(_in_database("HSET tariff:standard north 495 west 540 scotland 720 central 450"),),
        blind=True,
    ),
)
