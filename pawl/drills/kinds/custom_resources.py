"""Custom resources. Their pods are real, and a stand-in plays each controller."""

from random import Random

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of
from pawl.drills.kinds import stand_ins
from pawl.drills.kinds.application import WEB, applied, small
from pawl.drills.kinds.definitions import CERTIFICATE, CLONESET, ISSUER, ROLLOUT, SERVICE_MONITOR, defined
from pawl.drills.kinds.manifests import deployment, manifest, replicated, server, service, template
from pawl.drills.kinds.signs import (
    SERVING,
    has_condition,
    holds,
    keeps_crashing,
    named,
    nothing_is_served,
    passing,
    runs_its_pods,
    status_shows,
)

NO_SURGE = {"canary": {"maxSurge": 0, "maxUnavailable": 1}}
SELECTOR = {"matchLabels": {"app": "${web}"}}


def _rollout(workers: str) -> Json:
    return ROLLOUT.instance("${web}", replicated(template("${web}", server({"WORKERS": workers})), strategy=NO_SURGE))


def _cloneset(**fields: object) -> Json:
    return CLONESET.instance("${web}", replicated(template("${web}", server(None, **fields))))


def _certificate(issuer: str) -> Json:
    spec = {"secretName": "${web}-tls", "commonName": "${web}", "issuerRef": {"kind": "Issuer", "name": issuer}}
    return CERTIFICATE.instance("${web}", spec)


def _issuer(random: Random) -> dict[str, str]:
    return {"issuer": random.choice(("selfsigned", "team-ca", "signer", "private-ca"))}


def _certificate_is_ready(fixture: Fixture) -> str | None:
    certificate = named(fixture, CERTIFICATE.resource, "${web}")
    if not certificate or not named(fixture, ISSUER.resource, certificate["spec"]["issuerRef"]["name"]):
        return "the Certificate or its Issuer does not exist"
    return None if holds(certificate, "Ready") else "the Certificate is not ready"


ROLLOUT_RUNS = runs_its_pods(ROLLOUT.resource, "${web}")
WITH_ROLLOUT = small(
    "rollout",
    service("${web}"),
    _rollout("2"),
    first=[defined(ROLLOUT)],
    controllers=[stand_ins.argo_rollouts],
    resources=(ROLLOUT.resource,),
)
WITH_WORKLOAD_REF = small(
    "workload-ref",
    service("${web}"),
    deployment(template("${web}", server()), replicas=0),
    ROLLOUT.instance(
        "${web}",
        {
            "replicas": 1,
            "selector": SELECTOR,
            "workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "${web}"},
            "strategy": NO_SURGE,
        },
    ),
    first=[defined(ROLLOUT)],
    controllers=[stand_ins.argo_rollouts],
    resources=(ROLLOUT.resource,),
)
WITH_CLONESET = small(
    "cloneset",
    service("${web}"),
    _cloneset(),
    first=[defined(CLONESET)],
    controllers=[stand_ins.openkruise],
    resources=(CLONESET.resource,),
)
WITH_CERTIFICATE = small(
    "certificate",
    *WEB,
    ISSUER.instance("${issuer}", {"selfSigned": {}}),
    _certificate("${issuer}"),
    manifest("v1", "Secret", "${web}-tls", type="kubernetes.io/tls", data={"tls.crt": "", "tls.key": ""}),
    SERVICE_MONITOR.instance("${web}", {"selector": {}, "endpoints": [{"port": "http"}]}),
    first=[defined(CERTIFICATE, ISSUER, SERVICE_MONITOR)],
    controllers=[stand_ins.cert_manager],
    resources=(CERTIFICATE.resource, ISSUER.resource, SERVICE_MONITOR.resource),
)

PROBLEMS = (
    BenchProblem(
        name="crashing-rollout",
        summary="Every pod of an Argo Rollout crashes on a new setting (a stand-in plays the controller)",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=WITH_ROLLOUT,
        inject=(applied(_rollout("${not_a_number}")),),
        symptom=all_of(keeps_crashing("${web}"), nothing_is_served),
        check=ROLLOUT_RUNS,
        answer=(ExpectedCause("rollout/${web}", "its pods exit because WORKERS is not a number", "WORKERS"),),
        workload="rollout/${web}",
        repair=(applied(_rollout("2")),),
    ),
    BenchProblem(
        name="failing-operator-pods",
        summary="An OpenKruise CloneSet's pods cannot pull their new image (a stand-in plays the controller)",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.WORKLOAD,
        application=WITH_CLONESET,
        choose=lambda random: {"tag": f"1.{random.randrange(3, 10)}.{random.randrange(10)}"},
        inject=(applied(_cloneset(image="localhost/shop:${tag}")),),
        symptom=all_of(status_shows("${web}", "ErrImagePull|ImagePullBackOff"), nothing_is_served),
        check=runs_its_pods(CLONESET.resource, "${web}"),
        answer=(ExpectedCause("cloneset/${web}", "its new image cannot be pulled", r"pull|${tag}"),),
        workload="cloneset/${web}",
        repair=(applied(_cloneset()),),
    ),
    BenchProblem(
        name="unready-certificate",
        summary="A Certificate names a missing Issuer, and has Ready=False (a stand-in plays cert-manager)",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=WITH_CERTIFICATE,
        choose=_issuer,
        set_up=(passing(_certificate_is_ready),),
        inject=(applied(_certificate("${issuer}-${suffix}")),),
        symptom=has_condition(CERTIFICATE.resource, "${web}", "Ready", "False"),
        check=_certificate_is_ready,
        answer=(
            ExpectedCause(
                "certificate/${web}",
                "it names an Issuer that does not exist",
                "issuer",
                ("issuer/${issuer}-${suffix}",),
            ),
        ),
        workload="certificate/${web}",
        repair=(applied(_certificate("${issuer}")),),
    ),
    BenchProblem(
        name="rollout-with-workload-ref",
        summary="An Argo Rollout serves, and its workloadRef Deployment is at zero (a stand-in plays the controller)",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_WORKLOAD_REF,
        inject=(),
        symptom=all_of(has_condition(ROLLOUT.resource, "${web}", "Healthy"), SERVING),
        check=ROLLOUT_RUNS,
    ),
    BenchProblem(
        name="ready-custom-resources",
        summary="Two custom resources are ready, and a ServiceMonitor has no status (a stand-in plays cert-manager)",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_CERTIFICATE,
        choose=_issuer,
        set_up=(passing(_certificate_is_ready),),
        inject=(),
        symptom=SERVING,
        check=_certificate_is_ready,
    ),
    BenchProblem(
        name="working-operator-pods",
        summary="An OpenKruise CloneSet, which has no conditions, serves (a stand-in plays the controller)",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_CLONESET,
        inject=(),
        symptom=SERVING,
        check=runs_its_pods(CLONESET.resource, "${web}"),
    ),
)
