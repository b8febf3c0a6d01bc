"""The class of a patch or a new object of any kind. What is forbidden stays so, however it is spelled."""

from copy import deepcopy

import pytest

from pawl.config import Writes
from pawl.domain.errors import RefusedError
from pawl.domain.field_paths import parse_path, path_text, put, value_at
from pawl.domain.objects import Ref
from pawl.evidence.history import LAST_APPLIED
from pawl.transaction.write_policy import check_code, check_target
from tests.support.objects import NAMESPACE, container, evidence, pod_spec, resource, service, workload
from tests.support.risk import classified

LOGS = {"name": "logs", "hostPath": {"path": "/var/log"}}
POD = pod_spec(container(volumeMounts=[{"name": "logs", "mountPath": "/a", "readOnly": True}]), volumes=[LOGS])


def custom(kind="Widget", group="example.test", **spec):
    return resource(kind, "it", spec=spec) | {"apiVersion": f"{group}/v1"}


def cluster_wide(kind, name="it", **content):
    return {
        "apiVersion": "v1",
        "kind": kind,
        "metadata": {"name": name, "uid": name, "resourceVersion": "1"},
        **content,
    }


def cronjob(spec=POD):
    template = {"metadata": {}, "spec": spec}
    return resource("CronJob", "it", spec={"schedule": "0 * * * *", "jobTemplate": {"spec": {"template": template}}})


def rule(verb, what, group=""):
    return {"verbs": [verb], "resources": [what], "apiGroups": [group]}


def binding(role, *subjects, kind="ClusterRole"):
    listed = [{"kind": "ServiceAccount", "name": each} if isinstance(each, str) else each for each in subjects]
    return resource("RoleBinding", "it", roleRef={"kind": kind, "name": role}, subjects=listed)


ROLES = [
    cluster_wide("ClusterRole", "owner", rules=[rule("*", "*", "*")]),
    cluster_wide("ClusterRole", "reader", rules=[rule("get", "pods")]),
    cluster_wide("ClusterRole", "keys", rules=[rule("get", "secrets")]),
]


def edited(obj, path, value):
    put(after := deepcopy(obj), parse_path(path), value)
    return after


def classes_of(obj, path, value, recorded=False):
    """The classes of one change, spelled as that field and as each of its parents."""
    after, parts = edited(obj, path, value), parse_path(path)
    found = evidence(obj, ROLES, known_good=[after] if recorded else None)
    spellings = [parts[:depth] for depth in range(1, len(parts) + 1)]
    edits = [{"path": path_text(each), "value": value_at(after, each)} for each in spellings]
    return {classified(found, "k8s.patch", Ref.of(obj), edits=[edit]).risk.level for edit in edits}


HOLDERS = {
    "spec.template.spec": workload("it", POD)[0],
    "spec.jobTemplate.spec.template.spec": cronjob(),
    "spec.groups[0].pod.spec": custom(groups=[{"pod": {"spec": POD}}]),
}
SIDECAR = container("extra", securityContext={"privileged": True})
NEVER = [
    ("hostNetwork", True),
    ("containers[0].securityContext.privileged", True),
    ("containers[0].securityContext.capabilities.add", ["cap_sys_admin"]),
    ("securityContext.windowsOptions.hostProcess", True),
    ("initContainers", [SIDECAR]),
    ("ephemeralContainers", [container("debug")]),
    ("containers[0].ports", [{"containerPort": 80, "hostPort": 80}]),
    ("volumes[0].hostPath.path", "/"),
    ("containers[0].volumeMounts[0].readOnly", None),
    ("containers[1]", container("extra", volumeMounts=POD["containers"][0]["volumeMounts"])),
]
ONLY_WITH_A_RECORD = [
    ("serviceAccountName", "deployer"),
    ("serviceAccount", "deployer"),
    ("imagePullSecrets", [{"name": "other"}]),
    ("volumes[1]", {"name": "s", "secret": {"secretName": "other"}}),
    ("volumes[1]", {"name": "s", "projected": {"sources": [{"secret": {"name": "other"}}]}}),
    ("volumes[1]", {"name": "s", "csi": {"driver": "d", "volumeAttributes": {"secretProviderClass": "other"}}}),
    ("containers[0].env", [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "other", "key": "a"}}}]),
]


@pytest.mark.parametrize("prefix", HOLDERS)
@pytest.mark.parametrize(("field", "value"), [*NEVER, *ONLY_WITH_A_RECORD])
def test_a_pod_template_in_any_kind_gains_no_access(prefix, field, value):
    obj, path = HOLDERS[prefix], f"{prefix}.{field}"
    assert classes_of(obj, path, value) == {"forbidden"}
    assert ("forbidden" in classes_of(obj, path, value, recorded=True)) == ((field, value) in NEVER)


ROLE = resource("Role", "it", rules=[rule("get", "pods")])
BACKEND = {"service": {"name": "a", "port": {"number": 80}}}
INGRESS = resource("Ingress", "it", spec={"rules": [{"http": {"paths": [{"backend": BACKEND}]}}]})
SPACE = cluster_wide("Namespace", NAMESPACE)
SPACE["metadata"]["labels"] = {"pod-security.kubernetes.io/enforce": "restricted"}
WEBHOOK = cluster_wide("MutatingWebhookConfiguration", webhooks=[{"name": "a", "failurePolicy": "Fail"}])
PROBED = cronjob(pod_spec(container(livenessProbe={"httpGet": {"port": 80}})))
CLAIMING = cronjob(pod_spec(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "a"}}]))
IN_THE_CRONJOB = "spec.jobTemplate.spec.template.spec"
R, G, F = "routine", "guarded", "forbidden"


@pytest.mark.parametrize(
    ("obj", "path", "value", "without", "with_a_record"),
    [
        (ROLE, "rules[1]", rule("list", "configmaps"), G, G),
        (ROLE, "rules[0].verbs", ["*"], F, F),
        (ROLE, "rules[0].resources[0]", "*/scale", F, F),
        (ROLE, "rules[1]", rule("bind", "clusterroles", "rbac.authorization.k8s.io"), F, F),
        (ROLE, "rules[0].resources[1]", "secrets", F, G),
        (ROLE, "rules[1]", rule("create", "pods/exec"), F, G),
        (ROLE, "rules[1]", rule("patch", "deployments", "apps"), F, G),
        (ROLE, "rules[1]", rule("delete", "persistentvolumeclaims"), F, G),
        (ROLE, "rules[1]", rule("deletecollection", "statefulsets", "apps"), F, G),
        (ROLE, "rules[1]", rule("delete", "pods"), G, G),
        (resource("Role", "it", rules=[rule("*", "secrets")]), "rules[0].verbs", ["get"], G, G),
        (
            edited(ROLE, "rules[0]", rule("get", "secrets") | {"resourceNames": ["a"]}),
            "rules[0].resourceNames",
            None,
            F,
            G,
        ),
        (binding("reader", "a"), "subjects[0].name", "b", G, G),
        (binding("owner", "a"), "subjects[0].name", "b", F, F),
        (binding("owner", "a", "b"), "subjects[1]", None, G, G),
        (binding("keys", "a"), "subjects[0].namespace", "other", F, G),
        (binding("unread", "a"), "subjects[0].name", "b", F, F),
        (binding("reader", "a"), "subjects[1]", {"kind": "Group", "name": "system:unauthenticated"}, F, G),
        (ROLES[1], "metadata.labels.rbac.authorization.k8s.io/aggregate-to-view", "true", F, F),
        (SPACE, "metadata.labels.pod-security.kubernetes.io/enforce", "privileged", F, F),
        (SPACE, "metadata.labels", None, F, F),
        (SPACE, "metadata.labels.team", "a", G, G),
        (WEBHOOK, "webhooks[0].failurePolicy", "Ignore", G, G),
        (WEBHOOK, "webhooks[0].clientConfig.url", "https://example.test", F, F),
        (resource("ServiceAccount", "it"), "metadata.annotations.eks.amazonaws.com/role-arn", "a", F, G),
        (resource("ServiceAccount", "it"), "secrets", [{"name": "other"}], F, G),
        (resource("ServiceAccount", "it"), "automountServiceAccountToken", True, G, G),
        (resource("NetworkPolicy", "it", spec={"podSelector": {}}), "spec.ingress", [{}], G, G),
        (INGRESS, "spec.rules[0].http.paths[0].backend.service.name", "b", G, R),
        (INGRESS, "spec.tls", [{"secretName": "other"}], F, G),
        (INGRESS, "metadata.annotations.nginx.ingress.kubernetes.io/auth-secret", "other", F, G),
        (INGRESS, "metadata.annotations.nginx.ingress.kubernetes.io/server-snippet", "a;", F, G),
        (INGRESS, "metadata.annotations.nginx.ingress.kubernetes.io/enable-cors", "true", G, G),
        (cronjob(), "spec.schedule", "5 * * * *", G, R),
        (cronjob(), "spec.suspend", True, G, G),
        (cronjob(), f"{IN_THE_CRONJOB}.containers[0].image", "a:2", G, R),
        (PROBED, f"{IN_THE_CRONJOB}.containers[0].livenessProbe", None, G, G),
        (CLAIMING, f"{IN_THE_CRONJOB}.volumes[0].persistentVolumeClaim.claimName", "b", G, G),
        (resource("PersistentVolumeClaim", "it", spec={}), "spec.storageClassName", "a", G, G),
        (cluster_wide("PersistentVolume", spec={}), "spec.persistentVolumeReclaimPolicy", "Delete", F, F),
        (
            workload("it", kind="StatefulSet")[0],
            "spec.persistentVolumeClaimRetentionPolicy.whenDeleted",
            "Delete",
            F,
            F,
        ),
        (workload("it")[0], "spec.minReadySeconds", 5, G, G),
        (workload("it")[0], "metadata.labels.team", "a", G, R),
        (workload("it")[0], "metadata.finalizers", ["a.test/b"], F, F),
        (workload("it")[0], "metadata.ownerReferences", [{"kind": "Service", "name": "a", "uid": "a"}], F, F),
        (workload("it")[0], "status.replicas", 9, F, F),
        (workload("it")[0], f"metadata.annotations.{LAST_APPLIED}", "{}", F, F),
        (service("it", (80, 80)), "metadata.annotations.pawl/created-by", "txn", F, F),
        (service("it", (80, 80)), "spec.type", "LoadBalancer", G, G),
        (resource("Lease", "pawl-writer", spec={}), "spec.holderIdentity", "a", F, F),
        (custom("Service", ports=[]), "spec.ports", [{"port": 80}], G, G),
        (custom(), "spec.securityContext.privileged", True, F, F),
        (custom(), "spec.auth.existingSecret", "other", F, G),
        (custom(), "spec.listeners", [{"tls": {"certificateRefs": [{"name": "other"}]}}], F, G),
        (custom(), "spec.serviceAccountName", "deployer", F, G),
        (custom("HelmRelease", "helm.toolkit.fluxcd.io"), "spec.values.a", 1, F, F),
        (custom("PrometheusRule", "monitoring.coreos.com"), "spec.groups", [], F, F),
        (custom("ExternalSecret", "external-secrets.io"), "spec.data", [{"a": "b"}], F, F),
    ],
)
def test_the_class_of_a_patch(obj, path, value, without, with_a_record):
    assert [classes_of(obj, path, value, recorded) for recorded in (False, True)] == [{without}, {with_a_record}]


@pytest.mark.parametrize(
    ("obj", "level"),
    [
        (service("it", (80, 80)), R),
        (edited(service("it", (80, 80)), "spec.externalIPs", ["192.0.2.1"]), G),
        (resource("ConfigMap", "it", data={"a": "1"}), G),
        (workload("it")[0], G),
        (workload("it", POD)[0], F),
        (workload("it", pod_spec(serviceAccountName="deployer"))[0], F),
        (workload("it", pod_spec(imagePullSecrets=[{"name": "a"}]))[0], F),
        (edited(service("it", (80, 80)), f"metadata.annotations.{LAST_APPLIED}", "{}"), F),
        (resource("ConfigMap", "it", owner=ROLE), F),
        (resource("ConfigMap", "it", {"finalizers": ["a.test/b"]}), F),
        (resource("ControllerRevision", "it"), F),
        (binding("reader", "a"), G),
        (binding("owner", "a"), F),
        (resource("Role", "it", rules=[rule("list", "secrets")]), F),
        (cluster_wide("PersistentVolume", spec={"hostPath": {"path": "/"}}), F),
        (cluster_wide("Namespace"), F),
    ],
)
def test_the_class_of_a_new_object(obj, level):
    assert classified(evidence(ROLES), "k8s.create", Ref.of(obj), manifest=obj).risk.level == level


def test_a_deleted_workload_comes_back_with_its_own_secret_and_service_account():
    lost = workload("it", pod_spec(serviceAccountName="own", imagePullSecrets=[{"name": "own"}]))[0]
    assert classified(evidence(known_good=[lost]), "k8s.create", Ref.of(lost)).risk.level == "guarded"


def test_a_value_that_may_be_a_credential_is_not_quoted_as_a_secrets_name():
    edits = [{"path": "spec.clientSecret", "value": "plainword"}]
    assert "plainword" not in str(classified(evidence(custom()), "k8s.patch", Ref.of(custom()), edits=edits).risk)


@pytest.mark.parametrize("prefix", HOLDERS)
def test_no_kind_runs_a_free_form_command(prefix):
    obj = HOLDERS[prefix]
    with pytest.raises(RefusedError, match="never run"):
        check_code(evidence(obj), edited(obj, f"{prefix}.containers[0].command", ["sh"]), by_person=True)


@pytest.mark.parametrize(
    ("allowed", "target"),
    [(True, Ref(kind="StorageClass", name="a")), (["Namespace"], Ref(kind="Namespace", name="b"))],
)
def test_the_right_to_write_cluster_wide_objects_does_not_widen(allowed, target):
    with pytest.raises(RefusedError):
        check_target(Writes(cluster_objects=allowed), NAMESPACE, target)


def test_a_new_service_is_no_way_around_what_a_patch_of_it_would_need():
    def level(obj, **more):
        return classified(evidence(store, **more), "k8s.create", Ref.of(obj), manifest=obj).risk.level

    store = workload("store", kind="StatefulSet")
    published = edited(service("it", (80, 80)), "metadata.annotations.tunnel.test/expose", "true")
    for obj in (published, service("it", (80, 80), app="store")):
        assert [level(obj), level(obj, known_good=[obj])] == [G, R]
    assert level(service("store", (80, 80))) == R


def test_a_further_port_of_a_service_that_is_open_to_the_outside_needs_a_record():
    inside, port = service("it", (80, 80)), {"name": "admin", "port": 9000, "targetPort": 9000}
    outside = edited(inside, "spec.type", "LoadBalancer")
    assert classes_of(inside, "spec.ports[1]", port) == classes_of(outside, "spec.ports[0].targetPort", 81) == {R}
    assert [classes_of(outside, "spec.ports[1]", port, recorded) for recorded in (False, True)] == [{G}, {R}]


def test_history_does_not_lend_a_runbooks_command_to_a_workload():
    spec = pod_spec(container(command=["purge", "--all"]))
    runbook = resource("Job", "purge", {"labels": {"pawl/runbook": "purge"}}, spec={"template": {"spec": spec}})
    with pytest.raises(RefusedError, match="never run"):
        check_code(evidence(workload("it"), known_good=[runbook]), workload("it", spec)[0], by_person=True)
