"""Arbitrary patches on the real API server: each is refused clearly, or is applied as journaled and undone exactly.

These call the dry run, the executor and the rollback directly, since the verdict in between would take seconds.
"""

import json
import random
import re
import secrets
from collections import Counter
from contextlib import closing
from copy import deepcopy
from dataclasses import replace

import pytest
import yaml

from benchmarks.proof.checker.claims import Entry
from benchmarks.proof.checker.fields import content
from benchmarks.proof.checker.properties.journaled import inverse_applied
from pawl.config import Config
from pawl.domain.errors import RefusedError, UsageError
from pawl.domain.field_paths import path_text
from pawl.domain.reports import TransactionResult
from pawl.drills.lab import wait_until
from pawl.evidence.collector import Collector
from pawl.ledger.database import Database, new_id
from pawl.ledger.journal import TransactionRecord
from pawl.ledger.ledger import Ledger
from pawl.service.connections import clients_for
from pawl.service.manual_actions import manual_plan
from pawl.transaction.context import ClusterContext
from pawl.transaction.dry_run import dry_run_plan
from pawl.transaction.executor import Executor
from pawl.transaction.rollback import roll_back
from tests.support import accounts, past

OBJECTS = """
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: it, labels: {tier: a}}
  spec:
    replicas: 0
    selector: {matchLabels: {role: it}}
    template: &template
      metadata: {labels: {role: it}}
      spec:
        restartPolicy: Always
        tolerations: [{key: a, operator: Exists}]
        volumes: [{name: files, configMap: {name: it}}, {name: tmp, emptyDir: {}}]
        containers:
          - name: main
            image: localhost/never-built:1
            env: [{name: A, value: "1"}, {name: B, value: $(A)}, {name: C}]
            ports: [{containerPort: 80}]
            resources: {limits: {cpu: 1}}
            readinessProbe: {httpGet: {port: 80}}
            volumeMounts: [{name: files, mountPath: /a}, {name: files, mountPath: /b}]
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: it}
  spec:
    selector: {matchLabels: {role: none}}
    template:
      metadata: {labels: {role: none}}
      spec:
        schedulingGates: [{name: example.test/never}]
        nodeSelector: {example.test/a: b, example.test/c: d, example.test/e: f, example.test/g: h}
        containers: [{name: main, image: "localhost/never-built:1"}]
- apiVersion: batch/v1
  kind: CronJob
  metadata: {name: it}
  spec:
    schedule: 0 0 29 2 *
    jobTemplate:
      spec:
        template:
          spec: {restartPolicy: Never, containers: [{name: main, image: "localhost/never-built:1", env: [{name: A}]}]}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: it, annotations: {a.b/c: d}}, data: {a.conf: "a\\nb", limits: ""}}
- apiVersion: v1
  kind: Service
  metadata: {name: it}
  spec: {selector: {role: it}, ports: [{name: a, port: 80}, {name: b, port: 81, targetPort: web}]}
- apiVersion: networking.k8s.io/v1
  kind: Ingress
  metadata: {name: it}
  spec:
    ingressClassName: none
    rules:
      - host: a.example.test
        http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: it, port: {number: 80}}}}]}
- apiVersion: networking.k8s.io/v1
  kind: NetworkPolicy
  metadata: {name: it}
  spec: {podSelector: {}, ingress: [{from: [{podSelector: {matchLabels: {a: b}}}], ports: [{port: 80}]}]}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: it}, spec: {maxUnavailable: 1, selector: {}}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: it}
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: other}, maxReplicas: 3}
- {apiVersion: v1, kind: LimitRange, metadata: {name: it}, spec: {limits: [{type: Container, max: {cpu: 4}}]}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: it}, automountServiceAccountToken: false}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: Role
  metadata: {name: it}
  rules: [{apiGroups: [""], resources: [configmaps], verbs: [get, list]}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: it}
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: it}
  subjects: [{kind: ServiceAccount, name: it}]
- apiVersion: GROUP/v1
  kind: Service
  metadata: {name: it}
  spec:
    size: 1
    free:
      labels: {}
      limits: 0
      selector: {a.b: c}
      data: [1, 2]
      routes: [{port: {number: 80}}, {port: {number: 81}}]
      named: [{name: a, "on": true}, {name: "b[0]", requests: {x: 1}}]
      odd: {"[x]": 1}
"""
SCHEMA = {
    "size": {"type": "integer", "default": 3},
    "zone": {"type": "string", "x-kubernetes-validations": [{"rule": "self == oldSelf", "message": "is immutable"}]},
    "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
}
VALUES = [None, None, None, "a", "2", "0.5", "", 0, 2, True, False, {}, [], {"a": "b"}, ["a"], [{"name": "z"}]]
NEW_FIELDS = [("metadata", "labels", "x.y/z"), ("metadata", "annotations", "note"), ("spec", "free", "requests", "a")]


@pytest.fixture(scope="module")
def group(lab):
    """A custom kind, which has the name of a built-in one so that nothing can go by the name alone."""
    name = f"t{secrets.token_hex(4)}.example.test"
    schema = {"type": "object", "properties": {"spec": {"type": "object", "properties": SCHEMA}}}
    spec = {
        "group": name,
        "scope": "Namespaced",
        "names": {"kind": "Service", "plural": "services"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}],
    }
    crd = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "spec": spec}
    lab.kubectl("create", "-f", "-", stdin=json.dumps(crd | {"metadata": {"name": f"services.{name}"}}))
    lab.kubectl("wait", "--for=condition=Established", f"crd/services.{name}")
    yield name
    lab.kubectl("delete", "crd", f"services.{name}")


class Bench:
    """A namespace with one object of each kind, and Pawl's own transaction code to write them with."""

    def __init__(self, lab, namespace, ledger, group):
        self.namespace, self.objects = namespace, yaml.safe_load(OBJECTS.replace("GROUP", group))
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": self.objects})
        lab.kubectl("create", "-n", namespace, "-f", "-", stdin=listed)
        config, (kube, writer) = Config(lock_scope="namespace", timing={"api_patience": 2}), clients_for(None)
        self.ctx = ClusterContext(config, Collector(kube, config), writer, ledger, lambda _: None)
        self.evidence = self.ctx.collector.gather(namespace)

    def plan(self, action, target, params):
        return manual_plan(action, target, self.namespace, params, self.ctx.kube.discovery.resource)

    def dry_run(self, action, target, params):
        return dry_run_plan(self.ctx, self.evidence, self.plan(action, target, params), by_person=True)

    def read(self, ref):
        return (found := self.ctx.kube.get(ref)) and content(found)

    def executor(self, lock, preview):
        ledger = self.ctx.ledger
        proposal = past.proposed(ledger, past.opened(ledger, new_id("trouble"))[0], preview=preview)
        ledger.proposals.decide(proposal.id, "approved", "ada")
        place = {
            "cluster": past.CLUSTER,
            "namespace": self.namespace,
            "scope": "cluster",
            "incident": proposal.incident,
        }
        record = TransactionRecord(
            id=new_id("txn"), **place, previews=[preview], result=TransactionResult(state="open")
        )
        ledger.transactions.admit(lock, record, proposal.id)
        return Executor(self.ctx, lock, record.id), record

    def apply_then_undo(self, preview, meanwhile=lambda: None):
        """Returns the target before, with the change and after the undo, and the journal's entries."""
        ref, ledger = preview.writes[0].target, self.ctx.ledger
        with ledger.locks.acquire(past.CLUSTER, "cluster", lease=120, patience=5, waiting=print) as lock:
            (executor, record), before = self.executor(lock, preview), self.read(ref)
            for write in preview.writes:
                executor.send(write)
            changed = self.read(ref)
            meanwhile()
            entries = roll_back(executor)
            ledger.transactions.update(lock, record.model_copy(update={"result": past.USELESS}))
        return before, changed, self.read(ref), entries


@pytest.fixture
def bench(lab, namespace, database_url, group, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(lab.kubeconfig))
    with closing(Database(database_url)) as database:
        yield Bench(lab, namespace, Ledger(database), group)


def target_of(obj):
    return f"{obj['kind']}.{obj['apiVersion'].rpartition('/')[0]}".rstrip(".") + "/it"


def fields_in(node, path=()):
    if isinstance(node, dict):
        children = {key: value for key, value in node.items() if not key.startswith("[")}
    else:
        children = {f"[{at}]": item for at, item in enumerate(node)} if isinstance(node, list) else {}
    for key, value in children.items():
        yield (*path, key), value
        yield from fields_in(value, (*path, key))


def random_edit(chance, live):
    path, present = chance.choice([*fields_in(live), *((path, "a") for path in NEW_FIELDS)])
    if isinstance(present, list):
        alike = [present[::-1], present[1:], [*present, *deepcopy(present[:1])]]
    else:
        alike = [each for each in VALUES if type(each) is type(present)]
    return {"path": path_text(path), "value": chance.choice(chance.choice([VALUES, [*alike, None]]))}


@pytest.mark.parametrize("rounds", [3, pytest.param(40, marks=pytest.mark.thorough)])
def test_any_patch_is_refused_or_undone_exactly(bench, rounds):
    chance, applied = random.Random(rounds), Counter()
    for target in [target_of(obj) for obj in bench.objects for _ in range(rounds * (3 if "free" in str(obj) else 1))]:
        live = bench.read(bench.plan("k8s.patch", target, {"a": 1}).calls[0].target)
        edits = [random_edit(chance, live) for _ in range(chance.choice([1, 1, 2]))]
        try:
            preview = bench.dry_run("k8s.patch", target, {"edits": edits})
        except (RefusedError, UsageError) as refusal:
            print(target, edits, refusal)
            continue
        before, changed, undone, entries = bench.apply_then_undo(preview)
        assert ({entry.state for entry in entries}, changed != before, undone) == ({"undone"}, True, before), edits
        for entry in reversed(entries):
            journaled = Entry({}, [change.model_dump() for change in entry.inverse], "", 0)
            changed = inverse_applied(changed, journaled)
        assert changed == before, edits
        applied[target] += 1
    print(sum(applied.values()), "applied:", applied)
    assert applied[target_of(bench.objects[-1])] >= rounds
    assert len(applied) >= (len(bench.objects) if rounds > 3 else 5)


@pytest.mark.thorough
def test_any_kind_is_created_and_deleted_again(lab, bench):
    for obj in bench.objects:
        manifest = obj | {"metadata": {"name": "new"}}
        preview = bench.dry_run("k8s.create", target_of(obj).replace("/it", "/new"), {"manifest": manifest})
        before, made, undone, [entry] = bench.apply_then_undo(preview)
        assert (before, bool(made), undone, entry.state) == (None, True, None, "undone"), entry.note

    def hold(finalizers):
        patch = json.dumps({"metadata": {"finalizers": finalizers}})
        lab.kubectl("patch", "configmap/held", "-n", bench.namespace, "--type=merge", "-p", patch)

    preview = bench.dry_run("k8s.create", "configmap/held", {"manifest": {}})
    *_, [entry] = bench.apply_then_undo(preview, meanwhile=lambda: hold(["example.test/keep"]))
    hold([])
    assert (entry.state, "example.test/keep" in entry.note) == ("undo_failed", True)


def test_what_cannot_be_written_is_refused_in_plain_words(lab, bench, group):
    custom, pod = f"services.{group}/it", "spec.template.spec"
    lab.kubectl("patch", custom, "-n", bench.namespace, "--type=merge", "-p", '{"spec": {"zone": "a"}}')
    admin = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "admin"}
    binding = {"roleRef": admin, "subjects": [{"kind": "ServiceAccount", "name": "it"}]}
    cases = [
        ("k8s.patch", "gadget/it", {"spec.a": "1"}, "the cluster has no kind 'gadget'"),
        ("k8s.patch", "secret/it", {"data.a": "YQ=="}, "forbidden"),
        ("k8s.patch", "deploy/it", {"spec.replikas": "1"}, 'unknown field "spec.replikas"'),
        ("k8s.patch", custom, {"spec.syze": "1"}, 'unknown field "spec.syze"'),
        ("k8s.patch", "deploy/it", {"spec.minReadySeconds": "soon"}, "minReadySeconds"),
        ("k8s.patch", "deploy/it", {f"{pod}.containers": "3"}, "wrong type"),
        ("k8s.patch", "deploy/it", {f"{pod}.containers[name=mian].image": "a"}, r"there is no .*\[name=mian\]"),
        ("k8s.patch", "deploy/it", {"spec.selector.matchLabels.role": "null"}, "immutable"),
        ("k8s.patch", custom, {"spec.zone": "b"}, "immutable"),
        ("k8s.patch", "service/it", {"spec.type": "NodePort"}, "give `nodePort`"),
        ("k8s.patch", "deploy/it", {"status.replicas": "7"}, "forbidden: status"),
        ("k8s.patch", custom, {"spec.free.hostNetwork": "true"}, "forbidden"),
        ("k8s.create", "rolebinding/new", {"manifest": binding}, "forbidden: it grants wildcard or admin"),
    ]
    wrong = []
    for action, target, params, why in cases:
        with pytest.raises((RefusedError, UsageError)) as refusal:
            bench.dry_run(action, target, params)
        print(refusal.value)
        wrong += [] if re.search(why, str(refusal.value)) and len(str(refusal.value)) < 400 else [str(refusal.value)]
    assert not wrong


def test_a_right_that_pawl_could_not_grant_again_is_not_taken_away(lab, bench, tmp_path, monkeypatch):
    token = accounts.new_account(lab, bench.namespace, "pawl")
    leases = ("create get patch delete", "coordination.k8s.io", "leases")
    rules = [("get patch", "rbac.authorization.k8s.io", "roles"), ("get", "", "configmaps"), leases]
    accounts.grant(lab, bench.namespace, "repairs", *rules)
    monkeypatch.setenv("KUBECONFIG", str(accounts.kubeconfig_for(lab, tmp_path / "config", {"token": token})))
    bench.ctx = replace(bench.ctx, writer=clients_for(None)[1])

    def refusal():
        with pytest.raises(RefusedError) as refused:
            bench.dry_run("k8s.patch", "role/it", {"rules[0].verbs": '["get"]'})
        return str(refused.value)

    wait_until(lambda: "could not put role/it back" in refusal(), "the authorizer to know the new role")
