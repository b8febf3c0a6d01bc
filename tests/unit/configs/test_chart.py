"""What real Helm renders from the chart: a configuration that loads, and the rights that the code needs and no more."""

import base64
import tomllib

import pytest
import yaml

from pawl import config
from pawl.actions.registry import registry
from pawl.domain.errors import RefusedError
from pawl.domain.objects import Ref
from pawl.drills.lab import LabError
from pawl.evidence.managed_by import WRITER_LEASE
from pawl.evidence.reconcilers import HELM, KUSTOMIZE, SOURCE
from pawl.evidence.references import GATEWAY, GATEWAY_API, ROUTES
from pawl.service.controller import informers
from pawl.service.doctor.needs import read_needs, write_needs
from pawl.tools.kube.resources import RESOURCES
from pawl.transaction.write_policy import check_target
from tests.support.chart import CHART, helm, of_kind, render, rights
from tests.support.chart_images import ROOT, dockerfile

READING = {"get", "list", "watch"}
WELL_KNOWN = {
    *(f"{plural}.argoproj.io" for plural in ("rollouts", "analysisruns", "experiments")),
    *(f"{kind.partition('.')[0].lower()}s.{GATEWAY_API}" for kind in (GATEWAY, "ReferenceGrant", *ROUTES)),
}
OPT_INS = ("create", "jobs", "rbac", "runbooks", "uncordon", "volumeRelease")
RUNBOOK = {
    "name": "mend",
    "namespace": "shop",
    "summary": "mend it",
    "target": "deployment/cart",
    "symptom": {"log": "broken"},
    "template": {"spec": {"containers": [{"name": "main", "image": "tools"}]}},
    "forward": ["mend"],
    "inverse": ["unmend"],
}
EVERYTHING = {
    "config": {
        "prometheus": {"service": "monitoring/prometheus:web", "headers": {"X-Key": "planted-credential"}},
        "runbooks": [RUNBOOK],
        "timing": {"deadline": 900},
        "service": {
            "max_backlog": 1_000_000,
            "tokens": [{"name": "ada", "roles": ["approver"], "secret": {"env": "ADA_TOKEN"}}],
        },
    },
    "read": {"namespaces": ["shop", "123", "no"], "extra": [{"apiGroups": [""], "resources": ["limitranges"]}]},
    "write": {"namespaces": ["shop", "123"], **dict.fromkeys(OPT_INS, True)},
    "replicas": 3,
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "ingress": {"enabled": True, "host": "pawl.example.com", "tlsSecret": "tls"},
    "envFrom": [{"secretRef": {"name": "people"}}],
    "env": [{"name": "TZ", "value": "UTC"}],
    "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
    "volumeMounts": [{"name": "ca", "mountPath": "/etc/ca"}],
    "podAnnotations": {"team": "sre"},
    "podLabels": {"team": "sre"},
    "nodeSelector": {"pool": "system"},
}


@pytest.fixture(scope="module")
def default():
    return render()


@pytest.fixture(scope="module")
def everything():
    return render(**EVERYTHING)


def resource(kind):
    version, plural, _ = RESOURCES[kind]
    return f"{plural}.{version.rpartition('/')[0]}".rstrip(".")


def configuration(objects, tmp_path):
    [secret] = [each for each in objects if each["metadata"]["name"] == "pawl-config"]
    (tmp_path / "pawl.yaml").write_bytes(base64.b64decode(secret["data"]["pawl.yaml"]))
    return config.load(tmp_path / "pawl.yaml")


def writes_in(objects, namespace):
    return {(verb, what) for place, verb, what, _ in rights(objects) if place == namespace and verb not in READING}


def patching(group, plural):
    return {"write": {"namespaces": ["shop"], "extra": [{"apiGroups": [group], "resources": [plural]}]}}


def pod_of(objects):
    [deployment] = of_kind(objects, "Deployment")
    return deployment["spec"]["template"]


def test_helm_finds_no_fault_and_the_chart_matches_the_package_and_its_image(default):
    assert "0 chart(s) failed" in helm(
        "lint", "--strict", CHART, values={"image": {"repository": "pawl"}, "allowNewCredentials": True, **EVERYTHING}
    )
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    pod = pod_of(default)["spec"]
    assert pod["containers"][0]["image"].endswith(f":{version}")
    assert dockerfile()["USER"] == "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])


def test_by_default_it_may_read_every_kind_that_it_gathers_and_neither_may_nor_tries_to_write(default, tmp_path):
    granted = rights(default)
    assert {verb for _, verb, _, _ in granted} <= READING
    gathered = set(RESOURCES) - {"Lease"}
    assert {("", "list", resource(kind), "") for kind in gathered} <= granted
    assert {("", "get", resource(kind), "") for kind in gathered - {"Application"}} <= granted
    watched = {*informers.KINDS, "Namespace", "Node", "Application"}
    assert {what for _, verb, what, _ in granted if verb == "watch"} == {*map(resource, watched), *WELL_KNOWN}
    assert {("", "get", "pods/log", ""), ("", "get", resource("Lease"), WRITER_LEASE)} <= granted
    others = {resource("Lease"), "pods/log", "nodes.metrics.k8s.io", f"gatewayclasses.{GATEWAY_API}"}
    others |= {f"kustomizations.{KUSTOMIZE}", f"helmreleases.{HELM}"}
    others |= {f"{kind}repositories.{SOURCE}" for kind in ("git", "helm", "oci")}
    assert {what for _, _, what, _ in granted} == {*map(resource, gathered), *WELL_KNOWN, *others}
    settings = configuration(default, tmp_path)
    assert (settings.writes.enabled, settings.secret_times, settings.service.host) == (False, False, "0.0.0.0")


def test_custom_resources_are_read_by_group_or_through_the_view_role_and_only_where_the_rest_is():
    objects = render(read={"namespaces": ["shop"], "apiGroups": ["cert-manager.io"], "viewRole": True})
    [view] = [each for each in objects if each.get("roleRef", {}).get("name") == "view"]
    assert (view["kind"], view["metadata"]["namespace"], view["roleRef"]["kind"]) == (
        "RoleBinding",
        "shop",
        "ClusterRole",
    )
    objects.remove(view)
    wildcards = {right for right in rights(objects) if "*" in "".join(right)}
    assert wildcards == {("shop", verb, "*.cert-manager.io", "") for verb in READING}


def test_all_rights_together_cover_what_the_doctor_asks_for_and_no_write_beyond(everything, tmp_path):
    settings, granted = configuration(everything, tmp_path), rights(everything)
    needs = [*read_needs(settings, ["shop"], whole_service=True), *write_needs(settings, ["shop"])]
    asked = {(place, r.verb, r.resource, r.name) for need in needs for r in need.rights for place in need.namespaces}
    unmet = [
        (place, verb, what, name)
        for place, verb, what, name in asked
        if not {(where, verb, what, which) for where in ("", place) for which in ("", name)} & granted
    ]
    assert unmet == [("", "list", "pods", "")]  # These values confine reading to three namespaces.
    requests = {(verb, what) for _, verb, what, _ in asked if verb not in READING}
    custom = {("patch", what) for what in WELL_KNOWN if "routes." in what or what.startswith("rollouts.")}
    assert writes_in(everything, "") == {("patch", "nodes"), ("patch", "persistentvolumes")}
    assert writes_in(everything, "shop") | writes_in(everything, "") == requests | custom
    named = {kind for action in registry().values() for kind in action.kinds if kind in RESOURCES}
    assert {("patch", resource(kind)) for kind in named} <= requests
    assert writes_in(everything, "no") == set()
    assert {what for _, what in writes_in(everything, "ops")} == {resource("Lease")}


def test_no_value_brings_a_right_on_secrets_or_a_credential_into_plain_sight(everything):
    granted = rights(everything)
    assert [right for right in granted if "secrets" in right[2] or "*" in "".join(right)] == []
    assert {verb for _, verb, _, _ in granted} == {*READING, "create", "patch", "delete"}  # No escalate or bind.
    assert {place for place, _, what, _ in granted if what == "configmaps"} == {"shop", "123", "no"}
    proxies = {right for right in granted if right[2].endswith("/proxy")}
    assert proxies == {("monitoring", "get", "services/proxy", "prometheus:web")}
    assert "planted-credential" not in yaml.safe_dump(everything)
    assert of_kind(everything, "ConfigMap") == []


def test_the_users_configuration_is_kept_and_a_change_to_it_restarts_the_pods(default, everything, tmp_path):
    settings = configuration(everything, tmp_path)
    assert (settings.writes.namespaces, settings.writes.lease_namespace) == (["shop", "123"], "ops")
    assert (settings.service.namespaces, settings.service.max_backlog) == (["shop", "123", "no"], 1_000_000)
    assert [token.name for token in settings.service.tokens] == ["ada", "admin", "sender", "viewer"]
    assert pod_of(everything)["spec"]["terminationGracePeriodSeconds"] > settings.timing.deadline
    checksums = [pod_of(each)["metadata"]["annotations"]["checksum/config"] for each in (default, render(), everything)]
    assert checksums[0] == checksums[1] != checksums[2]


@pytest.mark.parametrize(("deadline", "grace"), [("1h30m", 5_520), ("2.5m 500ms", 270), (900, 1_020)])
def test_the_grace_period_follows_a_deadline_in_any_form(deadline, grace):
    assert pod_of(render(config={"timing": {"deadline": deadline}}))["spec"]["terminationGracePeriodSeconds"] == grace


def test_a_time_that_is_no_duration_is_refused_before_the_install():
    with pytest.raises(LabError, match="deadline"):
        render(config={"timing": {"deadline": "10 minutes"}})


def test_each_write_beyond_a_namespaces_own_objects_is_a_choice_of_its_own(tmp_path):
    objects = render(write={"namespaces": ["shop"], "uncordon": True}, config={"lock_scope": "namespace"})
    assert (writes_in(objects, ""), writes_in(objects, "ops")) == ({("patch", "nodes")}, set())
    assert ("create", resource("Job")) not in writes_in(objects, "shop")
    policy = configuration(objects, tmp_path).writes
    check_target(policy, "shop", Ref(kind="Node", name="first"))
    with pytest.raises(RefusedError, match="cluster_objects"):
        check_target(policy, "shop", Ref(kind="PersistentVolume", name="first"))


def test_jobs_rbac_new_objects_and_further_kinds_are_each_an_opt_in():
    def writes(**values):
        return writes_in(render(write={"namespaces": ["shop"], **values}), "shop")

    plain, rbac = writes(), {resource("Role"), resource("RoleBinding")}
    assert {what for _, what in plain} & {resource("Job"), *rbac} == set()
    assert {what for verb, what in plain if verb == "delete"} == {"services", "configmaps", resource("Lease")}
    assert writes(jobs=True) - plain == {("create", resource("Job")), ("patch", resource("Job"))}
    assert {what for _, what in writes(rbac=True) - plain} == rbac
    creating = writes(create=True) - plain
    assert (("create", "persistentvolumeclaims") in creating, ("delete", "persistentvolumeclaims") in creating) == (
        True,
        False,
    )
    further = [{"apiGroups": ["keda.sh"], "resources": ["scaledobjects"]}]
    assert writes(extra=further) - plain == {("patch", "scaledobjects.keda.sh")}


def test_a_runbook_brings_the_right_to_create_jobs_only_to_its_own_namespace():
    objects = render(write={"namespaces": ["shop", "123"], "runbooks": True}, config={"runbooks": [RUNBOOK]})
    assert writes_in(objects, "shop") - writes_in(objects, "123") == {("create", resource("Job"))}


def test_the_proxy_is_granted_for_exactly_the_services_that_are_named(tmp_path):
    checks = [
        {"name": "a", "namespace": "shop", "service": "cart", "port": 8080},
        {"name": "b", "namespace": "shop", "service": "pay", "port": "web", "scheme": "https"},
        {"name": "c", "namespace": "shop", "service": "front", "url": "https://shop.example.com"},
    ]
    objects = render(config={"checks": checks}, read={"services": ["bank/till:80", "shop/cart:8080"]})
    needed = {(c.namespace, c.proxy_name) for c in configuration(objects, tmp_path).checks if not c.url}
    granted = {(place, name) for place, _, what, name in rights(objects) if what == "services/proxy"}
    assert (
        granted
        == {*needed, ("bank", "till:80")}
        == {("shop", "cart:8080"), ("shop", "https:pay:web"), ("bank", "till:80")}
    )


def test_a_ruler_that_is_reached_as_a_service_is_granted_its_proxy():
    rulers = [{"url": "https://grafana.example.com"}, {"service": "monitoring/vmalert:8080"}]
    objects = render(config={"prometheus": {"url": "https://prometheus.example.com", "rulers": rulers}})
    granted = {(place, name) for place, _, what, name in rights(objects) if what == "services/proxy"}
    assert granted == {("monitoring", "vmalert:8080")}


def test_with_secrets_of_its_users_own_it_renders_the_same_without_a_cluster():
    own = {"tokens": {"existingSecret": "a"}, "database": {"bundled": {"existingSecret": "b"}}}
    assert render(**own, allowNewCredentials=False) == render(**own, allowNewCredentials=False)


def test_a_release_that_may_write_undoes_what_is_open_before_it_is_removed(default, everything):
    [hook], [policy] = of_kind(everything, "Job"), of_kind(everything, "NetworkPolicy")
    pod, server = hook["spec"]["template"], pod_of(everything)["spec"]
    assert (hook["metadata"]["annotations"]["helm.sh/hook"], of_kind(default, "Job")) == ("pre-delete", [])
    [container] = pod["spec"]["containers"]
    assert (container["args"][0], container["env"]) == ("stop", server["containers"][0]["env"])
    assert (pod["spec"]["serviceAccountName"], pod["spec"]["volumes"]) == (
        server["serviceAccountName"],
        server["volumes"],
    )
    admitted = [peer["podSelector"]["matchLabels"].items() for peer in policy["spec"]["ingress"][0]["from"]]
    assert any(labels <= pod["metadata"]["labels"].items() for labels in admitted)


def test_every_container_is_confined_and_limited(default):
    pods = [workload["spec"]["template"]["spec"] for workload in of_kind(default, "Deployment", "StatefulSet")]
    containers = [container for pod in pods for container in [*pod.get("initContainers", []), *pod["containers"]]]
    assert len(containers) == 3
    for container in containers:
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert set(container["resources"]["limits"]) == set(container["resources"]["requests"]) == {"cpu", "memory"}


def test_the_service_monitor_finds_the_service_and_names_the_job_as_the_alert_rules_do(everything):
    [monitor] = of_kind(everything, "ServiceMonitor")
    wanted = monitor["spec"]["selector"]["matchLabels"].items()
    [service] = [each for each in of_kind(everything, "Service") if wanted <= each["metadata"]["labels"].items()]
    assert [port["name"] for port in service["spec"]["ports"]] == [monitor["spec"]["endpoints"][0]["port"]]
    job = service["metadata"]["labels"][monitor["spec"]["jobLabel"]]
    assert f'job="{job}"' in (ROOT / "configs/alerts.yaml").read_text()


@pytest.mark.parametrize(
    ("values", "why"),
    [
        ({"image": {}}, "image.repository is required"),
        ({"writes": {"namespaces": ["shop"]}}, "'writes' not allowed"),
        ({"write": {"namespaces": ["team-*"]}}, "does not match pattern"),
        ({"read": {"extra": [{"apiGroups": [""], "resources": ["secrets"]}]}}, "/read/extra/0/resources/0"),
        ({"read": {"extra": [{"apiGroups": [""], "resources": ["pods/exec"]}]}}, "/read/extra/0/resources/0"),
        ({"read": {"apiGroups": [""]}}, "/read/apiGroups/0"),
        ({"read": {"apiGroups": ["*"]}}, "/read/apiGroups/0"),
        ({"read": {"namespaces": ["other"]}, "write": {"namespaces": ["shop"]}}, "not in read.namespaces"),
        (patching("", "secrets"), "/write/extra/0/resources/0"),
        (patching("rbac.authorization.k8s.io", "roles"), "set write.rbac"),
        (patching("batch", "jobs"), "set write.jobs"),
        ({"write": {"uncordon": True}}, "write.uncordon needs write.namespaces"),
        ({"write": {"namespaces": ["shop"]}, "config": {"runbooks": [RUNBOOK]}}, "set write.runbooks"),
        ({"config": {"writes": {"enabled": True}}}, "config.writes.enabled follows from the rights"),
        ({"config": {"secret_times": True}}, "never grants"),
        ({"allowNewCredentials": False}, "each render would replace the Secret pawl-tokens"),
        ({"read": {"services": ["shop/*"]}}, "does not match pattern"),
        ({"replicas": 6}, "maxConnections has to be at least 240"),
    ],
)
def test_values_that_cannot_work_are_refused_before_anything_is_installed(values, why):
    with pytest.raises(LabError, match=why):
        render(**values)


def test_paging_and_single_sign_on_get_their_secrets_their_address_and_a_way_out(default, tmp_path):
    def egress_policies(objects):
        return [each["spec"] for each in of_kind(objects, "NetworkPolicy") if "Egress" in each["spec"]["policyTypes"]]

    oidc = {"issuer": "https://id.example.com", "client_id": "pawl", "client_secret": {"env": "CLIENT_SECRET"}}
    service = {"oidc": oidc | {"groups": {"sre": "admin"}}, "pagerduty": {"routing_key": {"env": "ROUTING_KEY"}}}
    https, given = {"ports": [{"port": 443}]}, {key: EVERYTHING[key] for key in ("ingress", "envFrom")}
    objects = render(config={"service": service}, networkPolicy={"egress": [https]}, **given)
    assert str(configuration(objects, tmp_path).service.external_url) == "https://pawl.example.com/"
    pod, [policy] = pod_of(objects), egress_policies(objects)
    assert pod["spec"]["containers"][0]["envFrom"] == given["envFrom"]
    labels, [component] = pod["metadata"]["labels"], policy["podSelector"]["matchExpressions"]
    assert policy["podSelector"]["matchLabels"].items() <= labels.items()
    assert labels[component["key"]] in component["values"]
    assert [rule["ports"][0]["port"] for rule in policy["egress"]] == [53, 5432, 443]
    assert egress_policies(default) == []


def test_an_application_may_be_patched_only_by_opt_in_and_where_that_says(everything):
    patch = ("patch", "applications.argoproj.io")
    assert patch not in {(verb, what) for _, verb, what, _ in rights(everything)}
    objects = render(write={"namespaces": ["shop"], "pauseApplications": ["argocd"]})
    both = {patch, ("patch", "helmreleases.helm.toolkit.fluxcd.io")}
    assert (writes_in(objects, "argocd"), both & writes_in(objects, "shop")) == (both, set())
