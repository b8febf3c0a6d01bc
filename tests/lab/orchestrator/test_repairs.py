"""The whole loop on the shop, which Pawl has never looked at before."""

import pytest

from pawl.drills.faults import FAULTS, await_failing_purchases
from pawl.drills.lab.images import SHOP
from tests.support import apps
from tests.support.marks import first_by_default

RIGHT_VALUES = {
    "target-port": ("service/cart", "{.spec.ports[0].targetPort}", "8080"),
    "scaled-to-zero": ("deployment/payment", "{.spec.replicas}", "1"),
    "bad-image": ("deployment/checkout", "{.spec.template.spec.containers[0].image}", SHOP),
    "config-flag": ("configmap/payment-flags", "{.data}", '{"minor_units":"false","receipts":"true"}'),
}


@pytest.mark.parametrize("name", first_by_default(FAULTS))
def test_a_fault_is_named_repaired_with_one_write_and_measured(lab, shop_pawl, name):
    fault, namespace = FAULTS[name], shop_pawl.namespace
    fault.inject(lab, namespace)

    diagnosis = shop_pawl.diagnose()
    assert (diagnosis.status, diagnosis.json["outcome"], diagnosis.json["incident"]) == (3, "unhealthy", None)
    assert (diagnosis.json["causes"][0]["kind"], diagnosis.json["causes"][0]["name"]) == (fault.kind, fault.name)
    assert not apps.writes_by_pawl(lab, namespace)

    run = shop_pawl.run()
    assert (run.status, run.json["outcome"], run.endings) == (0, "resolved", [("recovered", "committed")])
    assert run.json["causes"][0]["name"] == fault.name
    assert run.json["attempts"][0]["severity_before"] > run.json["attempts"][0]["severity_after"] == 0
    target, field, value = RIGHT_VALUES[name]
    assert lab.kubectl("get", target, "-n", namespace, "-o", f"jsonpath={field}") == value
    assert [event["objectRef"]["name"] for event in apps.writes_by_pawl(lab, namespace)] == [fault.name]
    apps.await_purchases(lab, namespace)


@pytest.mark.thorough
def test_a_healthy_shop_is_left_alone_and_its_snapshot_later_gives_the_value(lab, shop_pawl):
    namespace = shop_pawl.namespace
    lab.kubectl("scale", "deployment/payment", "--replicas=2", "-n", namespace)
    run = shop_pawl.run()
    assert (run.status, run.json["outcome"], run.json["incident"], run.endings) == (0, "healthy", None, [])
    assert not apps.writes_by_pawl(lab, namespace)

    FAULTS["scaled-to-zero"].inject(lab, namespace)
    assert shop_pawl.run().json["attempts"][0]["actions"][0]["params"] == {"replicas": 2}


@pytest.mark.thorough
def test_no_value_is_invented_when_the_manifest_itself_holds_the_fault(lab, shop_pawl):
    namespace = shop_pawl.namespace
    apps.apply(lab, namespace, apps.configmap("payment-flags", minor_units="true", receipts="true"))
    await_failing_purchases(lab, namespace)

    report = shop_pawl.run().json
    assert (report["outcome"], report["causes"][0]["name"]) == ("escalated", "payment-flags")
    assert not apps.writes_by_pawl(lab, namespace)


@pytest.mark.thorough
def test_a_wrong_guess_is_undone_and_the_next_plan_is_tried(lab, shop_pawl):
    namespace = shop_pawl.namespace
    ports = [{"name": "http", "containerPort": 8081}, {"name": "api", "containerPort": 8080}]
    probe = {"httpGet": {"path": "/healthz", "port": "api"}}
    container = {
        "name": "cart",
        "ports": [{"$patch": "replace"}, *ports],
        "readinessProbe": probe,
        "livenessProbe": probe,
    }
    lab.patch("deployment", "cart", namespace, {"spec": {"template": {"spec": {"containers": [container]}}}})
    apps.await_ready(lab, namespace, "deployment/cart")
    broken = {"selector": {"app": "cart"}, "ports": [{"name": "http", "port": 80, "targetPort": 9090}]}
    apps.apply(lab, namespace, {**apps.service("cart"), "spec": broken})
    await_failing_purchases(lab, namespace)

    run = shop_pawl.run()
    assert run.endings == [("unchanged", "undone"), ("recovered", "committed")]
    assert [attempt["actions"][0]["params"]["target_port"] for attempt in run.json["attempts"]] == [8081, 8080]


@pytest.mark.thorough
def test_faults_that_hide_each_other_are_repaired_in_one_transaction(lab, shop_pawl):
    namespace = shop_pawl.namespace
    FAULTS["target-port"].inject(lab, namespace)
    lab.patch("configmap", "payment-flags", namespace, {"data": {"minor_units": "true"}})

    run = shop_pawl.run()
    assert (run.json["outcome"], run.endings) == ("resolved", [("recovered", "committed")])
    assert [action["target"]["name"] for action in run.json["attempts"][0]["actions"]] == ["cart", "payment-flags"]
    apps.await_purchases(lab, namespace)


@pytest.mark.thorough
def test_without_advance_approval_hidden_faults_are_undone_and_proposed_together(lab, shop_pawl):
    namespace = shop_pawl.namespace
    FAULTS["target-port"].inject(lab, namespace)
    lab.patch("configmap", "payment-flags", namespace, {"data": {"minor_units": "true"}})

    first = shop_pawl("run", "-n", namespace, "--json").json
    second = shop_pawl("approve", first["proposal"], "--json")
    assert (second.json["outcome"], second.endings) == ("awaiting_approval", [("unchanged", "undone")])
    assert [action["target"]["name"] for action in second.json["change"]["actions"]] == ["cart", "payment-flags"]
    assert shop_pawl("approve", second.json["proposal"], "--json").json["outcome"] == "resolved"


@pytest.mark.thorough
def test_with_no_value_on_record_the_cause_is_named_and_nothing_changes(lab, pawl):
    apps.apply(lab, pawl.namespace, apps.workload(image=apps.MISSING_IMAGE))
    apps.await_waiting(lab, pawl.namespace, "ErrImagePull", "ImagePullBackOff")

    run = pawl.run()
    assert (run.status, run.json["outcome"], run.endings) == (3, "escalated", [])
    assert apps.MISSING_IMAGE in run.json["causes"][0]["summary"]
    assert any("only Kubernetes state" in note for note in run.json["notes"])
    assert not apps.writes_by_pawl(lab, pawl.namespace)


@pytest.mark.parametrize("kind", first_by_default(["Deployment", "StatefulSet", "DaemonSet"]))
def test_a_bad_image_is_repaired_and_a_later_innocent_change_is_kept(lab, pawl, kind):
    target = f"{kind.lower()}/site"
    apps.deploy(lab, pawl.namespace, apps.workload(kind=kind))
    apps.break_image(lab, pawl.namespace, target)
    lab.kubectl("set", "env", target, "THEME=dark", "-n", pawl.namespace)

    assert pawl.run().endings == [("recovered", "committed")]
    [container] = apps.pods(lab, pawl.namespace)[0]["spec"]["containers"]
    assert (container["image"], container["env"]) == (SHOP, [{"name": "THEME", "value": "dark"}])


@pytest.mark.thorough
def test_after_a_group_is_reverted_an_innocent_edit_can_be_put_back_and_the_guilty_one_cannot(lab, pawl):
    def site(left, right):
        env = [{"name": "LEFT", "value": left}, {"name": "RIGHT", "value": right}]
        command = ["sh", "-c", f'test "$LEFT" = a && exec {" ".join(apps.SERVE)}']
        return apps.workload(env=env, command=command)

    def values():
        [container] = lab.get("deployment", "site", pawl.namespace)["spec"]["template"]["spec"]["containers"]
        return [each["value"] for each in container["env"]]

    def put_back(name):
        return pawl.act(
            "k8s.patch", "deployment/site", f"spec.template.spec.containers[name=main].env[name={name}].value=b"
        )

    apps.deploy(lab, pawl.namespace, site("a", "a"))
    apps.apply(lab, pawl.namespace, site("b", "b"))
    apps.await_waiting(lab, pawl.namespace, "CrashLoopBackOff")
    assert (pawl.run().endings, values()) == ([("recovered", "committed")], ["a", "a"])

    innocent = put_back("RIGHT")
    assert "so the outage may return" in innocent.stderr
    assert "it is kept if no harm shows" in innocent.stderr
    assert (innocent.status, innocent.endings, values()) == (0, [("harmless", "committed")], ["a", "b"])
    assert (put_back("LEFT").endings, values()) == ([("regressed", "undone")], ["a", "b"])
