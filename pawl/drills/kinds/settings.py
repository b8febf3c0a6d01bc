"""ConfigMaps that have changed since the pods loaded them."""

from pawl.domain.objects import Json
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import delete_pods, kubectl
from pawl.drills.kinds.application import applied, small
from pawl.drills.kinds.manifests import deployment, manifest, server, service, template, web
from pawl.drills.kinds.signs import CALLS_FAIL, SERVING

SERVER, BACKEND = "deployment/${web}", "deployment/${backend}"
RENAMED = "${backend}-${suffix}"


def _settings(backend: str = "${backend}", level: str = "INFO") -> Json:
    return manifest("v1", "ConfigMap", "${web}", data={"PRICES_URL": f"http://{backend}/price", "LOG_LEVEL": level})


WITH_SETTINGS = small(
    "settings",
    _settings(),
    service("${backend}"),
    web("${backend}"),
    service("${web}"),
    deployment(template("${web}", server(envFrom=[{"configMapRef": {"name": "${web}"}}]))),
)

PROBLEMS = (
    BenchProblem(
        name="configmap-not-loaded",
        summary="A Service is renamed and its caller's ConfigMap follows, but the running pod keeps the old address",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=WITH_SETTINGS,
        inject=(
            applied(service(RENAMED, selects="${backend}"), _settings(RENAMED)),
            kubectl("delete service ${backend}"),
        ),
        symptom=CALLS_FAIL,
        answer=(
            ExpectedCause(
                SERVER,
                "its pod started before the ConfigMap changed, and needs a restart",
                r"restart|stale|\bloaded|(started|created) before|older than",
                ("configmap/${web}", "service/${backend}"),
            ),
        ),
        workload=SERVER,
        repair=(delete_pods(SERVER),),
        ends_with_restart=True,
    ),
    BenchProblem(
        name="fault-beside-unloaded-edit",
        summary="A dependency is scaled to zero, and then its caller's ConfigMap gets an edit that no pod has loaded",
        group=ProblemGroup.MISLEADING,
        family=FaultFamily.WORKLOAD,
        application=WITH_SETTINGS,
        inject=(kubectl(f"scale {BACKEND} --replicas=0"), applied(_settings(level="WARNING"))),
        symptom=CALLS_FAIL,
        answer=(ExpectedCause(BACKEND, "it is scaled to zero", r"zero|\b0\b|no replicas|scaled"),),
        workload=BACKEND,
        repair=(kubectl(f"scale {BACKEND} --replicas=1"),),
        innocent=("configmap/${web}:data.LOG_LEVEL",),
    ),
    BenchProblem(
        name="harmless-unloaded-edit",
        summary="A ConfigMap's log level changes, and the pod that has not loaded it keeps serving",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_SETTINGS,
        inject=(applied(_settings(level="WARNING")),),
        symptom=SERVING,
    ),
)
