"""A credential stays hidden in the health of any kind, in a patch's parameters, and in a new object."""

import base64

import pytest

from pawl.actions.k8s.patch import Patch
from pawl.domain.diff import Change
from pawl.domain.objects import Ref
from pawl.domain.plans import Cause, Plan
from pawl.domain.redaction import redacted_calls
from pawl.evidence.health import health_of
from pawl.evidence.scrubbing import UNUSED_CONFIGMAP_BYTES, scrubbed_causes
from pawl.service.views import DryRunView
from tests.support.kinds import condition, custom
from tests.support.objects import (
    NAMESPACE,
    applied,
    configmap,
    container,
    evidence,
    pod_spec,
    preview,
    ref,
    step,
    view,
    workload,
)

PLANTED = "tulip-orbit-42"


def shown(found, action, target, **params):
    change = preview(step(found, action, target, **params))
    plan = change.plan.with_credential_variables(found.credential_variables)
    return DryRunView.of(change.model_copy(update={"plan": plan})).model_dump_json()


def test_a_condition_that_quotes_its_own_spec():
    refused = condition("Ready", False, "LoginFailed", f"the server refused {PLANTED}")
    store = custom("Store", "it", refused, spec={"password": PLANTED})
    assert health_of(view(store), store).reason.endswith("the server refused [hidden]")


def test_a_cause_that_quotes_a_large_configmap_which_nothing_mounts():
    large = configmap("large", {"password": PLANTED, "filler": " " * UNUSED_CONFIGMAP_BYTES})
    cause = Cause(kind="ConfigMap", namespace=NAMESPACE, name="large", summary=f"refused {PLANTED}", confidence=1)
    assert scrubbed_causes([cause], [large])[0].summary == "refused [hidden]"


def test_a_restored_line_that_only_an_earlier_line_marks_as_a_credential():
    start = "passwords:\n  # one for each branch\n  # oldest first\n"
    change = Change(path=("data", "app.yaml"), old=f"{start}port: 1\n", new=f"{start}  - {PLANTED}\nport: 1\n")
    plan = Plan(calls=[Patch.making([change]).on(ref("ConfigMap", "it"))], summary="a change")
    assert PLANTED not in repr(redacted_calls(plan))


@pytest.mark.parametrize("path", ["env[0].value", "args[1]"])
def test_a_value_whose_path_gives_only_its_position(path):
    objects = workload("it", pod_spec(container(env={"DB_PASSWORD": "earlier-one"}, args=["--password", "earlier"])))
    edits = [{"path": f"spec.template.spec.containers[0].{path}", "value": PLANTED}]
    assert PLANTED not in shown(evidence(objects), "k8s.patch", ref("Deployment", "it"), edits=edits)


def test_the_manifest_and_the_binary_data_of_a_configmap_that_comes_back():
    keystore = base64.b64encode(b"a keystore").decode()
    settings = configmap("it", {"db": PLANTED}, binaryData={"store.p12": keystore})
    applied(settings, {"data": {"db": PLANTED}, "binaryData": {"store.p12": keystore}})
    reads = {"name": "DB_PASSWORD", "valueFrom": {"configMapKeyRef": {"name": "it", "key": "db"}}}
    reader = workload("desk", pod_spec(container() | {"env": [reads]}))
    text = shown(evidence(reader, known_good=[settings]), "k8s.create", Ref.of(settings))
    assert PLANTED not in text
    assert keystore not in text


def test_binary_data_in_a_patch():
    old, new = (base64.b64encode(each).decode() for each in (b"a keystore", b"another one"))
    settings, edits = configmap("it", {}, binaryData={"a.p12": old}), [{"path": "binaryData.a.p12", "value": new}]
    text = shown(evidence(settings), "k8s.patch", Ref.of(settings), edits=edits)
    assert (old in text, new in text) == (False, False)
