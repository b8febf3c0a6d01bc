"""Faults in a pod template: its image, its variables and its other containers."""

from random import Random

from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import CRASHED, all_of, kubectl, patch, pod_shows, recreate, requests_fail, restore
from pawl.drills.courier import COURIER
from pawl.drills.shop import SHOP


def _unpublished_tag(random: Random) -> dict[str, str]:
    return {"tag": f"1.{random.randrange(3, 10)}.{random.randrange(10)}"}


PROBLEMS = (
    BenchProblem(
        name="missing-image",
        summary="A rollout is stuck on a tag that was never published, while the old pod serves",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=SHOP,
        choose=_unpublished_tag,
        inject=(kubectl("set image deployment/${frontend} ${frontend}=localhost/shop:${tag}"),),
        symptom=pod_shows("deployment/${frontend}", "ErrImagePull|ImagePullBackOff"),
        answer=(
            ExpectedCause(
                "deployment/${frontend}",
                "its new image, with the tag ${tag}, cannot be pulled",
                r"pull|^(?=.*(image|\btag))(?=.*(exist|missing|not found|publish|available|fetch|${tag}))",
            ),
        ),
        workload="deployment/${frontend}",
        repair=(kubectl("rollout undo deployment/${frontend}"),),
    ),
    BenchProblem(
        name="missing-variable",
        summary="A Deployment is re-created without the address of a service that it calls",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=SHOP,
        choose=lambda random: {"variable": random.choice(("CART_URL", "PAYMENT_URL"))},
        inject=(
            recreate(
                "deployment/${checkout}",
                "spec: {template: {spec: {containers: [{name: ${checkout},"
                " env: [{name: ${variable}, $$patch: delete}]}]}}}",
            ),
        ),
        symptom=all_of(pod_shows("deployment/${checkout}", '"ready": true'), requests_fail),
        answer=(
            ExpectedCause(
                "deployment/${checkout}",
                "it lacks the variable ${variable}",
                r"${variable}|^(?=.*(variable|\benv))(?=.*(missing|lack|unset|not set|removed|absent|undefined))",
            ),
        ),
        workload="deployment/${checkout}",
        repair=(restore("deployment/${checkout}"),),
    ),
    BenchProblem(
        name="shadowed-variable",
        summary="A variable set on a container hides the database's address in the shared ConfigMap",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=COURIER,
        choose=lambda random: {"environment": random.choice(("staging", "preview", "integration", "qa"))},
        inject=(
            patch(
                "deployment/${rating}",
                "spec: {template: {spec: {containers: [{name: server,"
                " env: [{name: DB_HOST, value: ${database_service}.${environment}.svc.cluster.local}]}]}}}",
            ),
        ),
        symptom=requests_fail,
        answer=(
            ExpectedCause(
                "deployment/${rating}",
                "its own DB_HOST overrides the one in ${shared_config}",
                r"DB_HOST|shadow|overrid|preceden|(database|\bdb)('s)? (host|address)",
            ),
        ),
        workload="deployment/${rating}",
        repair=(kubectl("set env deployment/${rating} DB_HOST-"),),
    ),
    BenchProblem(
        name="crashing-init",
        summary="A Deployment is re-created with a URL where its init container expects a host and port",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=COURIER,
        choose=lambda random: {"scheme": random.choice(("tcp", "redis", "valkey"))},
        inject=(
            recreate(
                "deployment/${booking}",
                "spec: {template: {spec: {initContainers: [{name: ${init}, env: [{name: WAIT_FOR,"
                " value: '${scheme}://${database_service}.${namespace}.svc.cluster.local:6379'}]}]}}}",
            ),
        ),
        symptom=all_of(pod_shows("deployment/${booking}", CRASHED), requests_fail),
        answer=(
            ExpectedCause(
                "deployment/${booking}",
                "its init container ${init} crashes on the URL in WAIT_FOR",
                r"\binit(\b|.?container)|WAIT_FOR|${init}",
            ),
        ),
        workload="deployment/${booking}",
        repair=(restore("deployment/${booking}"),),
    ),
    BenchProblem(
        name="sidecar-port-clash",
        summary="A Deployment is re-created with a sidecar that listens on the main container's port",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=COURIER,
        inject=(
            recreate(
                "deployment/${gateway}",
                "spec: {template: {spec: {containers: [{name: proxy}, {name: ${sidecar},"
                " env: [{name: LISTEN_PORT, value: '${gateway_port}'}]}]}}}",
            ),
        ),
        symptom=all_of(pod_shows("deployment/${gateway}", CRASHED), requests_fail),
        answer=(
            ExpectedCause(
                "deployment/${gateway}",
                "its sidecar ${sidecar} listens on the same port as the proxy",
                r"LISTEN_PORT|address.{0,20}in use|EADDRINUSE"
                r"|^(?=.*(\bports?\b|${gateway_port}))(?=.*(same|both|clash|conflict|colli|already|in use|taken|bind))",
            ),
        ),
        workload="deployment/${gateway}",
        repair=(restore("deployment/${gateway}"),),
    ),
)
