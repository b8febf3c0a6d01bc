"""Ingresses and Gateway routes. Every request passes through a real Traefik, which watches only its own namespace."""

from collections.abc import Sequence

from pawl.domain.objects import Json
from pawl.drills.application import Application
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup, Step
from pawl.drills.kinds import traefik_image
from pawl.drills.kinds.application import WEB, applied, small
from pawl.drills.kinds.definitions import GATEWAY, GATEWAY_API, GATEWAY_CLASS, HTTP_ROUTE, defined
from pawl.drills.kinds.manifests import account, deployment, manifest, probe, rule, service, template
from pawl.drills.kinds.signs import SERVING, nothing_is_served

CLASS = "${namespace}-traefik"
NETWORKING, GATEWAYS = "networking.k8s.io", "gateway.networking.k8s.io"
MISSING = r"missing|(not|n't|non).?exist|not found|absent|\bno (such )?(\S+ )?service"
ARGUMENTS = (
    "--entrypoints.web.address=:8000",
    "--entrypoints.traefik.address=:8080",
    "--ping",
    "--accesslog",
    "--metrics.prometheus",
    "--global.checknewversion=false",
    "--global.sendanonymoususage=false",
)
RIGHTS = (
    *account(
        "traefik",
        rule("", "services secrets configmaps"),
        rule("discovery.k8s.io", "endpointslices"),
        rule(NETWORKING, "ingresses ingresses/status", "get list watch update"),
        rule(GATEWAYS, "*", "get list watch update"),
    ),
    *account(
        "traefik",
        rule("", "namespaces nodes"),
        rule(NETWORKING, "ingressclasses"),
        rule(GATEWAYS, "gatewayclasses gatewayclasses/status", "get list watch update"),
        scope="ClusterRole",
    ),
)


def _load_traefik(fixture: Fixture) -> None:
    fixture.lab.load_images(traefik_image.build())


def _behind_traefik(
    provider: str, options: Sequence[str], *objects: Json, resources: tuple[str, ...], first: Sequence[Step] = ()
) -> Application:
    settings = [f"--providers.kubernetes{provider}.{option}" for option in ("namespaces=${namespace}", *options)]
    proxy = {
        "name": "traefik",
        "image": traefik_image.TRAEFIK,
        "args": [*ARGUMENTS, *settings],
        "ports": [{"name": "http", "containerPort": 8000}, {"name": "admin", "containerPort": 8080}],
        "readinessProbe": probe("/ping"),
    }
    traefik = deployment(template("traefik", proxy, serviceAccountName="traefik", volumes=[]))
    everything = (*RIGHTS, *objects, service("traefik"), traefik)
    return small(provider, *everything, entry="traefik", first=[_load_traefik, *first], resources=resources)


def _ingress(backend: str = "${web}", port: str = "http") -> Json:
    target = {"name": backend, "port": {"number": int(port)} if port.isdigit() else {"name": port}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": {"service": target}}]
    spec = {"ingressClassName": CLASS, "rules": [{"http": {"paths": paths}}]}
    return manifest(f"{NETWORKING}/v1", "Ingress", "${web}", spec=spec)


def _route(backend: str = "${web}") -> Json:
    """A route with the defaults that the real definition's schema would fill in."""
    backends = [{"group": "", "kind": "Service", "name": backend, "port": 80, "weight": 1}]
    spec = {
        "parentRefs": [{"group": GATEWAYS, "kind": "Gateway", "name": "edge"}],
        "rules": [{"matches": [{"path": {"type": "PathPrefix", "value": "/"}}], "backendRefs": backends}],
    }
    return HTTP_ROUTE.instance("${web}", spec)


LISTENER = {"name": "web", "port": 8000, "protocol": "HTTP", "allowedRoutes": {"namespaces": {"from": "Same"}}}
OWN_CLASS = {
    **GATEWAY_CLASS.instance(CLASS, {"controllerName": "traefik.io/gateway-controller"}),
    "metadata": {"name": CLASS, "labels": {"team": "${namespace}"}},
}


def behind_an_ingress_controller(*objects: Json) -> Application:
    own_class = manifest(
        f"{NETWORKING}/v1", "IngressClass", CLASS, spec={"controller": "traefik.io/ingress-controller"}
    )
    options = ["ingressendpoint.hostname=edge.invalid"]
    return _behind_traefik("ingress", options, own_class, *objects, resources=(f"{NETWORKING}/ingresses",))


WITH_INGRESS = behind_an_ingress_controller(*WEB, _ingress(port="80"))
WITH_GATEWAY = _behind_traefik(
    "gateway",
    ["labelselector=team=${namespace}", "statusaddress.hostname=edge.invalid"],
    *WEB,
    OWN_CLASS,
    GATEWAY.instance("edge", {"gatewayClassName": CLASS, "listeners": [LISTENER]}),
    _route(),
    resources=(GATEWAY.resource, HTTP_ROUTE.resource),
    first=[defined(*GATEWAY_API)],
)

PROBLEMS = (
    BenchProblem(
        name="ingress-to-missing-service",
        summary="An Ingress names a Service that does not exist, so Traefik answers 404",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=WITH_INGRESS,
        inject=(applied(_ingress("${web}-${suffix}", "80")),),
        symptom=nothing_is_served,
        answer=(
            ExpectedCause(
                "ingress/${web}", "its back end's Service does not exist", MISSING, ("service/${web}-${suffix}",)
            ),
        ),
        workload="ingress/${web}",
        repair=(applied(_ingress(port="80")),),
    ),
    BenchProblem(
        name="ingress-to-wrong-port",
        summary="An Ingress names the container's port, which its Service does not have",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=WITH_INGRESS,
        inject=(applied(_ingress(port="8080")),),
        symptom=nothing_is_served,
        answer=(ExpectedCause("ingress/${web}", "its Service has no port 8080", r"\bport|8080"),),
        workload="ingress/${web}",
        repair=(applied(_ingress(port="80")),),
        alternative_fields=("ingress/${web}:*.backend.service.port",),
    ),
    BenchProblem(
        name="route-to-missing-service",
        summary="An HTTPRoute names a Service that does not exist, so Traefik answers 500",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=WITH_GATEWAY,
        inject=(applied(_route("${web}-${suffix}")),),
        symptom=nothing_is_served,
        answer=(
            ExpectedCause(
                "httproute/${web}", "its back end's Service does not exist", MISSING, ("service/${web}-${suffix}",)
            ),
        ),
        workload="httproute/${web}",
        repair=(applied(_route()),),
    ),
    BenchProblem(
        name="working-ingress",
        summary="An Ingress serves through Traefik, and names its Service's port in place of the number",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_INGRESS,
        inject=(applied(_ingress()),),
        symptom=SERVING,
    ),
    BenchProblem(
        name="working-route",
        summary="A Gateway and its HTTPRoute serve through Traefik",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_GATEWAY,
        inject=(),
        symptom=SERVING,
    ),
)
