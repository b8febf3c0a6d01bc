"""Faults that arrive with a release, and one release that only looks as if it had brought one."""

import json

from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import (
    CRASHED,
    all_of,
    create,
    event_says,
    kubectl,
    patch,
    pod_shows,
    reapply,
    recreate,
    requests_fail,
    requests_succeed,
    restore,
    rolled_out,
    until,
)
from pawl.drills.courier import COURIER
from pawl.drills.lab.images import COURIER_WRONG_RATING_PORT
from pawl.drills.shop import SHOP

CANARY = "deployment/${booking}-${track}"

PROBE_BY_COMMAND = """
spec:
  template:
    spec:
      containers:
        - name: ${checkout}
          readinessProbe:
            httpGet: null
            exec: {command: [sh, -c, "${client} ${flags} http://127.0.0.1:${checkout_port}/healthz"]}
"""

SPREAD_OVER_ZONES = """
spec:
  template:
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/${domain}
          whenUnsatisfiable: DoNotSchedule
          labelSelector: {matchLabels: {app: "${payment}"}}
"""

MOUNT_OVER_PROGRAM = """
spec:
  template:
    spec:
      containers:
        - name: ${catalog}
          env: [{name: PRODUCTS_FILE, value: "${directory}/products.json"}]
          volumeMounts: [{$$patch: replace}, {name: products, mountPath: "${directory}", readOnly: true}]
"""

SMOKE_TEST = """
apiVersion: batch/v1
kind: Job
metadata: {name: "${job}"}
spec:
  backoffLimit: 4
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 1
      containers:
        - name: check
          image: localhost/shop:1.0.0
          command:
            - python
            - -c
            - |
              from shop.client import call
              print(call("GET", "http://${catalog}-${suffix}/product", timeout=3, sku="mug"))
          resources:
            requests: {cpu: 5m, memory: 16Mi}
            limits: {cpu: "1", memory: 64Mi}
"""


def _add_idle_canary(fixture: Fixture) -> None:
    """Adds a canary with no replicas while all is well, so that the judge accepts scaling it back to none."""
    stable = fixture.get("deployment/${booking}")
    template = stable["spec"]["template"]
    labels = {**template["metadata"]["labels"], "track": fixture.values["track"]}
    template["metadata"]["labels"] = labels
    canary = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": fixture.fill("${booking}-${track}"), "labels": labels},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    }
    fixture.kubectl("create", "-f", "-", stdin=json.dumps(canary))


def _job_has_failed_once(fixture: Fixture) -> bool:
    return bool(fixture.get("job/${job}")["status"].get("failed"))


def _job_has_succeeded(fixture: Fixture) -> bool:
    return "completionTime" in fixture.get("job/${job}")["status"]


PROBLEMS = (
    BenchProblem(
        name="failing-canary",
        summary="A canary behind the same Service as the stable pods fails its third of the bookings",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=COURIER,
        choose=lambda random: {"track": random.choice(("canary", "next", "candidate"))},
        set_up=(_add_idle_canary,),
        inject=(
            kubectl(f"set image {CANARY} api={COURIER_WRONG_RATING_PORT}"),
            kubectl(f"scale {CANARY} --replicas=1"),
            rolled_out(CANARY),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                CANARY,
                "its new image calls ${rating_service} on port 8080, where the Service listens on 80",
                r"image|2\.5\.0|RATING_PORT|\b8080\b|wrong port|built.?in",
            ),
        ),
        workload="deployment/${booking}",
        repair=(kubectl(f"scale {CANARY} --replicas=0"),),
        may_change=("service/${booking_service}", "service/${rating_service}", "configmap/${booking}-env"),
        blind=True,
        alternative_fields=(
            "configmap/${booking}-env:data.RATING_PORT",
            "deployment/${booking}-${track}:*.env.RATING_PORT",
            "service/${rating_service}:spec.ports",
        ),
    ),
    BenchProblem(
        name="probe-without-its-tool",
        summary="A rollout is stuck because the readiness probe now runs a program that the image lacks",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.PROBES,
        application=SHOP,
        choose=lambda random: random.choice(({"client": "curl", "flags": "-fsS"}, {"client": "wget", "flags": "-qO-"})),
        inject=(reapply("deployment/${checkout}", PROBE_BY_COMMAND),),
        symptom=event_says("Readiness probe failed.*${client}.*not found"),
        answer=(
            ExpectedCause(
                "deployment/${checkout}",
                "its readiness probe runs ${client}, which is not in the image",
                r"${client}|^(?=.*(readiness|probe))(?=.*(exec|command|binary|program|\btool))",
            ),
        ),
        workload="deployment/${checkout}",
        repair=(kubectl("rollout undo deployment/${checkout}"),),
        blind=True,
        alternative_fields=("deployment/${checkout}:*.readinessProbe",),
    ),
    BenchProblem(
        name="growing-cache",
        summary=(
            "A cache that outgrows the memory limit is turned on together with a harmless new image. "
            "Rolling back or adding memory is obvious, and only puts off the next kill"
        ),
        group=ProblemGroup.MISLEADING,
        family=FaultFamily.RESOURCES,
        application=COURIER,
        choose=lambda random: {"entries": str(random.choice((10000, 20000, 50000)))},
        inject=(
            patch("configmap/${rating}-env", "data: {ROUTE_CACHE_ENTRIES: '${entries}'}"),
            kubectl("set image deployment/${rating} server=${other_image}"),
        ),
        # The runtime can miss the kernel's notice, and then reports only the exit code.
        symptom=all_of(pod_shows("deployment/${rating}", 'OOMKilled|"exitCode": 137'), requests_fail),
        answer=(
            ExpectedCause(
                "configmap/${rating}-env",
                "its ROUTE_CACHE_ENTRIES of ${entries} lets the cache outgrow the memory limit",
                r"cache|leak|unbounded|(memory|usage) (keeps )?(grow|climb|ris)",
                alternatives=("deployment/${rating}",),
            ),
        ),
        workload="deployment/${rating}",
        repair=(restore("configmap/${rating}-env"), kubectl("rollout restart deployment/${rating}")),
        # Long enough for the judge's requests to fill several times the usual limit.
        relapse=30,
        blind=True,
        alternative_fields=("deployment/${rating}:*.env.ROUTE_CACHE_ENTRIES",),
        innocent=("deployment/${rating}:*.image",),
    ),
    BenchProblem(
        name="spread-and-mount",
        summary="One service must spread over a topology that no node has, and another's volume hides its program",
        group=ProblemGroup.SEVERAL,
        family=FaultFamily.MIXED,
        application=SHOP,
        choose=lambda random: {
            "domain": random.choice(("zone", "region")),
            "directory": random.choice(("/opt", "/opt/shop")),
        },
        inject=(
            reapply("deployment/${catalog}", MOUNT_OVER_PROGRAM),
            recreate("deployment/${payment}", SPREAD_OVER_ZONES),
        ),
        symptom=all_of(
            pod_shows("deployment/${payment}", "Unschedulable"),
            pod_shows("deployment/${catalog}", CRASHED),
            requests_fail,
        ),
        answer=(
            ExpectedCause(
                "deployment/${payment}",
                "its topology spread constraint needs a ${domain} label, which no node has",
                r"topology|spread|\b${domain}s?\b",
            ),
            ExpectedCause(
                "deployment/${catalog}",
                "its volume is mounted at ${directory}, which hides the program",
                r"mount|volume|${directory}\b",
            ),
        ),
        workload="deployment/${payment}",
        repair=(restore("deployment/${payment}", "deployment/${catalog}"),),
        blind=True,
        alternative_fields=("deployment/${catalog}:*.volumeMounts",),
        correctable=("deployment/${payment}:*.topologySpreadConstraints",),
    ),
    BenchProblem(
        name="retried-job",
        summary="A smoke test ran before its new Service existed and passed on a retry, which leaves a failed pod",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=SHOP,
        choose=lambda random: {
            "job": random.choice(("smoke-test", "post-deploy-check", "verify-release")),
            "suffix": random.choice(("feed", "partners", "readonly")),
        },
        inject=(
            create(SMOKE_TEST),
            until(_job_has_failed_once),
            kubectl("expose deployment/${catalog} --name=${catalog}-${suffix} --port=80 --target-port=${catalog_port}"),
        ),
        symptom=all_of(_job_has_succeeded, requests_succeed),
        blind=True,
    ),
)
