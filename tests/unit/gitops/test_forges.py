"""Pull requests on real Gitea, and on stand-ins for GitHub and GitLab."""

import json
import re
from base64 import b64encode
from contextlib import nullcontext

import pytest

from pawl.config.settings import GitConfig
from pawl.domain.diff import Change
from pawl.domain.errors import GitError, NoCommitError
from pawl.domain.git import Commit, PullRequestState
from pawl.drills.gitops.gitea import git, gitea
from pawl.drills.lab import wait_until
from pawl.gitops.commits import commit_for, contains, inverse_of
from pawl.gitops.forges import Forge
from pawl.gitops.repository import project_of
from tests.support.forges import PROJECT, TOKEN, publish_chart, stand_in
from tests.support.objects import resource
from tests.support.reconcilers import Reader, application, changed_lines, wanted
from tests.support.tls import self_signed

PATCH = "--- a/a.yaml\n+++ b/a.yaml\n@@ -1 +1 @@\n-port: 81\n+port: 80\n"
BRANCH = "pawl/prop-1"


@pytest.fixture(params=["github", "gitlab"])
def server(request, tmp_path):
    with stand_in(request.param, tmp_path) as server:
        server.change = Commit(
            project=PROJECT, branch="main", base=server.commit({"a.yaml": "port: 81\n"}), patch=PATCH
        )
        yield server


def opened(server, **settings):
    forge = Forge(server.config.model_copy(update=settings), PROJECT)
    return forge.open(server.change, BRANCH, "Set the port", "The cause.\n/merge\npassword=planted-password")


def test_it_is_opened_once_through_a_rate_limit_an_outage_and_a_lost_answer(server):
    limit = (403, {}) if server.forge == "github" else (429, b"Retry later")
    server.injected = [("GET /api", *limit, {"Retry-After": "0"}), ("POST /api", 502, b"", {})]
    with pytest.raises(GitError, match="502") as raised:
        opened(server)
    assert raised.value.is_transient
    server.injected = [("POST /api", 504, b"", {}, "after")]
    assert opened(server) == opened(server)
    [pull] = server.pulls
    assert re.search(r"The cause.\n\\/merge\npassword=(?!planted)", pull.get("body") or pull["description"])
    assert git(server.directory, "log", "--format=%an %s", f"main..{BRANCH}") == "Pawl Set the port"
    assert [git(server.directory, "show", f"{each}:a.yaml") for each in ("main", BRANCH)] == ["port: 81", "port: 80"]
    for state in PullRequestState:
        pull["state"] = state
        assert (Forge(server.config, PROJECT).get(1).state, opened(server).number) == (state, 1)


@pytest.mark.parametrize("server", ["github"], indirect=True)
def test_a_revision_contains_a_merge_only_if_it_is_that_or_follows_it(server):
    earlier, merge, later = (server.commit({"b.yaml": str(number)}) for number in range(3))
    cases = [([], False), ([earlier, "0" * 40], False), ([merge], True), (["0" * 40, later], True)]
    assert [(each, contains(server.config, server.change, each, merge)) for each, _ in cases] == cases


def test_a_comment_is_made_once_however_many_there_are(server):
    forge, server.comments = Forge(server.config, PROJECT), [{"body": "A review."}] * 120
    for key in ("verdict", "verdict", "undo"):
        forge.comment(1, key, "Recovered.")
    assert len(server.comments) == 122
    assert not any("elsewhere" in request for request in server.requests)


@pytest.mark.parametrize("server", ["gitlab"], indirect=True)
def test_a_forks_branch_of_the_same_name_is_not_taken_for_ours(server):
    server.pulls.append({"source_branch": BRANCH, "state": "open", "fork": 2})
    assert opened(server).number == 2


@pytest.mark.parametrize("server", ["github"], indirect=True)
@pytest.mark.parametrize(
    ("injected", "told", "is_transient"),
    [
        ([("GET /api", 404, {"message": "Not Found"}, {})], "may not see it", False),
        ([("POST /api", 403, {"message": f"Not for {TOKEN}"}, {})], "lacks the right", False),
        ([("GET /api", 429, {}, {"Retry-After": "0"})] * 3, "rate limit is used up", True),
        ([("GET /api", 403, {}, {"X-RateLimit-Remaining": "0"})], "rate limit is used up", True),
        ([("POST /api", 403, {"message": "You have exceeded a secondary rate limit"}, {})], "is used up", True),
        ([("GET /api", 200, b"<html>", {})], "does not answer as github does", False),
        ([("GET /api", 200, [{"state": "open"}], {})], "is no pull request", False),
        ([("GET /api", 301, b"", {"Location": "/elsewhere"})], "redirects", False),
        ([("info/refs", 302, b"", {"Location": "/elsewhere"})], "cannot read shop/deploy .* 302", False),
        ([("info/refs", 401, b"", {"WWW-Authenticate": "Basic"})], "does not accept `git.token`", False),
        ([("info/refs", 503, b"", {})], "cannot read shop/deploy", True),
        ([("receive-pack", 403, b"", {})], "cannot push to shop/deploy .* 403", False),
    ],
)
def test_a_failure_gives_one_message_without_the_token(server, injected, told, is_transient):
    server.injected = list(injected)
    with pytest.raises(GitError, match=told) as raised:
        opened(server)
    assert (raised.value.is_transient, TOKEN in str(raised.value), server.pulls) == (is_transient, False, [])
    assert not any("elsewhere" in request for request in server.requests)


@pytest.mark.parametrize("server", ["github"], indirect=True)
def test_an_untrusted_certificate_gets_no_request(server):
    with pytest.raises(GitError, match="certificate"):
        opened(server, ca_file=None)
    with pytest.raises(GitError, match="certificate"):
        inverse_of(server.config.model_copy(update={"ca_file": None}), server.change)
    assert server.requests == []


@pytest.mark.parametrize(
    ("address", "project"),
    [
        ("https://me:x@git.example.test/forge/shop/deploy.git", "shop/deploy"),
        ("git@git.example.test:shop/team/deploy.git", "shop/team/deploy"),
        ("ssh://git@forge.internal:2222/shop/deploy", "shop/deploy"),
        ("https://git.example.test.other.test/shop/deploy", None),
        ("https://git.example.test@other.test/shop/deploy", None),
        ("https://git.example.test/shop/../admin", None),
        ("file:///shop/deploy", None),
    ],
)
def test_an_address_only_picks_a_project_of_the_configured_forge(address, project):
    config = GitConfig(
        forge="gitea", url="https://git.example.test/forge", token={"env": "T"}, aliases=["forge.internal"]
    )
    with nullcontext() if project else pytest.raises(NoCommitError, match="is no repository of"):
        assert project_of(config, address) == project


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gitea")
    with gitea(directory, self_signed(directory, "gitea")) as server:
        yield server


SETTINGS = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata:\n  level: debug # for now\n"


def proposed(real, **spec):
    obj, change = resource("ConfigMap", "web"), Change(path=("data", "level"), old="debug", new="info")
    return commit_for(real.config, Reader(obj, application(obj, **spec)), wanted(obj, change))


@pytest.mark.thorough
def test_gitea_from_the_diff_to_the_merge_and_its_revert(real):
    change = proposed(real, source={"repoURL": real.project("merged", {"web.yaml": SETTINGS})})
    forge = Forge(real.config, change.project)
    pull = forge.open(change, BRANCH, "Log less", "The cause.")
    assert (pull.state, forge.open(change, BRANCH, "Log less", "Again.")) == ("open", pull)
    for _ in range(2):
        forge.comment(pull.number, "verdict", "Recovered.")
    assert len(real.api("GET", "repos/shop/merged/issues/1/comments")) == 1
    wait_until(lambda: real.api("GET", "repos/shop/merged/pulls/1")["mergeable"], "Gitea to check the pull request")
    real.api("POST", "repos/shop/merged/pulls/1/merge", Do="squash", delete_branch_after_merge=True)
    merged, undo = forge.find(BRANCH, "main"), inverse_of(real.config, change)
    assert (merged.state, merged.merge_commit) == ("merged", undo.base)
    assert changed_lines(undo) == ["-level: info # for now", "+level: debug # for now"]
    assert forge.open(undo, f"{BRANCH}-revert", "Take it back", "It did harm.").number == 2


@pytest.mark.thorough
def test_gitea_with_a_protected_branch_a_conflict_and_a_closing(real):
    change = proposed(real, source={"repoURL": real.project("closed", {"web.yaml": SETTINGS})})
    forge = Forge(real.config, change.project)
    real.api("POST", "repos/shop/closed/branch_protections", rule_name="locked/*")
    with pytest.raises(GitError, match=r"cannot push to shop/closed .* protected branch"):
        forge.open(change, "locked/prop-1", "Log less", "The cause.")
    pull = forge.open(change, BRANCH, "Log less", "The cause.")
    real.push("closed", {"web.yaml": SETTINGS.replace("debug", "trace")})
    wait_until(lambda: forge.get(pull.number).state == "conflicting", "the conflict")
    real.api("PATCH", "repos/shop/closed/pulls/1", state="closed")
    assert forge.open(change, BRANCH, "Log less", "The cause.").state == "closed"


def published(real, directory, kind, owner="shop"):
    (directory / "templates").mkdir()
    (directory / "Chart.yaml").write_text("{apiVersion: v2, name: web, version: 1.0.0}")
    (directory / "values.yaml").write_text("log: {level: debug}")
    (directory / "templates/web.yaml").write_text(SETTINGS.replace("debug", "{{ .Values.log.level }}"))
    return publish_chart(real, directory, kind, owner)


def with_values_in_git(real, url, name):
    chart = {"chart": "web", "targetRevision": "1.0.0", "helm": {"valueFiles": ["$values/prod.yaml"]}}
    values = {"repoURL": real.project(name, {"prod.yaml": "# Production.\nreplicas: 2\n"}), "ref": "values"}
    return [chart | {"repoURL": url.removeprefix("oci://")}, values]


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["oci", "index"])
def test_a_packaged_chart_with_its_values_in_git(real, tmp_path, kind):
    sources = with_values_in_git(real, published(real, tmp_path, kind), kind)
    assert changed_lines(proposed(real, sources=sources)) == ["+log:", "+level: info"]


@pytest.mark.thorough
def test_a_private_registry_gets_only_helms_own_login(real, tmp_path, monkeypatch):
    real.api("POST", "orgs", username="closed", visibility="private")
    sources = with_values_in_git(real, published(real, tmp_path, "oci", "closed"), "private")
    with pytest.raises(NoCommitError, match="cannot render web: helm says"):
        proposed(real, sources=sources)
    login = {real.url.removeprefix("https://"): {"auth": b64encode(f"shop:{real.token}".encode()).decode()}}
    (tmp_path / "login.json").write_text(json.dumps({"auths": login}))
    monkeypatch.setenv("HELM_REGISTRY_CONFIG", str(tmp_path / "login.json"))
    assert changed_lines(proposed(real, sources=sources)) == ["+log:", "+level: info"]


@pytest.mark.thorough
@pytest.mark.parametrize("kind", ["oci", "index"])
def test_a_charts_dependency_is_fetched_and_stays_out_of_the_commit(real, tmp_path, kind):
    real.api("POST", "orgs", username=kind)
    needed = {"name": "web", "version": "1.0.0", "repository": published(real, tmp_path, kind, kind)}
    chart = json.dumps({"apiVersion": "v2", "name": "all", "version": "1.0.0", "dependencies": [needed]})
    url = real.project(f"needs-{kind}", {"Chart.yaml": chart, "values.yaml": "web:\n  log: {level: debug}\n"})
    assert changed_lines(proposed(real, source={"repoURL": url})) == ["-log: {level: debug}", "+log: {level: info}"]
