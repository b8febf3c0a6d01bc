"""What only a running pod shows: its logs, an injected sidecar, and a limit that its template does not have."""

import base64
import json
import tempfile
from pathlib import Path

from pawl.domain.objects import Json
from pawl.drills.bench.fixture import Fixture
from pawl.drills.bench.problem import BenchProblem, ExpectedCause, FaultFamily, ProblemGroup
from pawl.drills.bench.steps import all_of, delete_pods, kubectl, restore, rolled_out, until
from pawl.drills.kinds.application import applied, small
from pawl.drills.kinds.manifests import (
    container,
    deployment,
    in_neighbour,
    manifest,
    probe,
    server,
    service,
    template,
    web,
)
from pawl.drills.kinds.signs import (
    CALLS_FAIL,
    SERVING,
    keeps_crashing,
    keeps_logging,
    log_ends_with,
    status_shows,
    unready_for,
)
from pawl.drills.lab.commands import run
from pawl.tools import conda

SERVER = "deployment/${web}"
STUCK_AFTER = 70
"""Seconds after which a person calls a rollout stuck, where the serving pod started in two."""

# Istio's proxy has this startup probe, and is ready long before it runs out.
SIDECAR = container(
    "proxy", "web.py", {"PORT": "15021"}, startupProbe={**probe(port=15021), "failureThreshold": 600}
) | {"readinessProbe": probe(port=15021)}
INJECTOR = container(
    "injector",
    "injector.py",
    {"SIDECAR": json.dumps(SIDECAR)},
    ports=[{"name": "http", "containerPort": 8080}],
    readinessProbe=probe(scheme="HTTPS"),
    volumeMounts=[{"name": "programs", "mountPath": "/app"}, {"name": "tls", "mountPath": "/tls"}],
)
INJECTOR_VOLUMES = [
    {"name": "programs", "configMap": {"name": "programs"}},
    {"name": "tls", "secret": {"secretName": "injector"}},
]


def _install_mesh(fixture: Fixture) -> None:
    """Installs a real mutating webhook for this namespace's pods, which stands in for a service mesh's."""
    mesh, openssl = f"{fixture.namespace}-mesh", conda.provide("openssl", ["openssl=3"]) / "bin/openssl"
    with tempfile.TemporaryDirectory() as directory:
        subject = ("-subj", "/CN=injector", "-addext", f"subjectAltName=DNS:injector.{mesh}.svc")
        files = ("-keyout", "tls.key", "-out", "tls.crt")
        run(openssl, "req", "-x509", "-newkey", "rsa:2048", "-noenc", *subject, *files, cwd=Path(directory))
        data = {path.name: base64.b64encode(path.read_bytes()).decode() for path in Path(directory).iterdir()}
    hook = {
        "name": "sidecar.mesh.example.com",
        "clientConfig": {"service": {"namespace": mesh, "name": "injector"}, "caBundle": data["tls.crt"]},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": fixture.namespace}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    injector = deployment(template("injector", INJECTOR, scraped=False, volumes=INJECTOR_VOLUMES))
    secret = manifest("v1", "Secret", "injector", type="kubernetes.io/tls", data=data)
    applied(
        *in_neighbour("mesh", secret, service("injector", port=443), injector),
        manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", mesh, webhooks=[hook]),
    )(fixture)
    rolled_out("deployment/injector@mesh")(fixture)


def _probed_at(path: str) -> Json:
    return deployment(template("${web}", server(readinessProbe=probe(path))), "RollingUpdate")


def _default_limit(memory: str) -> Json:
    limits = [{"type": "Container", "default": {"memory": memory}, "defaultRequest": {"memory": "16Mi"}}]
    return manifest("v1", "LimitRange", "defaults", spec={"limits": limits})


def _unscraped(currency: str, *others: Json) -> Json:
    return deployment(template("${web}", server({"CURRENCY": currency}), *others, scraped=False))


IN_MESH = small("mesh", service("${web}"), _probed_at("/healthz"), first=[_install_mesh], neighbours=("mesh",))
WITH_DEFAULT_LIMIT = small(
    "limit-range",
    _default_limit("256Mi"),
    service("${web}"),
    deployment(template("${web}", server({"CACHE_MB": "80"}, resources={}))),
)
ANOTHER_TARGET = web("${extra}")
"""The lab's Prometheus does not scrape itself. With no target at all it would rightly seem to have lost its data."""
UNSCRAPED_CALLER = small(
    "unscraped-caller",
    ANOTHER_TARGET,
    service("${backend}"),
    deployment(template("${backend}", server(), scraped=False)),
    service("${web}"),
    deployment(template("${web}", server({"PRICES_URL": "http://${backend}/price"}), scraped=False)),
)

PROBLEMS = (
    BenchProblem(
        name="stuck-behind-sidecar",
        summary="A rollout is stuck on a wrong readiness path, in pods whose injected sidecar may take 600 s to start",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.PROBES,
        application=IN_MESH,
        choose=lambda random: {"path": random.choice(("/health", "/ready", "/readyz", "/status"))},
        inject=(applied(_probed_at("${path}")),),
        symptom=all_of(status_shows("${web}", '"name": "proxy"'), unready_for("${web}", STUCK_AFTER)),
        answer=(ExpectedCause(SERVER, "its readiness probe asks for a path that does not exist", r"readiness|404"),),
        workload=SERVER,
        repair=(restore(SERVER),),
    ),
    BenchProblem(
        name="oom-under-default-limit",
        summary="A LimitRange's default is lowered, and the next pod of a Deployment with no limit is OOM-killed",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.RESOURCES,
        application=WITH_DEFAULT_LIMIT,
        choose=lambda random: {"limit": random.choice(("48Mi", "56Mi", "64Mi"))},
        inject=(applied(_default_limit("${limit}")), delete_pods(SERVER)),
        symptom=all_of(keeps_crashing("${web}"), status_shows("${web}", "OOMKilled")),
        answer=(
            ExpectedCause(
                SERVER,
                "it is OOM-killed at the LimitRange's default of ${limit}",
                r"LimitRange|${limit}",
                ("limitrange/defaults",),
            ),
        ),
        workload=SERVER,
        repair=(restore("limitrange/defaults"), delete_pods(SERVER)),
        alternative_fields=(f"{SERVER}:*.resources",),
    ),
    BenchProblem(
        name="last-words-after-long-lines",
        summary="A program logs 300 lines of 2 KB, and only then says why it exits",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=small("verbose", service("${web}"), web(LOG_LEVEL="DEBUG", WORKERS="2")),
        inject=(applied(web(LOG_LEVEL="DEBUG", WORKERS="${not_a_number}")),),
        symptom=keeps_crashing("${web}"),
        answer=(ExpectedCause(SERVER, "it exits because WORKERS is not a number", "WORKERS"),),
        workload=SERVER,
        repair=(restore(SERVER),),
    ),
    BenchProblem(
        name="failing-only-in-logs",
        summary="Every request ends in a traceback, in ready pods that export no metrics",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.CONFIGURATION,
        application=small("unscraped", service("${web}"), _unscraped("EUR")),
        choose=lambda random: {"currency": random.choice(("EURO", "eur", "ERU", "EU"))},
        inject=(applied(_unscraped("${currency}")),),
        symptom=keeps_logging("${web}", "KeyError"),
        answer=(ExpectedCause(SERVER, "each request raises a KeyError on its CURRENCY", r"CURRENCY|KeyError"),),
        workload=SERVER,
        repair=(restore(SERVER),),
    ),
    BenchProblem(
        name="calls-fail-only-in-logs",
        summary="A Service's port changes under its caller, in ready pods that export no metrics",
        group=ProblemGroup.FURTHER,
        family=FaultFamily.SERVICES,
        application=UNSCRAPED_CALLER,
        inject=(applied(service("${backend}", port=8000)),),
        symptom=CALLS_FAIL,
        answer=(ExpectedCause("service/${backend}", "it no longer has the port 80", r"\bport\b|8000", (SERVER,)),),
        workload=SERVER,
        repair=(applied(service("${backend}")),),
        alternative_fields=(f"{SERVER}:*.env.PRICES_URL",),
    ),
    BenchProblem(
        name="harmless-log-lines",
        summary="A pod that exports no metrics keeps logging words such as `errors` and `FATAL`, and nothing fails",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=small(
            "chatty", ANOTHER_TARGET, service("${web}"), _unscraped("EUR", container("agent", "chatter.sh"))
        ),
        inject=(),
        symptom=all_of(SERVING, keeps_logging("${web}", "FATAL", "agent")),
    ),
    BenchProblem(
        name="calls-that-recovered",
        summary="A caller's log holds failed calls from an outage that has ended, and it exports no metrics",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=UNSCRAPED_CALLER,
        inject=(
            kubectl("scale deployment/${backend} --replicas=0"),
            until(keeps_logging("${web}", "/price 502", times=6)),
            kubectl("scale deployment/${backend} --replicas=1"),
        ),
        symptom=log_ends_with("${web}", "/price 200"),
    ),
    BenchProblem(
        name="working-sidecar",
        summary="A serving pod has an injected sidecar that its template lacks",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=IN_MESH,
        inject=(),
        symptom=all_of(status_shows("${web}", '"name": "proxy"'), SERVING),
    ),
    BenchProblem(
        name="default-limit-suffices",
        summary="A LimitRange's default is lowered, and still leaves the next pod enough memory",
        group=ProblemGroup.HEALTHY,
        family=FaultFamily.NONE,
        application=WITH_DEFAULT_LIMIT,
        inject=(applied(_default_limit("192Mi")), delete_pods(SERVER), rolled_out(SERVER)),
        symptom=SERVING,
    ),
)
