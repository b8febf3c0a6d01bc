"""The chart's service account, installed by real Helm and used from outside the cluster, which takes no image."""

import pytest

from pawl.drills.lab import wait_until
from tests.support import apps
from tests.support.accounts import kubeconfig_for
from tests.support.chart import CHART, Release
from tests.support.widgets import widgets_in

OPT_INS = {f"rights to {purpose}" for purpose in ("create objects", "rerun Jobs", "repair RBAC")}


@pytest.fixture
def install(lab, pawl):
    """Installs or upgrades a release with no pods, and makes Pawl its service account."""
    release = Release(lab, pawl.namespace, {})
    bare = {"image": {"repository": "unused"}, "replicas": 0, "database": {"external": {"existingSecret": "unused"}}}

    def apply(read=(), write=()):
        here = {"namespaces": [pawl.namespace]}
        values = {**bare, "read": here | dict(read), "write": here | dict(write)}
        release.helm("upgrade", "--install", "pawl", CHART, values=values)
        token = release.kubectl("create", "token", "pawl").strip()
        pawl.environment["KUBECONFIG"] = kubeconfig_for(lab, pawl.directory / "chart", {"token": token})
        return release

    pawl.config["writes"] = {"lease_namespace": pawl.namespace}
    yield apply
    release.helm("uninstall", "pawl", "--ignore-not-found", "--no-hooks")


def lacking(pawl):
    checks = pawl("doctor", "-n", pawl.namespace, "--json").json["checks"]
    # The release names no Service, and reads one namespace.
    expected = (f"rights to infer checks in {pawl.namespace}", "rights to see every pod")
    rights = (check for check in checks if check["name"].startswith("rights") and check["name"] not in expected)
    return {check["name"]: check for check in rights if check["status"] != "ok"}


@pytest.mark.thorough
def test_the_doctor_names_what_the_chart_withholds_and_each_value_grants_it(lab, pawl, install):
    custom = "rights to read custom resources"
    with widgets_in(lab) as widgets:
        widgets.create(pawl.namespace, "one", ready=False)
        release = install()
        found = lacking(pawl)
        assert {name: check["status"] for name, check in found.items()} == {
            custom: "warning",
            **dict.fromkeys(OPT_INS, "off"),
        }
        assert "may go unnoticed" in found[custom]["detail"]
        assert widgets.resource in " ".join(found[custom]["commands"])
        assert "so a person has to rerun a failed Job" in found["rights to rerun Jobs"]["detail"]
        assert "Widget" not in str(pawl.diagnose().json["symptoms"])

        install(read={"apiGroups": [widgets.group]}, write={"create": True, "jobs": True, "rbac": True})
        found = lacking(pawl)
        # Other tests install custom kinds too.
        assert widgets.resource not in str(found.pop(custom, ""))
        assert found == {}
        assert "OutOfParts" in str(pawl.diagnose().json["symptoms"])
    withheld = [("list", "secrets"), ("escalate", "roles"), ("bind", "roles"), ("delete", "persistentvolumeclaims")]
    assert [question for question in withheld if release.can(*question, pawl.namespace)] == []


@pytest.mark.thorough
def test_the_view_role_brings_the_kinds_that_an_operator_adds_to_it(lab, pawl, install):
    with widgets_in(lab) as widgets:
        role = {
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": widgets.resource, "labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
            "rules": [{"apiGroups": [widgets.group], "resources": ["widgets"], "verbs": ["get", "list", "watch"]}],
        }
        apps.apply(lab, "default", role)
        try:
            release = install(read={"viewRole": True})
            wait_until(lambda: release.can("watch", widgets.resource, pawl.namespace), "the role to be aggregated")
            assert not release.can("list", "secrets", pawl.namespace)
            assert not release.can("list", widgets.resource, "default")
        finally:
            lab.kubectl("delete", "clusterrole", widgets.resource)
