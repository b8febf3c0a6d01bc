"""Objects named as kubectl names them, and a run that keeps to them."""

import pytest

from pawl.domain.errors import UsageError
from pawl.service.connections import clients_for
from pawl.service.selection import Targets, select
from tests.support import apps


def test_objects_are_found_as_kubectl_finds_them(lab, namespace, monkeypatch):
    labelled = {"labels": {"tier": "web"}}
    idle = [apps.workload(name, replicas=0) for name in ("cart", "site")]
    apps.apply(lab, namespace, *idle, apps.service(metadata=labelled))
    lab.kubectl("create", "secret", "generic", "login", "-n", namespace)
    monkeypatch.setenv("KUBECONFIG", str(lab.kubeconfig))
    kube = clients_for(None)[0]

    def found(words="", selector=None):
        return sorted(map(str, select(kube, Targets([namespace], words.split(), selector))[namespace]))

    both = ["deployment/cart", "deployment/site"]
    for words in ("deploy", "deployments cart site", "Deployment/cart deployments.v1.apps/site"):
        assert found(words) == both
    assert found("deploy,svc site") == ["deployment/site", "service/site"]
    assert found("sa/default secret/login") == ["secret/login", "serviceaccount/default"]
    assert found(selector="tier in (web, api),!role") == found("svc", "tier!=api") == ["service/site"]
    assert found(selector="role=cart") == ["deployment/cart"]  # Only its ReplicaSet has the label.
    mistakes = {
        ("deploy/carts", None): f"no deployment/carts in namespace {namespace}",
        ("cart", None): "no kind 'cart'",
        ("", "tier=none"): "nothing matches",
        ("", "tier in web"): "-l is not valid",
    }
    for arguments, told in mistakes.items():
        with pytest.raises(UsageError, match=told):
            found(*arguments)


@pytest.mark.thorough
def test_a_narrowed_run_repairs_and_approves_nothing_else(lab, pawl):
    namespace = pawl.namespace
    apps.deploy(lab, namespace, apps.workload("cart"))
    apps.site_with_wrong_port(lab, namespace)
    apps.break_image(lab, namespace, "deployment/cart")
    other = pawl("run", "-n", namespace, "deploy/cart", "--json").json["proposal"]
    same = pawl("run", "-n", namespace, "svc/site", "--json").json["proposal"]

    done = pawl("-n", namespace, "run", "deploy", "site", *pawl.approval, "-o", "json")
    assert f"namespace {namespace} in context {done.json['context']}" in done.stderr
    assert (done.json["outcome"], done.json["coverage"]["other_symptoms"]) == ("resolved", ["deployment/cart"])
    assert apps.target_port(lab, namespace) == 7000
    assert apps.MISSING_IMAGE in str(lab.get("deployment", "cart", namespace)["spec"])
    waiting = [each["id"] for each in pawl("status", "--json").json["proposals"]]
    assert (waiting, same is None) == ([other], False)

    [timeline, _] = pawl("changes", "-n", namespace, "-n", "default", "--since", "1h", "--json").json["items"]
    assert "pawl" in [change["author"] for change in timeline["changes"]]
