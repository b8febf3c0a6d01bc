"""What Pawl reads of a real cluster, with all rights and with some, and what it says that it read."""

import json
from base64 import b64encode

import pytest

from pawl.agents import pipeline
from pawl.config import Config
from pawl.domain.objects import Ref
from pawl.drills import shop
from pawl.drills.lab import wait_until
from pawl.evidence.cluster_state import HEALTH_KINDS
from pawl.evidence.collector import Collector
from pawl.tools.kube.client import KubeReader
from pawl.tools.kube.connection import load_credentials
from pawl.tools.kube.resources import RESOURCES
from tests.support import apps
from tests.support.accounts import kubeconfig_for, new_account
from tests.support.proxy import before_the_api, refusal

PASSWORD = "kj4h2-never-shown-9f8e"
CALLER = """
import os, time, urllib.request
while True:
    try:
        urllib.request.urlopen(os.environ["LEDGER_URL"], timeout=1)
    except OSError as error:
        print("ERROR GET", os.environ["LEDGER_URL"], "failed:", error, flush=True)
    time.sleep(0.2)
"""


@pytest.fixture
def collector_with(monkeypatch):
    def connect(kubeconfig):
        monkeypatch.setenv("KUBECONFIG", str(kubeconfig))
        return Collector(KubeReader(load_credentials(None)), Config())

    return connect


def assess(collector, namespace):
    return pipeline.assess(collector.gather(namespace), collector.config.weights)


def account_without(lab, namespace, directory, *kinds):
    """The kubeconfig of a service account that may read every built-in kind in the namespace but these."""
    name = "no-" + "-".join(kinds).lower()
    resources = [plural for kind, (_, plural, _) in RESOURCES.items() if kind not in kinds]
    rule = {"apiGroups": ["*"], "resources": [*resources, "pods/log"], "verbs": ["get", "list"]}
    head = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": name}}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name}
    binding = {"roleRef": role, "subjects": [{"kind": "ServiceAccount", "name": name}]}
    apps.apply(lab, namespace, {**head, "kind": "Role", "rules": [rule]}, {**head, "kind": "RoleBinding", **binding})
    return kubeconfig_for(lab, directory / name, {"token": new_account(lab, namespace, name)})


@pytest.mark.thorough
def test_a_missing_right_costs_only_its_part_of_the_answer(lab, pawl, collector_with):
    namespace = pawl.namespace
    apps.deploy(lab, namespace, apps.workload(), apps.service(), apps.workload("store", "StatefulSet"))
    accounts = {kind: account_without(lab, namespace, pawl.directory, kind) for kind in (*HEALTH_KINDS, "Event")}
    for kind, kubeconfig in accounts.items():
        found = assess(collector_with(kubeconfig), namespace).detection
        assert (kind, found.outcome, found.symptoms) == (kind, "healthy" if kind == "Event" else "unknown", [])
        assert any(kind in gap.what for gap in found.coverage.gaps)

    apps.set_target_port(lab, namespace, 7001)
    report = pawl("diagnose", "-n", namespace, "--json", KUBECONFIG=accounts["StatefulSet"]).json
    assert (report["outcome"], report["causes"][0]["kind"]) == ("unhealthy", "Service")
    assert {"what": ["StatefulSet"], "why": "not allowed to list", "bars_health": True} in report["coverage"]["gaps"]
    assert report["coverage"]["objects"]["Pod"] == 2

    blind = pawl.act("k8s.scale", "deployment/site", "replicas=2", KUBECONFIG=accounts["Pod"])
    assert "not allowed to list any Pod" in blind.json["reason"]
    assert blind.json["attempts"] == []


def test_of_a_secret_only_names_and_times_are_asked_for_and_kept(lab, pawl, collector_with):
    namespace = pawl.namespace
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}}
    ingress = {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress", "metadata": {"name": "front"}}
    ingress["spec"] = {
        "tls": [{"secretName": "login"}],
        "defaultBackend": {"service": {"name": "site", "port": {"number": 80}}},
    }
    encoded = b64encode(PASSWORD.encode()).decode()
    apps.deploy(lab, namespace, {**secret, "data": {"password": encoded}}, ingress, apps.workload(), apps.service())
    with before_the_api(lab, pawl) as proxy:
        answers = []

        def record(request):
            if "/secrets" in request.path:
                answers.append(json.loads(request.forward()[1]))

        proxy.interfere = record
        collector = collector_with(pawl.environment["KUBECONFIG"])
        assert assess(collector, namespace).detection.outcome == "healthy"
        assert [answer["kind"] for answer in answers] == ["Table"]
        assert encoded not in json.dumps(answers)

        key = {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "pasword"}}}
        apps.apply(lab, namespace, apps.workload("admin", env=[key]))
        apps.await_waiting(lab, namespace, "CreateContainerConfigError", name="admin")
        evidence = collector.gather(namespace)
        assert {answer["kind"] for answer in answers} == {"Table", "PartialObjectMetadataList"}
        assert [set(item) for item in answers[-1]["items"]] == [{"apiVersion", "kind", "metadata"}]
        # `kubectl apply` leaves the values in an annotation, which the API server cannot be asked to leave out.
        assert encoded in json.dumps(answers[-1])
        assert encoded not in repr(evidence)
        kept = evidence.view.find("Secret", "login")["metadata"]
        assert (kept["knownKeys"], "annotations" in kept) == (["password"], False)

        answers.clear()
        Collector(collector.kube, Config(secret_times=False)).gather(namespace)
        assert answers == []


@pytest.fixture
def widgets(lab, namespace):
    """The API group of a real CRD. No controller runs for it, so the test writes each status."""
    group = f"{namespace}.example.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    versions = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"}}
    head = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition"}
    definition = {**head, "metadata": {"name": f"widgets.{group}"}, "spec": {**spec, "versions": versions}}
    apps.apply(lab, namespace, definition)
    wait_until(lambda: lab.kubectl("get", "--raw", f"/apis/{group}/v1/widgets"), "the kind to be served")
    yield group
    lab.kubectl("delete", "crd", f"widgets.{group}", "--wait=false")


def test_a_custom_kind_is_read_and_one_that_fails_costs_only_itself(lab, pawl, widgets, collector_with):
    namespace, kind = pawl.namespace, f"Widget.{widgets}"
    condition = {"type": "Ready", "status": "False", "reason": "Failed", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    widget = {"apiVersion": f"{widgets}/v1", "kind": "Widget", "metadata": {"name": "blue"}}
    apps.apply(lab, namespace, {**widget, "status": {"conditions": [condition]}}, apps.configmap("kept", a="b"))
    with before_the_api(lab, pawl) as proxy:
        collector = collector_with(pawl.environment["KUBECONFIG"])
        assert assess(collector, namespace).detection.coverage.objects[kind] == 1

        proxy.interfere = lambda request: refusal(500) if "/widgets" in request.path else None
        coverage = assess(collector, namespace).detection.coverage
        assert "ConfigMap" in coverage.objects
        assert [gap.why for gap in coverage.gaps if kind in gap.what] == [
            "could not be listed (the cluster answered 500: injected failure)"
        ]


@pytest.mark.thorough
def test_an_aggregated_api_that_does_not_answer_costs_only_itself(lab, namespace, collector_with):
    group = f"{namespace}.example.com"
    spec = {"group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1}
    spec |= {"service": {"namespace": namespace, "name": "absent"}, "insecureSkipTLSVerify": True}
    head = {"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": f"v1.{group}"}}
    apps.apply(lab, namespace, {**head, "spec": spec})
    try:
        wait_until(lambda: group in collector_with(lab.kubeconfig).kube.discovery.catalogue().failing, "discovery", 30)
        found = assess(collector_with(lab.kubeconfig), namespace).detection
    finally:
        lab.kubectl("delete", "apiservice", f"v1.{group}")
    assert found.outcome == "healthy"
    assert any(group in gap.what for gap in found.coverage.gaps)


def test_a_failing_namespace_is_read_with_its_nodes_load_and_what_it_refers_to(lab, namespace, collector_with):
    claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}}
    claim["spec"] = {
        "storageClassName": "no-such-class",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    apps.deploy(lab, namespace, claim, apps.workload(resources={"requests": {"memory": "7Mi"}}))
    lab.kubectl("create", "rolebinding", "lost", "--clusterrole=no-such-role", "--user=someone", "-n", namespace)
    view = collector_with(lab.kubeconfig).gather(namespace).view
    assert view.lacks(Ref(kind="StorageClass", name="no-such-class"))
    assert view.lacks(Ref(kind="ClusterRole", name="no-such-role"))
    load = view.node_loads[apps.pods(lab, namespace)[0]["spec"]["nodeName"]]
    assert 7 * 2**20 <= load.requested["memory"] <= load.allocatable["memory"]


@pytest.fixture
def other(lab, namespace):
    lab.kubectl("create", "namespace", name := f"{namespace}-db")
    yield name
    shop.remove(lab, name)


@pytest.mark.thorough
def test_a_cause_in_another_namespace_is_named_there_and_not_repaired(lab, pawl, other, collector_with):
    namespace, collector = pawl.namespace, collector_with(lab.kubeconfig)
    apps.deploy(lab, other, apps.workload("ledger", spec={"strategy": {"type": "Recreate"}}), apps.service("ledger"))
    env = [{"name": "LEDGER_URL", "value": f"http://ledger.{other}:80/"}]
    caller = apps.workload("billing", command=["python", "-c", CALLER], env=env, readinessProbe=None)
    apps.deploy(lab, namespace, caller)

    def named(causes):
        return [(c["kind"], c["namespace"], c["name"]) for c in causes if c["namespace"] in (namespace, other)]

    lab.kubectl("scale", "deployment/ledger", "--replicas=0", "-n", other)
    wait_until(lambda: assess(collector, namespace).causes, "the calls to keep failing", 90, 2)
    causes = pawl.diagnose().json["causes"]
    assert named(causes) == [("Deployment", other, "ledger")]
    assert f"`pawl run -n {other} -n {namespace}`" in causes[0]["next_step"]

    lab.kubectl("scale", "deployment/ledger", "--replicas=1", "-n", other)
    apps.break_image(lab, other, "deployment/ledger")
    run = pawl.run().json
    assert (run["outcome"], run["attempts"]) == ("escalated", [])
    assert named(run["causes"]) == [("Deployment", other, "ledger")]
    assert f"pawl run -n {other}" in run["reason"]
    assert run["coverage"]["namespaces"] == [namespace, other]
    assert named(pawl("diagnose", "-A", "--json").json["causes"]) == [("Deployment", other, "ledger")]


@pytest.mark.thorough
def test_a_fault_that_only_callers_show_is_repaired_once_both_namespaces_are_named(lab, pawl, other, collector_with):
    namespace, collector = pawl.namespace, collector_with(lab.kubeconfig)
    apps.deploy(lab, other, apps.workload("ledger"), apps.service("ledger"))
    env = [{"name": "LEDGER_URL", "value": f"http://ledger.{other}:80/"}]
    program = CALLER.replace("timeout=1)", "timeout=1); print('booked an entry', flush=True)")
    caller = apps.workload("billing", command=["python", "-c", program], env=env, readinessProbe=None)
    apps.deploy(lab, namespace, caller)
    both = ("run", "-n", other, "-n", namespace, "--yes", "--allow", "guarded", "--json")
    assert pawl(*both).json["outcome"] == "healthy"

    lab.kubectl("delete", "service/ledger", "-n", other)
    wait_until(lambda: assess(collector, namespace).causes, "the calls to keep failing", 90, 2)
    alone = pawl.run().json
    assert (alone["outcome"], alone["attempts"]) == ("escalated", [])
    assert f"`pawl run -n {other} -n {namespace}`" in alone["reason"]
    assert pawl("run", "-n", other, "--dry-run", "--json").json["outcome"] == "unhealthy"

    run = pawl(*both).json
    assert (run["outcome"], len(run["attempts"])) == ("resolved", 1), run["reason"]
    assert "service/ledger" in lab.kubectl("get", "services", "-n", other, "-o", "name")
