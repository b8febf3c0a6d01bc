"""Resources in the shapes that well-known operators give them. They are built here, and no operator runs."""

import pytest

from pawl.agents.pipeline import assess
from pawl.domain.signals import Weights
from pawl.domain.states import Outcome
from tests.support.kinds import condition, custom, job, pod
from tests.support.objects import NOW, configmap, container, evidence, pod_spec, stamp, workload, written

HOUR, DAY = 3600, 86_400
READY = condition("Ready", True, at=NOW - 9 * DAY)


def it(*conditions, **more):
    return custom("Thing", "it", *conditions, **more)


def shaped(conditions):
    return it() | {"status": {"conditions": conditions}}


def with_pod(owner, state, **more):
    made = pod("it-1", state, owner, **more)
    made["metadata"]["ownerReferences"][0]["apiVersion"] = owner["apiVersion"]
    return [owner, made]


def evicted(owner):
    made = pod("evicted", "Failed", owner)
    return made | {"status": {"phase": "Failed", "reason": "Evicted", "message": "The node was low on memory."}}


def just_installed(spec, *more):
    objects = workload("web", spec)
    for each in (objects[0], *more):
        each["metadata"]["creationTimestamp"] = stamp(NOW - HOUR)
    return [*objects, *more]


def assessed(objects):
    return assess(evidence(workload("desk"), objects), Weights())


WELL = {
    "Strimzi, with a warning": it(condition("Warning", True, "DeprecatedFields"), READY),
    "Strimzi, paused": it(condition("ReconciliationPaused", True)),
    "Argo CD, with a warning": it({"type": "OrphanedResourceWarning"}, health={"status": "Healthy"}),
    "Argo CD, an ApplicationSet": it(condition("ErrorOccurred", False, "ApplicationSetUpToDate")),
    "Flux, reconciling": it(condition("Reconciling", True), condition("Ready", "Unknown", "Progressing")),
    "Flux, ready since a test failed": it(
        condition("TestSuccess", False, "TestFailed", at=NOW - HOUR), condition("Ready", True)
    ),
    "KEDA, idle": it(
        {"type": "Ready", "status": "True"},
        {"type": "Active", "status": "False", "reason": "ScalerNotActive"},
        {"type": "Fallback", "status": "False", "reason": "NoFallbackFound"},
        {"type": "Paused", "status": "Unknown"},
    ),
    "Knative, a condition that only informs": it(READY, condition("Active", False, "Failed") | {"severity": "Info"}),
    "Crossplane, paused": it(READY, condition("Synced", False, "ReconcilePaused")),
    "CloudNativePG, hibernating": it(
        condition("Ready", False, "ClusterIsNotReady"), condition("cnpg.io/hibernation", True, "Hibernated")
    ),
    "a failed backup with no end, and a later one that passed": [
        custom("Backup", "db-20260101", phase="failed"),
        custom("Backup", "db-20260102", phase="completed", created=NOW - HOUR, stoppedAt=stamp(NOW - 600)),
    ],
    "an analysis that failed last week": it(phase="Failed", completedAt=stamp(NOW - 7 * DAY)),
    "KubeVirt, stopped": it(condition("Ready", False, "VMINotExists"), printableStatus="Stopped"),
    "scaled to zero": it(condition("Available", False, "NoPodReady"), spec={"replicas": 0}),
    "a reason that denies a failure": it(READY, condition("Progressing", False, "NoErrors")),
    "a bad condition that is false": it(READY, condition("SyncFailed", False, "SyncFailed")),
    "a condition that denies a failure": it(condition("NoErrors", True), condition("FailoverReady", True)),
    "an earlier state": it(READY, previousState="Failed", lastPhase="Error"),
    "just changed, and its condition has no time": written(
        it({"type": "Ready", "status": "False", "reason": "Updating"}), "helm", NOW - 60, ("spec", "size")
    ),
    "null conditions": shaped(None),
    "conditions in a map": shaped({"Ready": {"status": "True"}}),
    "a template that is no pod's": it(READY, spec={"template": {"spec": {"containers": "all"}, "metadata": 3}}),
    "an evicted pod that was replaced": [*(web := workload("web")), evicted(web[1])],
    "an evicted pod of an operator": [*with_pod(it(), "serving"), evicted(it())],
    "a failed pod that its owner allows for": with_pod(it(phase="Succeeded"), "Failed"),
    "a Helm hook that passed at the next upgrade": [
        *job("migrate-1", "Failed", NOW - HOUR),
        *job("migrate-2", "Complete"),
    ],
    "a Helm test": pod("web-test-connection", "Succeeded"),
    **{
        f"{name}={value}": just_installed(pod_spec(container(env={name: value})))
        for name, value in [
            ("TRUST_FORWARDED_HOST", "true"),
            ("USE_X_FORWARDED_HOST", "false"),
            ("SMTP_HOST", "none"),
            ("STATSD_ADDR", "disabled"),
            ("HEALTH_ENDPOINT", "healthz"),
            ("LOGIN_URL", "login"),
            ("BIND_ADDR", "0.0.0.0:80"),
            ("IMAGE", "redis:7"),
        ]
    },
    "a proxy's upstream in another file": just_installed(
        pod_spec(volumes=[{"name": "conf", "configMap": {"name": "conf"}}]),
        configmap("conf", {"a.conf": "upstream app { server 127.0.0.1:81; }", "b.conf": "proxy_pass http://app;"}),
    ),
}

FAILING = {
    "Strimzi": (it(condition("NotReady", True, "InvalidResourceException", "too few brokers")), "too few brokers"),
    "Argo CD, whose conditions have no status": (
        it({"type": "ComparisonError", "message": "repository not found"}, health={"status": "Healthy"}),
        "reports ComparisonError=True: repository not found",
    ),
    "Argo CD, degraded": (it(health={"status": "Degraded"}), "Degraded"),
    "Argo CD, an ApplicationSet": (it(condition("ErrorOccurred", True, message="bad generator")), "bad generator"),
    "Flux": (it(condition("Ready", False, "UpgradeFailed")), "UpgradeFailed"),
    "external-secrets": (it(condition("Ready", False, "SecretSyncedError")), "SecretSyncedError"),
    "Crossplane": (it(READY, condition("Synced", False, "ReconcileError")), "ReconcileError"),
    "cert-manager, a renewal": (it(READY, condition("Issuing", False, "Failed", "rate limited")), "rate limited"),
    "CloudNativePG, archiving": (
        it(READY, condition("ContinuousArchiving", False, "ContinuousArchivingFailing")),
        "ContinuousArchivingFailing",
    ),
    "Prometheus operator": (
        it(condition("Available", True, at=NOW - DAY), condition("Reconciled", False, "ReconciliationFailed")),
        "ReconciliationFailed",
    ),
    "paused by a failure": (it(condition("Paused", True), condition("Ready", False, "UpgradeFailed")), "UpgradeFailed"),
    "one feature is off": (it(condition("Ready", False, "NoQuorum"), backupStatus="Disabled"), "NoQuorum"),
    "a health beside a phase": (it(phase="Ready", health="red"), "red"),
    "a state under another name": (it(PostgresClusterStatus="CreateFailed"), "CreateFailed"),
    "an unhealthy state": (it(state="Unhealthy"), "Unhealthy"),
    "conditions in a map": (shaped({"Ready": {"status": "False", "reason": "NoQuorum"}}), "NoQuorum"),
    "a status in lower case": (it({"type": "Degraded", "status": "true"}), "Degraded=True"),
    "a failed pod, whose owner reports nothing": (with_pod(it(), "Failed"), "exit code 1"),
    "a backup with no end": (it(phase="failed"), "failed"),
}


@pytest.mark.parametrize("name", WELL)
def test_what_is_well_raises_no_alarm(name):
    found = assessed(WELL[name]).detection
    assert (found.outcome, found.symptoms) == (Outcome.HEALTHY, [])


@pytest.mark.parametrize("name", FAILING)
def test_what_fails_is_named_in_its_own_words(name):
    objects, words = FAILING[name]
    causes = assessed(objects).causes
    assert [cause.ref.name for cause in causes] == ["it"]
    assert words in causes[0].summary


def test_a_host_that_names_no_service_is_still_a_symptom():
    causes = assessed(just_installed(pod_spec(container(env={"DB_HOST": "db"})))).causes
    assert causes[0].ref.name == "web"


def test_a_resource_that_is_still_pending_is_noted():
    assert any("is in the phase Pending" in note for note in assessed(it(phase="Pending")).detection.notes)


def test_a_deletion_that_hangs_is_noted():
    stuck = it(READY)
    stuck["metadata"] |= {"deletionTimestamp": stamp(NOW - HOUR), "finalizers": ["example.test/drain"]}
    assert any("example.test/drain" in note for note in assessed(stuck).detection.notes)
