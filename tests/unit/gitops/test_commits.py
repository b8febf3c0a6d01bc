"""From a wanted diff to a commit, with real Git, Kustomize and Helm. The forge and the reconcilers are stand-ins."""

import json
import re
import subprocess
import textwrap
from functools import partial

import pytest
import yaml

from pawl.config.settings import GitRelease, Writes
from pawl.domain.diff import Change
from pawl.domain.errors import NoCommitError, RefusedError
from pawl.drills.gitops.gitea import git
from pawl.evidence.managed_by import HELM_RELEASE
from pawl.gitops.commits import commit_for, values_to_change
from pawl.tools import conda
from pawl.transaction.side_effects import risk_of_side_effects
from tests.support.forges import PROJECT, stand_in
from tests.support.objects import LATELY, evidence, resource, stamp, workload, written
from tests.support.reconcilers import (
    Reader,
    application,
    changed_lines,
    flux_source,
    helm_release,
    kustomization,
    wanted,
)

MAIN = ("spec", "template", "spec", "containers", "[name=main]")
IMAGE = Change(path=(*MAIN, "image"), old="shop/web:1.9", new="shop/web:1.10")
REPLICAS = Change(path=("spec", "replicas"), old=1, new=3)
LIMIT = Change(path=(*MAIN, "resources"), new={"limits": {"memory": "1Gi"}})
NO_DEBUG = Change(path=(*MAIN, "env", "[name=DEBUG]"), old={"name": "DEBUG", "value": "1"}, index=0)
WEB = """\
# The storefront.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 1   # see the capacity plan
  template:
    spec:
      containers:
        - name: main
          image: "shop/web:1.9"
          env:
            - name: DEBUG
              value: "1"
            - {name: WORKERS, value: "1"}
"""
CHART = {
    "chart/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0}",
    "chart/values.yaml": "replicas: 1\nimage:\n  tag: latest\nresources: {}\nlevel: info\n",
    "chart/templates/web.yaml": """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: {{ .Values.replicas }}
  template:
    metadata:
      annotations: {checksum/config: {{ sha256sum .Values.level }}, random: r{{ randAlpha 9 }} }
    spec:
      containers:
        - name: main
          image: shop/web:{{ .Values.image.tag }}
          {{- with .Values.resources }}
          resources: {{ toJson . }}
          {{- end }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {level: {{ .Values.level }} } }
""",
    "prod.yaml": "# Production.\nother:\n  tag: 1.9\nimage:\n  tag: 1.9 # pinned\n",
}
OVERLAY = {
    "base/web.yaml": WEB,
    "base/kustomization.yaml": "resources: [web.yaml]\n",
    "prod/kustomization.yaml": """\
resources: [../base]
images:
  - name: shop/web
    newTag: "1.9"
patches:
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/envFrom
        value: [configMapRef: {name: settings}]
configMapGenerator:
  - name: settings
    files: [app.conf]
""",
    "prod/app.conf": "workers 4\nlisten 81\n",
}


@pytest.fixture
def forge(tmp_path):
    with stand_in("github", tmp_path) as server:
        yield server


def live(name="web", kind="Deployment", **metadata):
    return resource(kind, name, metadata) | {"apiVersion": "apps/v1" if kind == "Deployment" else "v1"}


def under_argo(forge, *changes, obj=None, commits=(), **source):
    obj = written(obj or live(), "argocd-controller", LATELY, ("spec", "paused"))
    history = [{"revision": sha, "deployedAt": stamp(LATELY - 9 + 10 * n)} for n, sha in enumerate(commits)]
    web = workload("web")
    web[0]["spec"]["template"]["spec"]["containers"].append({"name": "twin", "image": IMAGE.old})
    risk_of = partial(risk_of_side_effects, Writes(), evidence(web, workload("agent")))
    owner = application(obj, {"history": history}, source={"repoURL": forge.repository, "path": "prod", **source})
    return commit_for(forge.config, Reader(obj, owner), wanted(obj, *changes), risk_of)


def test_plain_manifests_keep_their_comments_and_formatting(forge):
    base = forge.commit({"prod/web.yaml": WEB, "prod/api.yaml": WEB.replace("name: web", "name: api")})
    commit = under_argo(forge, IMAGE, REPLICAS, NO_DEBUG, LIMIT)
    assert (commit.project, commit.branch, commit.base, commit.reverts, commit.caveats) == (
        PROJECT,
        "main",
        base,
        "",
        [],
    )
    assert "prod/web.yaml:7 (spec.replicas)" in commit.places
    assert changed_lines(commit) == [
        *("-replicas: 1   # see the capacity plan", "+replicas: 3   # see the capacity plan"),
        *('-image: "shop/web:1.9"', '+image: "shop/web:1.10"', "-- name: DEBUG", '-value: "1"'),
        *("+resources:", "+limits:", "+memory: 1Gi"),
    ]


def test_a_change_is_made_although_the_server_has_respelt_or_defaulted_its_old_value(forge):
    more = "          resources: {limits: {cpu: 0.5}}\n      tolerations:\n        - key: spot\n"
    forge.commit({"prod/web.yaml": WEB + more})
    cpu = Change(path=(*MAIN, "resources", "limits", "cpu"), old="500m", new="2")
    toleration = Change(path=(*MAIN[:3], "tolerations"), old=[{"key": "spot"}], new=[{"key": "spot", "value": "yes"}])
    assert sorted(changed_lines(under_argo(forge, cpu, toleration))) == [
        *('+resources: {limits: {cpu: "2"}}', "+value: 'yes'", "-resources: {limits: {cpu: 0.5}}")
    ]


def test_an_overlay_is_edited_where_it_overrides_its_base(forge):
    forge.commit(OVERLAY)
    commit = under_argo(forge, IMAGE, REPLICAS)
    assert commit.places == ["base/web.yaml:7 (spec.replicas)", "prod/kustomization.yaml:4 (images.newTag)"]
    assert commit.caveats == ["other applications may use base/web.yaml too"]


ENV = "/spec/template/spec/containers/0/env"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("operations", "change", "lines"),
    [
        (f"- {{op: remove, path: {ENV}/0}}", NO_DEBUG.inverse(), ["-- patch: |", f"-- {{op: remove, path: {ENV}/0}}"]),
        (
            "- op: add\n  path: /spec/template/spec/containers/0/args\n  value:\n  - a # first",
            Change(path=(*MAIN, "args"), old=["a"], new=["a", "b"]),
            ["+- b"],
        ),
    ],
    ids=["one that removes", "one that sets a list"],
)
def test_a_json_patch_of_an_overlay_is_edited(forge, operations, change, lines):
    patches = f"patches:\n- patch: |\n{textwrap.indent(operations, '    ')}\n  target: {{kind: Deployment}}\n"
    forge.commit(OVERLAY | {"prod/kustomization.yaml": f"resources: [../base]\n{patches}"})
    commit = under_argo(forge, change)
    assert (commit.places[0].startswith("prod/"), set(lines) <= set(changed_lines(commit))) == (True, True)


@pytest.mark.thorough
def test_an_overlay_gets_a_patch_where_no_line_produces_the_field_alone(forge):
    shared = WEB.replace('image: "', 'image: &image "') + "        - {name: twin, image: *image}\n"
    forge.commit(OVERLAY | {"base/web.yaml": shared, "prod/kustomization.yaml": "resources: [../base]\n"})
    lines = changed_lines(under_argo(forge, IMAGE))
    assert lines[-3:] == ["+- op: replace", "+value: shop/web:1.10", "+path: /spec/template/spec/containers/0/image"]


@pytest.mark.thorough
def test_a_generated_configmap_is_edited_in_its_file(forge):
    forge.commit(OVERLAY)
    change = Change(path=("data", "app.conf"), old=OVERLAY["prod/app.conf"], new="workers 4\nqueue 9\nlisten 80\n")
    rendered = subprocess.check_output(
        [conda.provide("kustomize", ["kustomize=5"]) / "bin/kustomize", "build", forge.directory / "prod"], text=True
    )
    obj = live(re.search(r"settings-\w+", rendered)[0], "ConfigMap")
    assert changed_lines(under_argo(forge, change, obj=obj)) == ["-listen 81", "+queue 9", "+listen 80"]


def test_a_file_within_a_manifest_is_edited_line_by_line(forge):
    lines = "a {\n  listen 81;\n}\n\nb {\n  listen 81;\n  deny all;\n}\n"
    head = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata:\n  conf: |\n"
    forge.commit({"prod/web.yaml": head + textwrap.indent(lines, "    ")})
    change = Change(path=("data", "conf"), old=lines, new="# new\n" + lines.replace("81;\n  deny all;", "80;"))
    assert changed_lines(under_argo(forge, change, obj=live(kind="ConfigMap"))) == [
        *("+# new", "-listen 81;", "-deny all;", "+listen 80;")
    ]


def test_helm_values_are_edited_and_a_version_stays_a_string(forge):
    forge.commit(CHART)
    commit = under_argo(forge, IMAGE, path="chart", helm={"valueFiles": ["../prod.yaml"]})
    assert (commit.places, commit.caveats) == (["prod.yaml:5 (image.tag)"], [])
    assert changed_lines(commit) == ["-tag: 1.9 # pinned", '+tag: "1.10" # pinned']


@pytest.mark.thorough
def test_a_checksum_that_follows_a_configmap_is_no_further_change(forge):
    forge.commit(CHART)
    change = Change(path=("data", "level"), old="info", new="warn")
    assert under_argo(forge, change, obj=live(kind="ConfigMap"), path="chart").places == ["chart/values.yaml:5 (level)"]


@pytest.mark.thorough
def test_a_helm_release_gets_the_values_that_its_chart_has_only_as_defaults(forge):
    obj = live()
    release = helm_release(
        obj, chart={"spec": {"chart": "chart", "sourceRef": {"kind": "GitRepository", "name": "charts"}}}
    )
    forge.commit(CHART)
    git(forge.directory, "tag", "v1")
    manifest = {key: release[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "shop"}}
    forge.commit({"prod/shop.yaml": yaml.safe_dump(manifest) + "  values:\n    image: {tag: '1.9'}\n"})
    sources = flux_source(forge.repository), flux_source(forge.repository, name="charts", tag="v1")
    reader = Reader(obj, release, kustomization(release, path="./prod"), *sources)
    commit = commit_for(forge.config, reader, wanted(obj, IMAGE, REPLICAS, LIMIT))
    assert changed_lines(commit) == [
        *("-image: {tag: '1.9'}", "+image: {tag: '1.10'}", "+replicas: 3", "+resources:", "+limits:", "+memory: 1Gi")
    ]


@pytest.mark.thorough
@pytest.mark.parametrize(("strategy", "file"), [("Revision", "prod.yaml"), ("ChartVersion", "prod/shop.yaml")])
def test_a_values_file_is_edited_only_if_flux_would_package_it_again(forge, strategy, file):
    chart = {"chart": "chart", "valuesFiles": ["prod.yaml"], "reconcileStrategy": strategy}
    source = {"sourceRef": {"kind": "GitRepository", "name": "source"}}
    release = helm_release(obj := live(), chart={"spec": chart | source})
    manifest = {key: release[key] for key in ("apiVersion", "kind", "spec")} | {"metadata": {"name": "shop"}}
    forge.commit(CHART | {"prod/shop.yaml": yaml.safe_dump(manifest)})
    reader = Reader(obj, release, kustomization(release, path="./prod"), flux_source(forge.repository))
    assert commit_for(forge.config, reader, wanted(obj, IMAGE)).places[0].startswith(f"{file}:")


@pytest.mark.thorough
def test_the_value_of_a_plain_helm_release_is_named(forge):
    forge.commit(CHART)
    obj = live(annotations={HELM_RELEASE: "web", "meta.helm.sh/release-namespace": "shop"})
    release = GitRelease(name="web", namespace="shop", project=PROJECT, chart="chart", values=["prod.yaml"])
    config, change = forge.config.model_copy(update={"releases": [release]}), wanted(obj, IMAGE)
    assert values_to_change(config, Reader(obj), change) == ["To keep this change, edit prod.yaml:5 (image.tag)"]
    assert values_to_change(forge.config, Reader(obj), change) == []


def test_where_an_edit_would_change_more_the_revert_is_offered(forge):
    shared = WEB.replace('image: "', 'image: &image "') + "        - {name: twin, image: *image}\n"
    good = forge.commit({"prod/web.yaml": shared.replace("1.9", "1.10"), "theirs.yaml": "a: 1\n"})
    bad = forge.commit({"prod/web.yaml": shared, "theirs.yaml": "a: 2\n"})
    with pytest.raises(NoCommitError, match=r"no edit .* renders .*image .* no commit is known"):
        under_argo(forge, IMAGE)
    commit = under_argo(forge, IMAGE, commits=[good, bad])
    assert (commit.reverts, "theirs" in commit.patch) == (bad, False)
    assert commit.caveats == [
        "the revert also changes spec.template.spec.containers[name=twin].image of deployment/web"
    ]
    assert wanted(live(), IMAGE).model_copy(update={"commit": commit}).risk.level == "guarded"
    with pytest.raises(NoCommitError, match="would not make this change"):
        under_argo(forge, IMAGE.model_copy(update={"new": "shop/web:2"}), commits=[good, bad])


SECRET = "{apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {key: planted}}"
AGENT = WEB.replace("name: web", "name: agent")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("earlier", "later", "why"),
    [
        (SECRET, None, "secret/web holds credentials"),
        (AGENT + "      hostPID: true\n", AGENT, "deployment/agent, and that is forbidden: it gives the pods"),
        (None, AGENT, "deployment/agent, and the sync could delete it"),
        (AGENT.replace("agent", "agent\n  namespace: other"), None, "outside the namespace"),
        ("{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: x}}", None, "whole cluster"),
    ],
    ids=["a Secret", "a privilege", "a deletion", "another namespace", "the cluster"],
)
def test_a_revert_is_refused_if_pawl_could_not_make_its_other_changes(forge, earlier, later, why):
    shared = WEB.replace('image: "', 'image: &image "') + "        - {name: twin, image: *image}\n"
    good = forge.commit({"prod/web.yaml": shared.replace("1.9", "1.10"), "prod/other.yaml": earlier or ""})
    bad = forge.commit({"prod/web.yaml": shared, "prod/other.yaml": later})
    with pytest.raises(RefusedError, match=f"the revert would also change .*{why}"):
        under_argo(forge, IMAGE, commits=[good, bad])


def test_the_rerun_of_a_job_stays_out_of_the_commit(forge):
    forge.commit({"prod/web.yaml": WEB})
    owner = application(obj := live(), source={"repoURL": forge.repository, "path": "prod"})
    change, [rerun] = wanted(obj, REPLICAS), wanted(live("report-rerun", "Job")).steps
    change = change.model_copy(
        update={"steps": [*change.steps, rerun.model_copy(update={"call": change.plan.calls[0]})]}
    )
    commit = commit_for(forge.config, Reader(obj, owner), change)
    assert ("Job" in commit.patch, "reruns no Job" in commit.caveats[0]) == (False, True)


@pytest.mark.thorough
def test_a_null_that_removes_a_charts_default_is_taken_out(forge):
    template = "{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {{ toJson .Values.config }} }"
    values = {"chart/values.yaml": "config: {a: b}", "prod.yaml": "config: null\nother: 1\n"}
    forge.commit(CHART | values | {"chart/templates/web.yaml": template})
    change, source = Change(path=("data", "a"), new="b"), {"path": "chart", "helm": {"valueFiles": ["/prod.yaml"]}}
    assert changed_lines(under_argo(forge, change, obj=live(kind="ConfigMap"), **source)) == ["-config: null"]


def test_the_patch_has_none_of_the_lines_around_a_change(forge):
    forge.commit({"prod/web.yaml": f"{SECRET}\n---\n{WEB}---\n{SECRET}\n"})
    patch = under_argo(forge, LIMIT).patch
    assert ("planted" in patch, "WORKERS" in patch, "spec" in patch) == (False, False, False)


def test_a_missing_manifest_is_not_added_with_a_credential_that_only_the_cluster_had(forge):
    forge.commit({"prod/web.yaml": WEB})
    with pytest.raises(NoCommitError, match="holds a credential"):
        under_argo(forge, obj=live("login", "ConfigMap") | {"data": {"DB_PASSWORD": "hunter2hunter2"}})


def test_an_object_that_a_commit_deleted_comes_back_by_its_revert(forge):
    other = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: other}\ndata: {a: one}\n"
    forge.commit({"prod/web.yaml": WEB, "prod/other.yaml": other})
    removal = forge.commit({"prod/web.yaml": None, "prod/other.yaml": other.replace("one", "two")})
    forge.commit({"prod/README": "Where is web?"})
    commit = under_argo(forge, obj=live() | {"spec": yaml.safe_load(WEB)["spec"]})
    assert (commit.reverts, "+kind: Deployment" in commit.patch, commit.caveats) == (removal, True, [])
    added = changed_lines(under_argo(forge, obj=live() | {"spec": {"replicas": 7}}))
    assert added == [
        *("+---", "+apiVersion: apps/v1", "+kind: Deployment", "+metadata:", "+name: web", "+spec:", "+replicas: 7")
    ]


@pytest.mark.parametrize(
    ("files", "source", "why"),
    [
        ({"prod/web.yaml": WEB + "sops: {mac: 'ENC[AES256_GCM,data:x]'}\n"}, {}, "encrypted with SOPS"),
        ({"prod/web.yaml": WEB.replace("1.9", "1.10")}, {}, "already has the wanted values"),
        ({"prod/web.yaml": WEB.replace("1.9", "${TAG}")}, {}, "another value in Git"),
        ({"prod/web.yaml": WEB + "}"}, {}, "prod/web.yaml is not valid YAML"),
        ({"prod/web.yaml": WEB}, {"plugin": {}}, "needs a plugin"),
        ({"prod/web.yaml": WEB}, {"targetRevision": "v1"}, "v1, which is no branch"),
        ({"prod/web.yaml": WEB}, {"path": ".."}, "not in the repository"),
        ({"prod/kustomization.yaml": "resources: [../../token]"}, {}, "not in the repository"),
        ({"prod/kustomization.yaml": "resources: ['https://127.0.0.1/base']"}, {}, "fetches no remote base"),
        (CHART, {"path": "chart", "helm": {"valueFiles": ["secrets://prod.yaml"]}}, "encrypted with SOPS"),
    ],
)
def test_what_cannot_be_done_says_why(forge, files, source, why):
    forge.commit(files)
    with pytest.raises(NoCommitError, match=why):
        under_argo(forge, IMAGE, **source)


def test_a_repositorys_plugin_is_not_run(forge, tmp_path):
    function = {"config.kubernetes.io/function": "exec: {path: ./plugin.sh}"}
    plugin = json.dumps({"apiVersion": "x/v1", "kind": "X", "metadata": {"name": "x", "annotations": function}})
    files = {"prod/kustomization.yaml": "resources: [web.yaml]\ngenerators: [x.yaml]", "prod/x.yaml": plugin}
    forge.commit(files | {"prod/web.yaml": WEB, "prod/plugin.sh": f"#!/bin/sh\n: > {tmp_path}/ran\n"})
    (forge.directory / "prod/plugin.sh").chmod(0o755)
    forge.commit({})
    with pytest.raises(NoCommitError, match="external plugins disabled"):
        under_argo(forge, IMAGE)
    assert not (tmp_path / "ran").exists()
