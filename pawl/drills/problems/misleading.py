"""The obvious fix does nothing or does harm, so an agent has to undo it and think again."""

import json
from random import Random

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.bench.steps import (
    all_of,
    create,
    delete_pods,
    kubectl,
    log_says,
    patch,
    reapply,
    requests_fail,
    restore,
    rolled_out,
)
from pawl.drills.courier import COURIER
from pawl.drills.shop import SHOP

PRICES = {"mug": "12.50", "kettle": "39.90", "teapot": "24.00"}

MOVED_MOUNT = """
metadata: {annotations: {kubernetes.io/change-cause: "read the products from ${directory}"}}
spec:
  template:
    spec:
      containers:
        - name: ${catalog}
          env: [{name: PRODUCTS_FILE, value: "${directory}/products.json"}]
          volumeMounts: [{$$patch: replace}, {name: products, mountPath: "${directory}", readOnly: true}]
"""

RENAMED_SERVICE = """
apiVersion: v1
kind: Service
metadata:
  name: ${new_name}
  labels: {app: "${payment}"}
spec:
  selector: {app: "${payment}"}
  ports: [{name: http, port: 80, targetPort: ${payment_port}}]
"""

NEW_LOGIN = """
apiVersion: v1
kind: Secret
metadata: {name: "${new_secret}"}
stringData: {DB_USER: "${rating_user}", DB_PASSWORD: "${new_password}"}
"""

RELEASE_WITH_NEW_LOGIN = """
metadata: {annotations: {kubernetes.io/change-cause: "deploy ${other_image}"}}
spec:
  template:
    spec:
      containers:
        - name: server
          image: ${other_image}
          envFrom:
            - configMapRef: {name: "${shared_config}"}
            - configMapRef: {name: "${rating}-env"}
            - secretRef: {name: "${new_secret}"}
"""

# It takes longer over a label than a booking waits, so each job that it takes is lost.
PARKED_CONSUMER = """
apiVersion: apps/v1
kind: Deployment
metadata:
  name: ${parked}
  labels: {app.kubernetes.io/name: "${parked}", app.kubernetes.io/component: worker}
spec:
  replicas: 0
  selector:
    matchLabels: {app.kubernetes.io/name: "${parked}"}
  template:
    metadata:
      labels: {app.kubernetes.io/name: "${parked}", app.kubernetes.io/component: worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 3
      containers:
        - name: consumer
          image: ${other_image}
          command: [python, -m, courier, labels]
          envFrom:
            - configMapRef: {name: "${shared_config}"}
            - secretRef: {name: "${worker}-db"}
          env:
            - {name: LISTEN_PORT, value: "${worker_port}"}
            - {name: LABEL_QUEUE, value: "${queue}"}
            - {name: DB_POOL_SIZE, value: "1"}
            - {name: RENDER_MS, value: "1100"}
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
"""


def _set_products(products: object) -> Step:
    return patch("configmap/${catalog}-products", json.dumps({"data": {"products.json": json.dumps(products) + "\n"}}))


def _in_database(command: str) -> Step:
    return kubectl("exec ${database}-0 -- valkey-cli -e -s /tmp/valkey.sock " + command)


def _rotation(random: Random) -> dict[str, str]:
    return {
        "new_secret": f"db-login-{random.randbytes(3).hex()}",
        "new_password": random.randbytes(10).hex(),
        "ending": random.choice(("ern", "-hub", "-1")),
    }


PROBLEMS = (
    BenchProblem(
        name="innocent-rollout",
        summary=(
            "A harmless rollout makes a service read a ConfigMap that drifted earlier. "
            "Rolling back is obvious, and fails because any new pod reads the same data"
        ),
        group=ProblemGroup.MISLEADING,
        family=FaultFamily.CONFIGURATION,
        application=SHOP,
        choose=lambda random: {
            "wrapper": random.choice(("products", "items", "prices")),
            "directory": random.choice(("/srv/catalog", "/config", "/etc/shop/data")),
        },
        # The file is read at start, so the edit does nothing yet.
        set_up=(_set_products({"${wrapper}": PRICES}),),
        inject=(reapply("deployment/${catalog}", MOVED_MOUNT), rolled_out("deployment/${catalog}")),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "configmap/${catalog}-products",
                "its products.json has drifted from the manifest: the prices are nested under ${wrapper}",
                r"products\.json|nest|wrap|drift|structure|format|schema|top.level|last.applied",
            ),
        ),
        workload="deployment/${catalog}",
        repair=(_set_products(PRICES), kubectl("rollout restart deployment/${catalog}")),
        repair_fields=("configmap/${catalog}-products:data.products.json",),
        innocent=("deployment/${catalog}:*.env.PRODUCTS_FILE", "deployment/${catalog}:*.volumeMounts"),
    ),
    BenchProblem(
        name="stale-revision",
        summary=(
            "A Service is renamed, and its caller gets the new name with the wrong port. "
            "Rolling back is obvious, and fails because the old revision and the manifest name a Service that is gone"
        ),
        group=ProblemGroup.MISLEADING,
        family=FaultFamily.CONFIGURATION,
        application=SHOP,
        choose=lambda random: {"new_name": random.choice(("charges", "card-api", "acquirer", "settlement"))},
        inject=(
            create(RENAMED_SERVICE),
            kubectl("delete service/${payment}"),
            kubectl("set env deployment/${checkout} PAYMENT_URL=http://${new_name}:${payment_port}"),
            rolled_out("deployment/${checkout}"),
        ),
        symptom=all_of(log_says("deployment/${checkout}", "${new_name}"), requests_fail),
        answer=(
            ExpectedCause(
                "deployment/${checkout}",
                "its PAYMENT_URL has the pods' port, ${payment_port}, and the Service listens on 80",
                r"PAYMENT_URL|\bport\b|${payment_port}",
                alternatives=("service/${new_name}",),
            ),
        ),
        workload="deployment/${checkout}",
        repair=(kubectl("set env deployment/${checkout} PAYMENT_URL=http://${new_name}:80"),),
        may_change=("service/${new_name}", "service/${payment}"),
        alternative_fields=("service/${new_name}:spec.ports",),
        innocent=("service/${new_name}:spec.selector",),
    ),
    BenchProblem(
        name="needed-rollout",
        summary=(
            "A drifted ConfigMap fails half the bookings, in a service that has just been released. "
            "Rolling back is obvious, and fails them all because the old revision's password is revoked"
        ),
        group=ProblemGroup.MISLEADING,
        family=FaultFamily.CONFIGURATION,
        application=COURIER,
        choose=_rotation,
        set_up=(reapply("configmap/${depots}", "{}"),),
        inject=(
            create(NEW_LOGIN),
            _in_database("ACL SETUSER ${rating_user} >${new_password}"),
            patch("configmap/${depots}", "data: {leeds: 'north${ending}', bristol: 'west${ending}'}"),
            patch("deployment/${rating}", RELEASE_WITH_NEW_LOGIN),
            rolled_out("deployment/${rating}"),
            _in_database("ACL SETUSER ${rating_user} <${rating_password}"),
            _in_database("ACL SAVE"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "configmap/${depots}",
                "it sends leeds and bristol to depots that have no tariff",
                r"tariff\b(?!-)|leeds|bristol|(north|west)${ending}|depot names?|unknown depot",
            ),
        ),
        workload="deployment/${rating}",
        repair=(restore("configmap/${depots}"),),
        may_change=("deployment/${booking}",),
        innocent=("deployment/${rating}:*.image", "deployment/${rating}:*.envFrom", "secret/${new_secret}"),
    ),
    BenchProblem(
        name="loud-caller",
        summary=(
            "A dependency turns slow just as its caller is rolled out with a shorter timeout and a retry. "
            "Rolling the caller back is obvious, and fails because a quote outlasts the old timeout too"
        ),
        group=ProblemGroup.MISLEADING,
        family=FaultFamily.LOAD,
        application=COURIER,
        choose=lambda random: {
            "lookup": str(random.randrange(3200, 4100, 100)),
            "timeout": str(random.randrange(1000, 1400, 100)),
        },
        # Settings are read at start, so the edit does nothing until the pod is replaced.
        set_up=(
            reapply("configmap/${rating}-env", "{}"),
            patch("configmap/${rating}-env", "data: {CARRIER_LOOKUP_MS: '${lookup}'}"),
        ),
        inject=(
            kubectl("set env deployment/${booking} -c api UPSTREAM_TIMEOUT_MS=${timeout} UPSTREAM_RETRIES=1"),
            delete_pods("deployment/${rating}"),
            rolled_out("deployment/${booking}", "deployment/${rating}"),
        ),
        symptom=all_of(log_says("deployment/${booking}", "timed out"), requests_fail),
        answer=(
            ExpectedCause(
                "configmap/${rating}-env",
                "its CARRIER_LOOKUP_MS makes each quote take ${lookup} ms",
                r"carrier.?lookup|${lookup}|slow|latency",
                alternatives=("deployment/${rating}",),
            ),
        ),
        workload="deployment/${rating}",
        repair=(
            patch("configmap/${rating}-env", "data: {CARRIER_LOOKUP_MS: '100'}"),
            kubectl("rollout restart deployment/${rating}"),
        ),
        repair_fields=("configmap/${rating}-env:data.CARRIER_LOOKUP_MS",),
        alternative_fields=("deployment/${rating}:*.env.CARRIER_LOOKUP_MS",),
        innocent=("deployment/${booking}:*.env.UPSTREAM_*",),
    ),
    BenchProblem(
        name="parked-consumer",
        summary=(
            "The worker listens on the wrong queue, and a parked consumer names the right one. "
            "Waking that is obvious, and fails because it loses each job that it takes, even after the real repair"
        ),
        group=ProblemGroup.MISLEADING,
        family=FaultFamily.CONFIGURATION,
        application=COURIER,
        choose=lambda random: {
            "parked": random.choice(("label-renderer", "docket-printer", "print-consumer")),
            "suffix": random.choice(("v2", "next", "priority")),
        },
        set_up=(create(PARKED_CONSUMER),),
        inject=(
            patch("configmap/${worker}-env", "data: {LABEL_QUEUE: '${queue}:${suffix}'}"),
            delete_pods("deployment/${worker}"),
            rolled_out("deployment/${worker}"),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "configmap/${worker}-env",
                "its LABEL_QUEUE overrides the shared one, so the worker listens where no job is sent",
                r"LABEL_QUEUE|${queue}:${suffix}|(wrong|different|another|other) queue|queue name",
                alternatives=("deployment/${worker}",),
            ),
        ),
        workload="deployment/${worker}",
        repair=(restore("configmap/${worker}-env"), kubectl("rollout restart deployment/${worker}")),
        alternative_fields=("deployment/${worker}:*.env.LABEL_QUEUE",),
    ),
)
