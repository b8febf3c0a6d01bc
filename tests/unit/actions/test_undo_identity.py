"""Applying any reversible action and then its inverse leaves the object as it was."""

import json
from copy import deepcopy

import jsonpatch
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from pawl.actions.registry import registry
from pawl.domain.diff import apply, merge_patch, read
from pawl.domain.objects import Ref
from pawl.domain.plans import Write
from pawl.evidence.changes import changes_between, earlier_templates
from pawl.ledger.journal import JournalEntry
from pawl.transaction.drift import write_status_of
from pawl.transaction.write_policy import check_write
from pawl.transaction.writer import CREATED_BY
from tests.support.objects import (
    autoscaler,
    configmap,
    container,
    evidence,
    pod_spec,
    ref,
    resource,
    service,
    step,
    workload,
)

seeded = settings(
    derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
choice, fixed = st.sampled_from, st.fixed_dictionaries


def some_of(**fields):
    return fixed({}, optional=fields)


def distinct(items, key):
    return st.lists(items, min_size=1, max_size=3, unique_by=lambda item: item[key])


# Keys that are also the names of Kubernetes fields are the likeliest to be mistaken for them.
keys = choice(["mode", "app.yaml", "limits", "data", "name"])
texts = choice(["", "on", "a\nb", "nul\x00", "[x=1]", "é"])
labels = st.dictionaries(choice(["zone", "example.test/disk", "labels"]), choice(["a", "b"]), min_size=1)
words = st.lists(choice(["serve", "--fast"]), min_size=1, max_size=2)
variables = st.lists(fixed({"name": keys}, optional={"value": texts.filter(bool)}), min_size=1, max_size=4)
amounts = st.dictionaries(choice(["cpu", "memory"]), choice(["1", "64Mi"]), min_size=1)
headers = distinct(fixed({"name": choice(["A", "B"]), "value": choice(["1", "2"])}), "name")
probes = fixed({"httpGet": fixed({"port": choice([80, "api"])}, optional={"httpHeaders": headers})}) | st.just(
    {"tcpSocket": {"port": 80}, "periodSeconds": 5}
)
resolvers = some_of(nameservers=st.just(["192.0.2.1"]), options=distinct(fixed({"name": keys}), "name")).filter(bool)
tolerations = st.lists(fixed({"key": keys, "operator": st.just("Exists")}), min_size=1, max_size=2)
affinities = choice([{"nodeAffinity": {}}, {"podAffinity": {"required": [{"topologyKey": "zone"}]}}])
mounts = distinct(fixed({"name": choice(["a", "b"]), "mountPath": choice(["/a", "/b", "/c"])}), "mountPath")
container_fields = some_of(
    image=choice(["a:1", "b:2"]),
    env=variables,
    command=words,
    args=words,
    resources=some_of(requests=amounts, limits=amounts),
    readinessProbe=probes,
    volumeMounts=mounts,
)


@st.composite
def pod_specs(draw):
    main, other = (container(name) | draw(container_fields) for name in ("main", "other"))
    groups = [{}, {"containers": [main, other]}, {"containers": [other, main]}]
    groups += [{"initContainers": [other]}, {"containers": [other], "initContainers": [main]}]
    placement = some_of(nodeSelector=labels, tolerations=tolerations, affinity=affinities, dnsConfig=resolvers)
    return pod_spec(main) | draw(choice(groups)) | draw(placement)


def on_workload(params):
    return lambda kind: st.tuples(pod_specs().map(lambda spec: workload("it", spec, kind=kind)), params)


def on_container(**params):
    return on_workload(fixed({"container": st.just("main"), **params}))


def histories(kind):
    specs = st.lists(pod_specs(), min_size=2, max_size=3, unique_by=lambda spec: str(sorted(spec.items())))
    return st.tuples(specs.map(lambda history: workload("it", *history, kind=kind)), st.just({}))


@st.composite
def scalings(draw, kind):
    scalers = draw(choice([[], [autoscaler("it", 2, 4, kind)]]))
    return [*workload("it", kind=kind, replicas=draw(st.integers(0, 4))), *scalers], {
        "replicas": draw(st.integers(0, 6))
    }


@st.composite
def flags(draw, _):
    reader = pod_spec(container(envFrom=[{"configMapRef": {"name": "it"}}]))
    readers = workload("reader", reader, kind=draw(choice(["Deployment", "StatefulSet", "DaemonSet"])))
    params = {"key": draw(keys), "value": draw(st.none() | texts)}
    return [configmap("it", draw(st.dictionaries(keys, texts))), *readers], params


def on_service(params):
    services = choice([[(80, 8080)], [(80, "api", "web"), (90, 9090, "admin")], [(70, 1, "a"), (80, 2, "b")]])
    return lambda _: st.tuples(services.map(lambda ports: [service("it", *ports)]), params)


@st.composite
def restorations(draw, kind):
    objects, _ = draw(histories(kind))
    found = evidence(objects)
    earlier = earlier_templates(found, objects[0])[0]
    fields = [change.field for change in changes_between(earlier.template, objects[0]["spec"]["template"])]
    assume(fields)
    return objects, {"source": earlier.key, "fields": draw(st.lists(choice(fields), min_size=1, unique=True))}


PRIVILEGED = pod_spec(
    container(securityContext={"privileged": True, "capabilities": {"add": ["NET_ADMIN"]}, "runAsUser": 1}),
    hostPID=True,
)
READER = pod_spec(
    container(envFrom=[{"configMapRef": {"name": "a"}}]), volumes=[{"name": "v", "configMap": {"name": "a"}}]
)
quantities = choice(["none", "2", "1Gi"])
CASES = {
    "k8s.command_set": on_container(command=st.none() | words, args=st.none() | words),
    "k8s.configmap_edit": lambda _: st.tuples(
        st.just([configmap("it", {"app.yaml": "a: 1\nb: 2\n"})]),
        fixed({"key": st.just("app.yaml"), "old": choice(["a: 1", "2\n"]), "new": texts}),
    ),
    "k8s.configmap_flag_set": flags,
    "k8s.dns_set": on_workload(some_of(policy=choice(["Default", "None"]), config=st.none() | resolvers)),
    "k8s.drop_privileges": lambda kind: st.just((workload("it", PRIVILEGED, kind=kind), {})),
    "k8s.env_set": on_container(name=keys, value=st.none() | texts),
    "k8s.image_set": on_container(image=choice(["a:1", "c:3"])),
    "k8s.injection_set": on_workload(some_of(service_links=st.none() | st.booleans(), account_token=st.booleans())),
    "k8s.probe_set": on_container(probe=choice(["readiness", "startup"]), spec=st.none() | probes),
    "k8s.resources_set": on_container(cpu_request=quantities, memory_request=quantities, memory_limit=quantities),
    "k8s.rollout_undo": histories,
    "k8s.scale": scalings,
    "k8s.scheduling_set": on_workload(
        some_of(node_selector=st.none() | labels, tolerations=st.none() | tolerations, affinity=st.none() | affinities)
    ),
    "k8s.service_port_set": on_service(
        fixed({"port": st.just(80)}, optional={"target_port": choice([1, "rpc"]), "new_port": choice([80, 81])})
    ),
    "k8s.service_selector_set": on_service(fixed({"selector": labels})),
    "k8s.source_set": lambda kind: st.just(
        (
            [*workload("it", READER, kind=kind), configmap("a", {}), configmap("b", {})],
            {"kind": "configmap", "old": "a", "new": "b"},
        )
    ),
    "k8s.template_restore": restorations,
    "k8s.uncordon": lambda _: st.just(([resource("Node", "it", spec={"unschedulable": True})], {})),
}
UNDONE_BY_DELETING = {"k8s.create", "k8s.expose", "k8s.recreate"}
UNDONE_BY_A_JOB = {"k8s.runbook"}
ON_ANY_KIND = {"k8s.patch"}
"""Its property test is in test_patch.py."""


def on_the_server(obj, patch):
    """RFC 7386, written apart from the product. The server drops a map of strings that has become empty."""
    if not isinstance(patch, dict):
        return deepcopy(patch)
    result = dict(obj) if isinstance(obj, dict) else {}
    for key, value in patch.items():
        was_text = isinstance(result.get(key), str)
        result[key] = on_the_server(result.get(key), value)
        if value is None or (key in ("data", "annotations", "nodeSelector") and result[key] == {} and not was_text):
            del result[key]
    return result


def sent(obj, changes):
    return on_the_server(obj, merge_patch(obj, apply(obj, changes)))


def edited_elsewhere(obj):
    """Someone else adds a sibling beside each kind of thing that an action changes."""
    obj = deepcopy(obj)
    if template := obj.get("spec", {}).get("template"):
        template["metadata"].setdefault("annotations", {})["theirs"] = "1"
        template["spec"].setdefault("nodeSelector", {})["theirs"] = "1"
    elif obj["kind"] == "ConfigMap":
        obj.setdefault("data", {})["theirs"] = "1"
    else:
        obj["spec"].setdefault("selector", {})["theirs"] = "1"
    return obj


def entry_for(write):
    """As the journal returns it."""
    write = Write.model_validate_json(write.model_dump_json())
    return JournalEntry(
        id="w", transaction="txn", state="applied", write=write, inverse=write.inverse, resource_version="1"
    )


def test_every_reversible_action_is_covered():
    assert {name for name, action in registry().items() if action.reversible} == {
        *CASES,
        *UNDONE_BY_DELETING,
        *UNDONE_BY_A_JOB,
        *ON_ANY_KIND,
    }


@pytest.mark.parametrize(("action", "kind"), [(action, kind) for action in CASES for kind in registry()[action].kinds])
@seeded
@given(data=st.data())
def test_apply_then_undo_is_the_identity(action, kind, data):
    objects, params = data.draw(CASES[action](kind))
    objects = json.loads(json.dumps(objects))  # A strategy may give two containers the very same dictionary.
    found, untouched = evidence(objects), deepcopy(objects)
    planned = step(found, action, ref(kind, "it"), **params)
    assert objects == untouched
    for write in planned.writes:
        check_write(registry()[action], write)
        before, entry = found.view.objects[write.target], entry_for(write)
        after = sent(before, write.changes)
        assert [read(after, change.path) for change in write.changes] == [change.new for change in write.changes]
        assert jsonpatch.apply_patch(before, write.json_patch) == after
        assert sent(after, entry.inverse) == before
        standing = write_status_of(entry, edited_elsewhere(after))
        assert (standing.ours, standing.interference) == (write.changes, None)
        assert sent(edited_elsewhere(after), entry.inverse) == edited_elsewhere(before)


@pytest.mark.parametrize("key", ["mode", "limits"])
@pytest.mark.parametrize(("old", "new"), [(None, "on"), ("on", None), (None, ""), ("", "on")])
def test_a_configmap_key_gets_its_value_and_loses_it(key, old, new):
    before, after = (configmap("it", {"other": "1", **({} if v is None else {key: v})}) for v in (old, new))
    [write] = step(evidence(before), "k8s.configmap_flag_set", Ref.of(before), key=key, value=new).writes
    assert sent(before, write.changes)["data"] == after["data"]
    assert sent(after, write.inverse)["data"] == before["data"]


def test_the_undo_finds_its_container_and_variable_after_others_moved_them():
    def deployment(*containers):
        return workload("it", pod_spec(*containers))[0]

    before = deployment(container(env={"A": "1"}))
    [write] = step(evidence(before), "k8s.env_set", Ref.of(before), name="B", value="2").writes
    live = deployment(container("proxy"), container(env={"THEIRS": "0", "A": "1", "B": "2"}))
    assert sent(live, write.inverse) == deployment(container("proxy"), container(env={"THEIRS": "0", "A": "1"}))


@pytest.mark.parametrize(
    ("replicas", "uid", "interference"), [(7, None, "conflict"), (2, None, "reverted"), (3, "another", "conflict")]
)
def test_a_field_that_is_no_longer_ours_is_not_undone(replicas, uid, interference):
    [write] = step(evidence(workload("it")), "k8s.scale", ref("Deployment", "it"), replicas=3).writes
    live = workload("it", replicas=replicas)[0]
    live["metadata"]["uid"] = uid or write.uid
    standing = write_status_of(entry_for(write), live)
    assert (standing.ours, standing.interference) == ([], interference)


@pytest.mark.parametrize("lost", [service("it", (80, 8080)), configmap("it", {"a": "1"})], ids=lambda obj: obj["kind"])
def test_a_recreated_object_may_be_deleted_only_while_it_is_as_pawl_made_it(lost):
    [write] = step(evidence(known_good=[lost]), "k8s.recreate", Ref.of(lost)).writes
    assert "uid" not in write.body["metadata"]
    assert "clusterIP" not in write.body.get("spec", {})
    made = deepcopy(lost)
    made["metadata"]["annotations"] = {CREATED_BY: "txn"}
    assert write_status_of(entry_for(write), made).interference is None
    assert write_status_of(entry_for(write), edited_elsewhere(made)).interference == "conflict"
    assert write_status_of(entry_for(write), lost).interference == "conflict"
