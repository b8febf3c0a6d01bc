"""What a repository or an Application cannot make Pawl do, with real tools. The forge is a stand-in."""

import json

import pytest

from pawl.domain.errors import GitError, NoCommitError
from pawl.gitops import rendering, workspace
from tests.support.forges import stand_in
from tests.unit.gitops.test_commits import CHART, IMAGE, WEB, under_argo


@pytest.fixture
def forge(tmp_path):
    with stand_in("github", tmp_path) as server:
        yield server


def generator(**fields):
    return (
        json.dumps({"apiVersion": "builtin", "kind": "ConfigMapGenerator", "metadata": {"name": "x"}, **fields}) + "\n"
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"configMapGenerator": [{"name": "x", "Files": ["OUTSIDE"]}]},
        {"configMapGenerator": [{"name": "x", "files": ["x=\n" + 20 * "/.." + "OUTSIDE"]}]},
        {"generators": [generator(files=["OUTSIDE"], op="")]},
        {"generators": ["plugins/generator.yaml"]},
        {"generators": ["plugins"]},
    ],
)
def test_kustomize_reads_no_file_outside_the_repository(forge, tmp_path, fields):
    (outside := tmp_path / "outside").write_text("private")
    files = {
        "prod/web.yaml": WEB,
        "prod/kustomization.yaml": json.dumps({"resources": ["web.yaml"], **fields}),
        "prod/plugins/kustomization.yaml": "resources: [generator.yaml]",
        "prod/plugins/generator.yaml": generator(files=["OUTSIDE"]),
    }
    forge.commit({name: text.replace("OUTSIDE", str(outside)) for name, text in files.items()})
    with pytest.raises(NoCommitError, match=r"not in the repository|cannot tell which files"):
        under_argo(forge, IMAGE)


def test_a_built_in_transformer_and_a_field_specification_are_still_rendered(forge):
    labels = {"pairs": {"team": "shop"}, "fields": [{"path": "spec/template/metadata/labels", "kind": "Deployment"}]}
    patch = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, annotations: {docs: 'https://shop.test'}}\n"
    fields = {
        "resources": ["web.yaml"],
        "labels": [labels],
        "transformers": ["t.yaml"],
        "patchesStrategicMerge": [patch],
    }
    transformer = generator(kind="LabelTransformer", labels={"env": "prod"}, fieldSpecs=[{"path": "metadata/labels"}])
    forge.commit({"prod/web.yaml": WEB, "prod/kustomization.yaml": json.dumps(fields), "prod/t.yaml": transformer})
    assert under_argo(forge, IMAGE).places[0].startswith("prod/web.yaml")


def test_a_range_of_tags_is_not_taken_for_a_branch_that_it_matches(forge):
    forge.commit({"prod/web.yaml": WEB})
    with pytest.raises(NoCommitError, match="is no branch"):
        under_argo(forge, IMAGE, targetRevision="*")


def test_an_empty_list_is_rendered(forge):
    forge.commit({"prod/web.yaml": WEB, "prod/none.yaml": "apiVersion: v1\nkind: List\nitems:\n"})
    assert under_argo(forge, IMAGE).places


@pytest.mark.parametrize(
    "files",
    [
        {"prod/x.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: 7}}"},
        {"prod/Chart.yaml": "{apiVersion: v2, name: web, version: 1.0.0, dependencies: [redis]}"},
        {"prod/x.yaml": "apiVersion: &0 x\n" + "".join(f"k{n}: &{n + 1} [*{n}, *{n}]\n" for n in range(22))},
    ],
    ids=["a number for a name", "a dependency that is no map", "aliases that multiply"],
)
def test_a_file_of_the_wrong_shape_or_size_is_refused(forge, files):
    forge.commit({"prod/web.yaml": WEB, **files})
    with pytest.raises(NoCommitError, match="cannot render"):
        under_argo(forge, IMAGE)


@pytest.mark.parametrize(
    "text",
    ["resources: [web.yaml]\n<<: {resources: [web.yaml, OUTSIDE]}", "resources: [OUTSIDE]\nresources: [web.yaml]"],
    ids=["a merged key", "a repeated key"],
)
def test_a_key_that_parsers_disagree_on_hides_no_file(forge, tmp_path, text):
    forge.commit({"prod/web.yaml": WEB, "prod/kustomization.yaml": text.replace("OUTSIDE", str(tmp_path / "token"))})
    with pytest.raises(NoCommitError, match="not in the repository"):
        under_argo(forge, IMAGE)


def test_a_link_is_not_followed_and_a_remote_base_gets_no_request(forge, tmp_path):
    (tmp_path / "web.yaml").write_text(WEB)
    forge.commit({"prod/kustomization.yaml": "resources: [web.yaml]"})
    (forge.directory / "prod/web.yaml").symlink_to(tmp_path / "web.yaml")
    forge.commit({})
    with pytest.raises(NoCommitError, match="cannot render"):
        under_argo(forge, IMAGE)
    forge.commit({"prod/kustomization.yaml": f"resources: ['{forge.url}/remote/base.git']"})
    with pytest.raises(NoCommitError, match="fetches no remote base"):
        under_argo(forge, IMAGE)
    assert not [each for each in forge.requests if "remote" in each]


def test_helm_reads_no_file_that_a_schema_or_a_name_with_a_comma_points_to(forge, tmp_path):
    (outside := tmp_path / "outside.json").write_text("neither: JSON: nor YAML")
    schema = {"chart/values.schema.json": json.dumps({"$ref": outside.as_uri()})}
    forge.commit(CHART | schema | {f"prod.yaml,{outside}": CHART["prod.yaml"]})
    commit = under_argo(forge, IMAGE, path="chart", helm={"valueFiles": [f"/prod.yaml,{outside}"]})
    assert commit.places[0].startswith("prod.yaml,")


@pytest.mark.parametrize("file", ["Chart.yaml", "requirements.yaml", "Chart.lock"])
def test_helm_takes_no_dependency_from_outside_the_repository(forge, tmp_path, file):
    needed = {"name": "other", "version": "1.0.0", "repository": f"file://{tmp_path}"}
    chart = {"apiVersion": "v2", "name": "web", "version": "1.0.0", "dependencies": [needed]}
    forge.commit(CHART | {f"chart/{file}": json.dumps(chart)})
    with pytest.raises(NoCommitError, match="not in the repository"):
        under_argo(forge, IMAGE, path="chart")


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("limit", "files", "why"),
    [
        ("MAX_DISK", {"README": 3_000_000 * "x"}, "take over 2 MB of disk"),
        ("MAX_DISK", {f"empty/{n}": "" for n in range(500)}, "take over 2 MB of disk"),
        ("MAX_TEXT", {"chart/templates/x.yaml": 'a: {{ repeat 3000000 "x" }}'}, "helm prints over 2 MB"),
        ("MAX_TEXT", {"chart/values.yaml": "#" + 3_000_000 * "x"}, "over 2 MB of YAML"),
        (
            "MAX_MEMORY",
            {"chart/templates/x.yaml": "{{ range until 9999 }}{{ range until 99999 }}{{ end }}{{ end }}"},
            "of memory",
        ),
    ],
    ids=["a large file", "many files", "much output", "much input", "memory"],
)
def test_past_a_limit_it_is_refused(forge, monkeypatch, limit, files, why):
    monkeypatch.setattr(workspace, limit, 30_000_000 if limit == "MAX_MEMORY" else 2_000_000)
    monkeypatch.setattr(rendering, "MAX_TEXT", workspace.MAX_TEXT)
    forge.commit(CHART | files)
    with pytest.raises((GitError, NoCommitError), match=f"{why}, which is Pawl's limit"):
        under_argo(forge, IMAGE, path="chart")
