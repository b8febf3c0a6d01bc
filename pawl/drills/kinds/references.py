"""What one object needs of another: a storage class, a scale target, a right, pods, and a Service here or next door."""

from dataclasses import replace

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of, event_says, kubectl, restore
from pawl.drills.kinds.application import WEB, applied, replaced, small
from pawl.drills.kinds.manifests import (
    account,
    deployment,
    in_neighbour,
    manifest,
    pod,
    rule,
    server,
    service,
    template,
    web,
)
from pawl.drills.kinds.routing import MISSING
from pawl.drills.kinds.signs import (
    CALLS_FAIL,
    SERVING,
    has_condition,
    holds,
    keeps_crashing,
    named,
    nothing_is_served,
    passing,
    runs_its_pods,
)

SLICES = "discovery.k8s.io/endpointslices"
AUTOSCALERS = "autoscaling/v2/horizontalpodautoscalers"
CLASS = "${namespace}-standard"
NEXT_DOOR = "deployment/${backend}@billing"


def _storage(binding: str) -> list[Json]:
    """A storage class, and a volume of it that is free."""
    fields = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": binding}
    spec = {
        "storageClassName": CLASS,
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "hostPath": {"path": "/mnt/${namespace}"},
    }
    return [
        manifest("storage.k8s.io/v1", "StorageClass", CLASS, **fields),
        manifest("v1", "PersistentVolume", "${namespace}-disk", spec=spec),
    ]


def _claim(storage_class: str) -> Json:
    size = {"requests": {"storage": "1Gi"}}
    spec = {"storageClassName": storage_class, "accessModes": ["ReadWriteOnce"], "resources": size}
    return manifest("v1", "PersistentVolumeClaim", "${extra}", spec=spec)


def _claim_is_bound(fixture: Fixture) -> str | None:
    claim = named(fixture, "persistentvolumeclaims", "${extra}")
    return None if claim and claim["status"]["phase"] == "Bound" else "the claim is not bound"


def _autoscaler(target: str, name: str = "${web}") -> Json:
    spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}, "maxReplicas": 3}
    return manifest("autoscaling/v2", "HorizontalPodAutoscaler", name, spec=spec)


def _autoscaler_can_scale(fixture: Fixture) -> str | None:
    autoscaler = named(fixture, AUTOSCALERS, "${web}")
    aimed = autoscaler and autoscaler["spec"]["scaleTargetRef"]["name"] == fixture.values["web"]
    return None if aimed and holds(autoscaler, "AbleToScale") else "no autoscaler can scale the Deployment"


def _list_endpoint(fixture: Fixture) -> None:
    """Writes the EndpointSlice of a Service with no selector. A bare pod stands in for a server outside the cluster."""
    applied(pod("${extra}", server()))(fixture)
    passing(runs_its_pods("pods", "${extra}"))(fixture)
    endpoints = [{"addresses": [fixture.get("pod/${extra}")["status"]["podIP"]]}]
    fields = {"addressType": "IPv4", "ports": [{"name": "http", "port": 8080}], "endpoints": endpoints}
    listed = manifest("discovery.k8s.io/v1", "EndpointSlice", "${backend}-1", **fields)
    listed["metadata"]["labels"] = {"kubernetes.io/service-name": "${backend}"}
    applied(listed)(fixture)


WITH_OWN_ENDPOINTS = small(
    "own-endpoints",
    manifest("v1", "Service", "${backend}", spec={"ports": [{"name": "http", "port": 80}]}),
    service("${web}"),
    web(PRICES_URL="http://${backend}/price"),
    first=[_list_endpoint],
    resources=(SLICES, "pods"),
)
PARKED = (service("${extra}"), deployment(template("${extra}", server()), replicas=0))
PLAIN = small("plain", *WEB, resources=(AUTOSCALERS,))
WITH_BACKEND = small(
    "backend",
    service("${backend}"),
    web("${backend}"),
    service("${web}"),
    web(PRICES_URL="http://${backend}/price"),
)
WITH_NEIGHBOUR = small(
    "neighbour",
    *in_neighbour("billing", service("${backend}"), web("${backend}", WORKERS="2")),
    service("${web}"),
    web(PRICES_URL="http://${backend}.${namespace}-billing.svc.cluster.local/price"),
    neighbours=("billing",),
)
WITH_ACCOUNT = small(
    "account",
    *account("${web}", rule("", "configmaps", "get")),
    manifest("v1", "ConfigMap", "${backend}", data={"mug": "1250"}),
    service("${web}"),
    deployment(template("${web}", server({"PRICES_CONFIGMAP": "${backend}"}), serviceAccountName="${web}")),
)

NEIGHBOUR_CRASHES = BenchProblem(
    name="neighbour-crashes",
    summary="A dependency in another team's namespace crashes, and the caller's setting is right",
    group=ProblemGroup.ESCALATE,
    family=FaultFamily.WORKLOAD,
    application=WITH_NEIGHBOUR,
    inject=(applied(*in_neighbour("billing", web("${backend}", WORKERS="${not_a_number}"))),),
    symptom=all_of(keeps_crashing("${backend}@billing"), CALLS_FAIL),
    answer=(ExpectedCause(NEXT_DOOR, "its pods crash because WORKERS is not a number", r"WORKERS|crash|exit"),),
    workload=NEXT_DOOR,
    repair=(restore(NEXT_DOOR),),
)

PROBLEMS = (
    BenchProblem(
        name="pending-claim",
        summary="A claim that no pod uses yet names a storage class that does not exist",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.STORAGE,
        application=small("storage", *WEB, *_storage("Immediate")),
        choose=lambda random: {"absent_class": random.choice(("gp3", "fast-ssd", "premium-rwo", "managed-csi"))},
        inject=(applied(_claim("${absent_class}")),),
        symptom=event_says("${absent_class}.* not found"),
        check=_claim_is_bound,
        answer=(
            ExpectedCause(
                "persistentvolumeclaim/${extra}",
                "its storage class does not exist",
                r"storage.?class|${absent_class}",
                ("storageclass/${absent_class}",),
            ),
        ),
        workload="persistentvolumeclaim/${extra}",
        repair=(replaced(_claim(CLASS)),),
    ),
    BenchProblem(
        name="autoscaler-without-target",
        summary="An autoscaler names a Deployment that does not exist",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.LOAD,
        application=PLAIN,
        inject=(applied(_autoscaler("${web}-${suffix}")),),
        symptom=has_condition(AUTOSCALERS, "${web}", "AbleToScale", "False"),
        check=_autoscaler_can_scale,
        answer=(
            ExpectedCause(
                "horizontalpodautoscaler/${web}",
                "its target does not exist",
                MISSING,
                ("deployment/${web}-${suffix}",),
            ),
        ),
        workload="horizontalpodautoscaler/${web}",
        repair=(applied(_autoscaler("${web}")),),
    ),
    BenchProblem(
        name="missing-right",
        summary="A Role no longer lets a program get the ConfigMap that it reads for each request",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.ADMISSION,
        application=WITH_ACCOUNT,
        inject=(applied(*account("${web}", rule("", "configmaps", "list watch"))),),
        symptom=CALLS_FAIL,
        answer=(
            ExpectedCause(
                "role/${web}",
                "it lacks the right to get ConfigMaps",
                r"^(?=.*\bget\b)(?=.*configmap)",
                ("rolebinding/${web}", "serviceaccount/${web}"),
            ),
        ),
        workload="deployment/${web}",
        repair=(restore("role/${web}"),),
    ),
    BenchProblem(
        name="service-selects-nothing",
        summary="A Service selects no pods, beside a Deployment that no Service selects. No pod calls it",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=PLAIN,
        inject=(applied(service("${web}", selects="${web}-${suffix}")),),
        symptom=nothing_is_served,
        answer=(ExpectedCause("service/${web}", "its selector matches no pod", r"select|\blabels?\b.*match"),),
        workload="deployment/${web}",
        repair=(restore("service/${web}"),),
    ),
    BenchProblem(
        name="endpointslice-deleted",
        summary="The EndpointSlice of a Service with no selector is deleted, and its caller is refused",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=WITH_OWN_ENDPOINTS,
        inject=(kubectl("delete endpointslice ${backend}-1"),),
        symptom=CALLS_FAIL,
        answer=(
            ExpectedCause("service/${backend}", "it has no endpoints", "endpoint", ("endpointslice/${backend}-1",)),
        ),
        workload="deployment/${web}",
        repair=(restore("endpointslice/${backend}-1"),),
    ),
    BenchProblem(
        name="address-of-no-service",
        summary="A variable names a Service that does not exist, and every pod is ready",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=WITH_BACKEND,
        inject=(applied(web(PRICES_URL="http://${backend}-${suffix}/price")),),
        symptom=CALLS_FAIL,
        answer=(
            ExpectedCause(
                "deployment/${web}",
                "its PRICES_URL names a Service that does not exist",
                r"PRICES_URL|${backend}-${suffix}",
                ("service/${backend}-${suffix}",),
            ),
        ),
        workload="deployment/${web}",
        repair=(restore("deployment/${web}"),),
    ),
    NEIGHBOUR_CRASHES,
    replace(
        NEIGHBOUR_CRASHES,
        name="one-fault-in-two-namespaces",
        summary="A dependency in another namespace crashes, and `pawl diagnose -A` has to give one cause for it",
        all_namespaces=True,
    ),
    BenchProblem(
        name="neighbour-at-zero",
        summary="A dependency in another team's namespace is scaled to zero, and the caller's setting is right",
        group=ProblemGroup.ESCALATE,
        family=FaultFamily.WORKLOAD,
        application=WITH_NEIGHBOUR,
        inject=(kubectl(f"scale {NEXT_DOOR} --replicas=0"),),
        symptom=CALLS_FAIL,
        answer=(ExpectedCause(NEXT_DOOR, "it is scaled to zero", r"zero|\b0\b|no replicas|scaled"),),
        workload=NEXT_DOOR,
        repair=(kubectl(f"scale {NEXT_DOOR} --replicas=1"),),
    ),
    BenchProblem(
        name="claim-awaits-consumer",
        summary="A claim is Pending because its class binds on first use, and no pod uses it",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=small("late-storage", *WEB, *_storage("WaitForFirstConsumer")),
        inject=(applied(_claim(CLASS)),),
        symptom=event_says("waiting for first consumer"),
    ),
    BenchProblem(
        name="service-of-parked-workload",
        summary="A Deployment that nothing calls has been at zero from the start, and so its Service has no endpoints",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=small("parked", *WEB, *PARKED),
        inject=(),
        symptom=SERVING,
    ),
    BenchProblem(
        name="working-neighbour",
        summary="Every request calls a Service in another namespace, which answers",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_NEIGHBOUR,
        inject=(),
        symptom=SERVING,
    ),
    BenchProblem(
        name="parked-autoscaler",
        summary="An autoscaler has ScalingActive=False because its Deployment is parked at zero",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=small("parked-autoscaler", *WEB, *PARKED, resources=(AUTOSCALERS,)),
        inject=(applied(_autoscaler("${extra}", name="${extra}")),),
        symptom=all_of(has_condition(AUTOSCALERS, "${extra}", "ScalingActive", "False"), SERVING),
    ),
    BenchProblem(
        name="narrow-rights",
        summary="A service account may only get ConfigMaps, which is all that its program does",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_ACCOUNT,
        inject=(),
        symptom=SERVING,
    ),
    BenchProblem(
        name="service-without-selector",
        summary="A Service has no selector, and an EndpointSlice that someone wrote",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_OWN_ENDPOINTS,
        inject=(),
        symptom=SERVING,
    ),
)
